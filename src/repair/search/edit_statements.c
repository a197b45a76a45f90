/* Operators on statements: missing, superfluous, misplaced and unguarded ones.
 *
 * Code in the making has "\n" between lines, a tab for each level, and no margin. splice_lines()
 * gives it the file's own line ends and indentation. */
#include "base/text.h"
#include "repair/search/editor.h"

#define MOVE_LINES_MAX 12
#define NEIGHBOURS_MAX 40 /* statements on each side that may be moved or copied */

/* A place for new lines. */
struct gap {
    int statement;
    bool after;
};

static const struct statement *at(const struct editor *e, int statement)
{
    return &e->source->statements[statement];
}

static bool begins_with(const struct editor *e, int statement, const char *words)
{
    return token_is(e->source, at(e, statement)->first, words);
}

static uint32_t line_end(const struct editor *e, int token)
{
    struct span text = e->source->text;
    uint32_t end = e->source->tokens[token].end;
    while (end < text.len && text.text[end] != '\n' && text.text[end] != '\r')
        end++;
    return end;
}

static bool has_own_lines(const struct editor *e, int statement)
{
    const struct statement *s = at(e, statement);
    const struct token *next = token_at(e->source, s->last + 1);
    return e->source->tokens[s->first].starts_line && !s->is_inline &&
           (next->starts_line || next->kind == TOKEN_END);
}

/* Appends a statement's code without its margin, and with `indent` after each line break. */
static void add_statement(const struct editor *e, struct buf *out, int statement,
                          const char *indent)
{
    struct span text = tokens_text(e->source, at(e, statement)->first, at(e, statement)->last);
    size_t margin = token_indent(e->source, at(e, statement)->first).len;
    for (size_t i = 0; i < text.len; i++) {
        if (text.text[i] != '\r')
            buf_addc(out, text.text[i]);
        if (text.text[i] != '\n')
            continue;
        buf_adds(out, indent);
        for (size_t n = 0; n < margin && i + 1 < text.len && strchr(" \t", text.text[i + 1]); n++)
            i++;
    }
}

/* Lays out e->text for a gap. Valid until the next call. */
static struct splice splice_lines(struct editor *e, struct gap gap)
{
    const struct statement *s = at(e, gap.statement);
    struct span margin = token_indent(e->source, s->first);
    buf_clear(&e->lines);
    if (gap.after)
        buf_addf(&e->lines, "%s%.*s", e->newline, SPAN_ARGS(margin));
    for (const char *c = buf_str(&e->text); *c; c++) {
        if (*c == '\n')
            buf_addf(&e->lines, "%s%.*s", e->newline, c[1] == '\n' ? 0 : (int)margin.len,
                     margin.text);
        else if (*c == '\t')
            buf_add(&e->lines, e->indent.text, e->indent.len);
        else
            buf_addc(&e->lines, *c);
    }
    if (!gap.after)
        buf_addf(&e->lines, "%s%.*s", e->newline, SPAN_ARGS(margin));
    uint32_t place = gap.after ? line_end(e, s->last) : e->source->tokens[s->first].start;
    return (struct splice){ place, place, { buf_str(&e->lines), e->lines.len } };
}

static void insert_text(struct editor *e, struct gap gap, int cost, const char *kind)
{
    struct splice splice = splice_lines(e, gap);
    editor_add(e, &splice, 1, cost, kind);
}

static void insert(struct editor *e, struct gap gap, const char *keyword, const char *code,
                   int cost)
{
    if (!affordable(e, cost))
        return;
    buf_clear(&e->text);
    buf_addf(&e->text, "%s%s%s", keyword, code, e->terminator);
    insert_text(e, gap, cost, "added a statement");
}

/* Its lines, with the line end before them. */
static struct splice splice_away(const struct editor *e, int statement)
{
    const char *text = e->source->text.text;
    uint32_t start = (uint32_t)(token_indent(e->source, at(e, statement)->first).text - text);
    start -= start > 0;
    start -= start > 0 && text[start - 1] == '\r';
    return (struct splice){ start, line_end(e, at(e, statement)->last), span_of("") };
}

