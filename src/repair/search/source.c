#include "repair/search/source.h"

int source_outline(const struct dialect *dialect, struct span text, struct source *ret,
                   struct error *err)
{
    if (text.len > SOURCE_MAX)
        return error_set(err, EFBIG, "the search edits files of up to %zu bytes", SOURCE_MAX);

    cleanup(source_done) struct source source = { .dialect = dialect, .text = text };
    source.tokens = reallocarray(NULL, text.len + 1, sizeof(*source.tokens));
    if (!source.tokens)
        return error_memory(err);
    find_tokens(&source);

    source.statements = calloc((size_t)source.token_count + 1, sizeof(*source.statements));
    if (!source.statements)
        return error_memory(err);
    find_statements(&source);

    *ret = source;
    source = (struct source){ 0 };
    return 0;
}

int source_parse(const struct dialect *dialect, struct span text, struct source *ret,
                 struct error *err)
{
    cleanup(source_done) struct source source = { 0 };
    if (source_outline(dialect, text, &source, err) < 0)
        return error_code(err);

    source.nodes = calloc((size_t)source.token_count + 1, sizeof(*source.nodes));
    source.variables = calloc(SOURCE_VARIABLES_MAX, sizeof(*source.variables));
    if (!source.nodes || !source.variables)
        return error_memory(err);
    find_expressions(&source);
    find_variables(&source);

    *ret = source;
    source = (struct source){ 0 };
    return 0;
}

void source_done(struct source *source)
{
    free(source->tokens);
    free(source->statements);
    free(source->nodes);
    free(source->variables);
    *source = (struct source){ 0 };
}

const struct token *token_at(const struct source *source, int token)
{
    static const struct token end = { .match = NONE, .statement = NONE, .variable = NONE };
    return token >= 0 && token < source->token_count ? &source->tokens[token] : &end;
}

struct span token_text(const struct source *source, int token)
{
    return tokens_text(source, token, token);
}

bool token_is(const struct source *source, int token, const char *words)
{
    return words_have(words, token_text(source, token));
}

int token_skip(const struct source *source, int token)
{
    return MAX(token, token_at(source, token)->match) + 1;
}

struct span tokens_text(const struct source *source, int first, int last)
{
    uint32_t start = token_at(source, first)->start, end = token_at(source, last)->end;
    return (struct span){ source->text.text + start, end > start ? end - start : 0 };
}

struct span node_text(const struct source *source, int node)
{
    return tokens_text(source, source->nodes[node].first, source->nodes[node].last);
}

int statement_at_line(const struct source *source, size_t line)
{
    size_t at = 0;
    for (; line > 1 && at < source->text.len; at++)
        line -= source->text.text[at] == '\n';
    for (int token = 0; token < source->token_count; token++)
        if (source->tokens[token].end > at)
            return source->tokens[token].statement;
    return NONE;
}

struct span token_indent(const struct source *source, int token)
{
    const char *text = source->text.text;
    size_t at = token_at(source, token)->start, start = at;
    while (start > 0 && text[start - 1] != '\n')
        start--;
    size_t end = start;
    while (end < at && (text[end] == ' ' || text[end] == '\t'))
        end++;
    return (struct span){ text + start, end - start };
}

int statement_within(const struct source *source, int statement, enum statement_kind kind)
{
    for (; statement != NONE; statement = source->statements[statement].parent) {
        if (source->statements[statement].kind == kind)
            return statement;
        if (source->statements[statement].kind == STATEMENT_FUNCTION)
            break;
    }
    return NONE;
}

int node_callee(const struct source *source, int node)
{
    return source->nodes[node].kind == NODE_CALL ? source->nodes[node].mark - 1 : NONE;
}
