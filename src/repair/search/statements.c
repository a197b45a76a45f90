/* Splits tokens into nested statements, by indentation or by braces. Every reader takes at least
 * one token, and returns the first that it left. */
#include "repair/search/source.h"

#define RESULT_TYPE_TOKENS_MAX 32

struct place {
    int parent;
    int end; /* the first token that is out of bounds */
    int depth;
};

static int read_statement(struct source *source, int at, struct place place, int *previous);

static struct place inside(struct place place, int parent, int end)
{
    return (struct place){ parent, MIN(end, place.end), place.depth + 1 };
}

/* NOLINTBEGIN(misc-no-recursion): bounded by SOURCE_DEPTH_MAX */

static void read_block(struct source *source, int at, struct place place)
{
    for (int previous = NONE; at < place.end;)
        at = read_statement(source, at, place, &previous);
}

static int read_inline(struct source *source, int at, struct place place)
{
    int body = NONE;
    if (at < place.end) {
        at = read_statement(source, at, place, &body);
        source->statements[body].is_inline = true;
    }
    return at;
}

static int next_line(const struct source *source, int at, int end)
{
    do
        at = token_skip(source, at);
    while (at < end && !source->tokens[at].starts_line);
    return MIN(at, end);
}

static int read_indented(struct source *source, int at, struct place place, int self)
{
    size_t indent = token_indent(source, at).len;
    for (;;) {
        int header = at, body = next_line(source, header, place.end);
        for (at = body; at < place.end && token_indent(source, at).len > indent;)
            at = next_line(source, at, place.end);

        if (at > body) {
            read_block(source, body, inside(place, self, at));
        } else if (token_is(source, header, source->dialect->compounds)) {
            int colon = header;
            while (colon < body && !token_is(source, colon, ":"))
                colon = token_skip(source, colon);
            read_inline(source, colon + 1, inside(place, self, body));
        }
        if (at >= place.end)
            return at;
        if (token_is(source, header, "@") && token_is(source, at, "def, async, class"))
            source->statements[self].kind =
                token_is(source, at, "class") ? STATEMENT_CLASS : STATEMENT_FUNCTION;
        else if (!token_is(source, header, "@") &&
                 !token_is(source, at, source->dialect->continuations))
            return at;
    }
}

static bool opens_braces(const struct source *source, int at)
{
    return token_is(source, at, "{") && source->tokens[at].match > at;
}

static int read_braces(struct source *source, int at, struct place place, int self)
{
    source->tokens[at].opens_block = true;
    read_block(source, at + 1, inside(place, self, source->tokens[at].match));
    return token_skip(source, at);
}

static int read_clauses(struct source *source, int at, struct place place, int self)
{
    bool is_do = token_is(source, at, "do"), is_if = token_is(source, at, "if");
    for (;;) {
        bool bare = token_is(source, at, "else, do") && !token_is(source, at + 1, "if");
        at += !bare && token_is(source, at + 1, "if, await") ? 2 : 1;
        if (!bare && token_is(source, at, "("))
            at = token_skip(source, at);
        if (at < place.end && opens_braces(source, at))
            at = read_braces(source, at, place, self);
        else
            at = read_inline(source, at, inside(place, self, place.end));

        if (is_do && token_is(source, at, "while")) {
            at = token_skip(source, at + 1);
            return at + token_is(source, at, ";");
        }
        if (at >= place.end || bare || !token_is(source, at, source->dialect->continuations) ||
            token_is(source, at, "else") != is_if)
            return at;
    }
}

/* Whether a line break before `at` stands for a semicolon. */
static bool line_ends_statement(const struct source *source, int at)
{
    const struct token *before = token_at(source, at - 1), *token = token_at(source, at);
    if (!token->starts_line)
        return false;
    if (token_at(source, before->match)->opens_block)
        return true;
    if (source->dialect->typed)
        return false;
    return (before->kind != TOKEN_MARK || token_is(source, at - 1, "), ], }, ++, --")) &&
           (token->kind != TOKEN_MARK || token_is(source, at, "++, --"));
}