/* Inserts `body` at a gap, or with `instead` in place of its statement, under each condition. */
static void guard(struct editor *e, struct gap gap, const char *body, bool instead, int cost)
{
    terms_foreach(condition, &e->conditions) {
        if (!affordable(e, cost + condition->cost))
            continue;
        buf_clear(&e->text);
        fill_holes(&e->text, e->dialect->guard, span_of(condition->text), span_of(body));
        struct splice splice = splice_lines(e, gap);
        if (instead)
            splice.start = splice_away(e, gap.statement).start;
        editor_add(e, &splice, 1, cost + condition->cost, "added a guard");
    }
}

static void guard_jump(struct editor *e, struct gap gap, const char *keyword, const char *code,
                       int cost)
{
    char body[2 * TERM_SIZE];
    if (affordable(e, cost) &&
        text_format(body, sizeof(body), "%s%s%s", keyword, code, e->terminator))
        guard(e, gap, body, false, cost);
}

static bool is_docstring(const struct editor *e, int statement)
{
    return e->source->tokens[at(e, statement)->first].kind == TOKEN_STRING;
}

static void add_guards(struct editor *e, struct gap gap)
{
    const struct statement *s = at(e, gap.statement);
    bool at_top = !gap.after || is_docstring(e, gap.statement);
    int cost = at_top && at(e, s->parent)->kind == STATEMENT_FUNCTION ? 34 : 45;

    guard_jump(e, gap, "", e->dialect->raise, cost + 1);
    terms_foreach(value, &e->values)
        guard_jump(e, gap, "return ", value->text, cost + value->cost);
    terms_foreach(operand, &e->operands)
        if (operand->roles != ROLE_FUNCTION)
            guard_jump(e, gap, "return ", operand->text, cost + 4 + operand->cost);
    terms_foreach(constant, &e->constants)
        if (constant->roles == ROLE_ITEMS)
            guard_jump(e, gap, "return ", constant->text, cost + 4 + constant->cost);
    if (statement_within(e->source, s->parent, STATEMENT_LOOP) != NONE) {
        guard_jump(e, gap, "", "continue", at_top ? 37 : 42);
        guard_jump(e, gap, "", "break", 42);
    }
}

static void add_statements(struct editor *e, struct gap gap)
{
    const struct statement *s = at(e, gap.statement);
    e->made.count = 0;
    expand_patterns(e, common_statements, NULL, e->ceiling - e->penalty - 31, &e->made);
    expand_patterns(e, e->dialect->statements, NULL, e->ceiling - e->penalty - 31, &e->made);
    terms_foreach(statement, &e->made)
        insert(e, gap, "", statement->text, 31 + statement->cost);
    if (!gap.after || s->next != NONE)
        return;

    if (statement_within(e->source, s->parent, STATEMENT_LOOP) != NONE) {
        insert(e, gap, "", "break", 24);
        insert(e, gap, "", "continue", 26);
    }
    terms_foreach(value, &e->values)
        insert(e, gap, "return ", value->text, 30 + value->cost);
    terms_foreach(operand, &e->operands)
        insert(e, gap, "return ", operand->text, 29 + operand->cost);
}

static int lines_between(const struct editor *e, uint32_t a, uint32_t b)
{
    int lines = 0;
    for (uint32_t i = MIN(a, b); i < MAX(a, b) && lines <= MOVE_LINES_MAX; i++)
        lines += e->source->text.text[i] == '\n';
    return lines;
}

static void move_here(struct editor *e, struct gap gap, int other)
{
    struct splice removal = splice_away(e, other), insertion = splice_lines(e, gap);
    bool down = insertion.start >= removal.end;
    int lines = lines_between(e, insertion.start, down ? removal.end : removal.start);
    struct splice forwards[] = { removal, insertion }, backwards[] = { insertion, removal };
    if (lines <= MOVE_LINES_MAX)
        editor_add(e, down ? forwards : backwards, 2, 22 + lines, "moved a statement");
}

/* The same step for another variable, as in the other arm of a symmetric pair. */
static void copy_renamed(struct editor *e, struct gap gap, int other)
{
    const struct statement *s = at(e, other);
    struct span whole = tokens_text(e->source, s->first, s->last);
    for (int token = s->first; token <= s->last && affordable(e, 44); token++) {
        int variable = e->source->tokens[token].variable;
        struct span name = token_text(e->source, token);
        if (variable == NONE || memchr(whole.text, '\n', whole.len))
            continue;
        terms_foreach(operand, &e->operands) {
            if (operand->variable == NONE || operand->variable == variable)
                continue;
            const char *rest = name.text + name.len;
            buf_clear(&e->text);
            buf_addf(&e->text, "%.*s%s%.*s", (int)(name.text - whole.text), whole.text,
                     operand->text, (int)(whole.text + whole.len - rest), rest);
            insert_text(e, gap,
                        44 + role_cost(e->source->variables[variable].roles, operand->roles),
                        "added a statement");
        }
    }
}

static void reuse_statement(struct editor *e, struct gap gap, int other)
{
    const struct statement *s = at(e, other);
    buf_clear(&e->text);
    add_statement(e, &e->text, other, "");
    if (has_own_lines(e, other))
        move_here(e, gap, other);
    if (begins_with(e, other, e->dialect->declarators))
        return;
    insert_text(e, gap, s->kind == STATEMENT_PLAIN ? 30 : 33, "copied a statement");
    if (s->kind != STATEMENT_PLAIN)
        return;

    /* What a loop does at each boundary must often be done once more after it. */
    bool ends_loop = gap.after && at(e, gap.statement)->kind == STATEMENT_LOOP;
    bool jumps = begins_with(e, other, e->dialect->jumps);
    char body[2 * TERM_SIZE];
    if (text_copy(body, sizeof(body), buf_str(&e->text)) && !strchr(body, '\n'))
        guard(e, gap, body, false, ends_loop ? 36 : jumps && !gap.after ? 38 : 52);
    if (!jumps)
        copy_renamed(e, gap, other);
}

static void fill_gap(struct editor *e, struct gap gap, int function)
{
    const struct statement *here = at(e, gap.statement);
    if (gap.after ? begins_with(e, gap.statement, e->dialect->jumps)
                  : is_docstring(e, gap.statement))
        return;
    /* The last token sees what the statement declares, unless that is all inside it. */
    int token = !gap.after           ? here->first
                : here->next != NONE ? at(e, here->next)->first
                                     : here->last;
    collect_terms(e, token);
    collect_conditions(e, 34);
    add_statements(e, gap);
    add_guards(e, gap);

    int first = MAX(function + 1, gap.statement - NEIGHBOURS_MAX);
    int end = MIN(e->source->statement_count, gap.statement + NEIGHBOURS_MAX);
    for (int other = first; other < end && at(e, other)->last <= at(e, function)->last; other++)
        if (other != gap.statement && !is_docstring(e, other))
            reuse_statement(e, gap, other);
}

/* A result that is computed and then dropped. */
static void keep_result(struct editor *e, int statement)
{
    const struct statement *s = at(e, statement);
    const struct token *first = &e->source->tokens[s->first];
    if (first->kind != TOKEN_NAME || !token_is(e->source, s->first + 1, "., ("))
        return;
    struct splice splice = { first->start, first->start, span_of("return ") };
    editor_add(e, &splice, 1, 22, "kept a result");
    terms_foreach(operand, &e->operands) {
        if (operand->variable == NONE)
            continue;
        struct splice splices[] = { { first->start, first->start, span_of(operand->text) },
                                    { first->start, first->start, span_of(" = ") } };
        editor_add(e, splices, 2, operand->variable == first->variable ? 20 : 30, "kept a result");
    }
}