/* As in TypeScript's `): Promise<T[]> {`. */
static bool follows_result_type(const struct source *source, int brace)
{
    if (token_at(source, brace - 1)->kind == TOKEN_MARK && !token_is(source, brace - 1, ">, >>, ]"))
        return false;
    for (int at = brace - 1; at > 0 && at > brace - RESULT_TYPE_TOKENS_MAX; at--)
        if (token_is(source, at, ":, ;, =, (, ), {, }"))
            return token_is(source, at, ":") && token_is(source, at - 1, ")");
    return false;
}

static bool opens_body(const struct source *source, int at)
{
    const struct token *before = token_at(source, at - 1);
    if (!opens_braces(source, at))
        return false;
    if (source->dialect == &dialect_braces)
        return before->kind != TOKEN_MARK || token_is(source, at - 1, "), >, =>");
    if (!source->dialect->typed)
        return token_is(source, at - 1, "), =>") || follows_result_type(source, at);
    /* Without a name before the parentheses, it is a compound literal. */
    return token_is(source, at - 1, ")") && token_at(source, before->match - 1)->kind == TOKEN_NAME;
}

static int read_simple(struct source *source, int at, struct place place, int self)
{
    struct statement *statement = &source->statements[self];
    const char *terminator = statement->kind == STATEMENT_LABEL ? ":" : ";";
    for (int outside = at; at < place.end;) {
        if (at >= outside) {
            if (token_is(source, at, terminator))
                return at + 1;
            if (at > statement->first && line_ends_statement(source, at))
                break;
            outside = token_skip(source, at);
        }
        if (opens_braces(source, at) && at == statement->first)
            return read_braces(source, at, place, self);
        if (opens_body(source, at)) {
            /* C has no functions inside functions, but it has macros that loop. */
            bool loops = source->dialect->typed && place.parent != NONE;
            statement->kind = loops ? STATEMENT_LOOP : STATEMENT_FUNCTION;
            at = read_braces(source, at, place, self);
        } else {
            at++;
        }
    }
    return at;
}

static enum statement_kind kind_of(const struct source *source, int at)
{
    at += token_is(source, at, "async");
    if (token_is(source, at, "case, default") && !token_is(source, at + 1, "=, ., +="))
        return STATEMENT_LABEL;
    if (source->dialect->typed && token_at(source, at)->kind == TOKEN_NAME &&
        token_is(source, at + 1, ":"))
        return STATEMENT_LABEL;
    if (token_at(source, at)->kind != TOKEN_KEYWORD)
        return STATEMENT_PLAIN;
    if (token_is(source, at, "for, while, do"))
        return STATEMENT_LOOP;
    if (token_is(source, at, "def"))
        return STATEMENT_FUNCTION;
    if (token_is(source, at, "class"))
        return STATEMENT_CLASS;
    return token_is(source, at, source->dialect->compounds) ? STATEMENT_BRANCH : STATEMENT_PLAIN;
}

static int read_statement(struct source *source, int at, struct place place, int *previous)
{
    int self = source->statement_count++, end;
    source->statements[self] = (struct statement){
        .kind = kind_of(source, at),
        .first = at,
        .parent = place.parent,
        .previous = *previous,
        .next = NONE,
    };
    if (*previous != NONE)
        source->statements[*previous].next = self;
    *previous = self;

    if (place.depth >= SOURCE_DEPTH_MAX)
        end = place.end;
    else if (source->dialect->indented)
        end = read_indented(source, at, place, self);
    else if (token_is(source, at, source->dialect->compounds))
        end = read_clauses(source, at, place, self);
    else
        end = read_simple(source, at, place, self);

    end = MIN(end, place.end);
    source->statements[self].last = end - 1;
    for (; at < end; at++)
        if (source->tokens[at].statement == NONE)
            source->tokens[at].statement = self;
    return end;
}

/* NOLINTEND(misc-no-recursion) */

void find_statements(struct source *source)
{
    read_block(source, 0, (struct place){ .parent = NONE, .end = source->token_count });
}