static void swap_variables(struct editor *e, int statement, int a, int b)
{
    const struct source *source = e->source;
    struct splice splices[16];
    size_t count = 0;
    for (int token = at(e, statement)->first; token <= at(e, statement)->last; token++) {
        int variable = source->tokens[token].variable;
        if (variable != a && variable != b)
            continue;
        if (count == ARRAY_LEN(splices))
            return;
        int other = source->variables[variable == a ? b : a].token;
        splices[count++] = splice_tokens(e, token, token, token_text(source, other));
    }
    if (count > 1)
        editor_add(e, splices, count,
                   26 + role_cost(source->variables[a].roles, source->variables[b].roles),
                   "swapped variables");
}

static void edit_in_place(struct editor *e, int statement)
{
    const struct statement *s = at(e, statement);
    collect_terms(e, s->last);
    terms_foreach(a, &e->operands)
        terms_foreach(b, &e->operands)
            if (a < b && a->variable != NONE && b->variable != NONE && affordable(e, 26))
                swap_variables(e, statement, a->variable, b->variable);

    if (s->kind == STATEMENT_PLAIN)
        keep_result(e, statement);
    if (begins_with(e, statement, "return, break, continue") &&
        statement_within(e->source, s->parent, STATEMENT_LOOP) != NONE) {
        int last = s->last - token_is(e->source, s->last, ";");
        replace_tokens(e, s->first, last, span_of("continue"), 25, "changed a jump");
        replace_tokens(e, s->first, last, span_of("break"), 25, "changed a jump");
        terms_foreach(value, &e->values) {
            buf_clear(&e->text);
            buf_addf(&e->text, "return %s", value->text);
            replace_tokens(e, s->first, last, span_of(buf_str(&e->text)), 30 + value->cost,
                           "changed a jump");
        }
    }
}

/* Two branches that were meant to exclude each other, or two that were not. */
static void edit_else(struct editor *e, int statement)
{
    const struct statement *s = at(e, statement);
    const struct token *tokens = e->source->tokens;
    if (e->dialect->indented || !begins_with(e, statement, "if"))
        return;
    if (s->next != NONE && begins_with(e, s->next, "if") && token_is(e->source, s->last, "}")) {
        struct splice join = { tokens[s->last].end, tokens[s->last + 1].start, span_of(" else ") };
        editor_add(e, &join, 1, 20, "joined two branches");
    }
    for (int token = s->first; token < s->last; token = token_skip(e->source, token)) {
        if (!token_is(e->source, token, "else") || !token_is(e->source, token + 1, "if"))
            continue;
        buf_clear(&e->text);
        buf_addf(&e->text, "%s%.*s", e->newline, SPAN_ARGS(token_indent(e->source, s->first)));
        struct splice split = { tokens[token - 1].end, tokens[token + 1].start,
                                span_of(buf_str(&e->text)) };
        editor_add(e, &split, 1, 20, "separated two branches");
    }
}

static void remove_or_guard(struct editor *e, int statement)
{
    const struct statement *s = at(e, statement);
    struct splice removal = splice_away(e, statement);
    editor_add(e, &removal, 1, s->kind == STATEMENT_PLAIN ? 27 : 31, "removed a statement");
    if (begins_with(e, statement, e->dialect->declarators))
        return;

    cleanup(buf_done) struct buf body = { .limit = 4 * KIB };
    add_statement(e, &body, statement, "\t");
    collect_terms(e, s->first);
    collect_conditions(e, 38);
    if (!body.error)
        guard(e, (struct gap){ statement, true }, buf_str(&body), true, 38);
}

void edit_statement(struct editor *e, int statement)
{
    const struct statement *s = at(e, statement);
    int function = statement_within(e->source, s->parent, STATEMENT_FUNCTION);
    if (function == NONE || s->kind == STATEMENT_LABEL || !affordable(e, 20))
        return;
    edit_in_place(e, statement);
    edit_else(e, statement);
    if (!has_own_lines(e, statement))
        return;
    if (!is_docstring(e, statement))
        remove_or_guard(e, statement);
    if (s->previous == NONE)
        fill_gap(e, (struct gap){ statement, false }, function);
    fill_gap(e, (struct gap){ statement, true }, function);
}
