/* Finds the variables, where each can be seen, and what each seems to hold. */
#include "repair/search/source.h"

static int resolve(const struct source *source, int token)
{
    for (int i = source->variable_count - 1; i >= 0; i--) {
        const struct variable *v = &source->variables[i];
        if (v->first <= token && token <= v->last &&
            span_equal(token_text(source, v->token), token_text(source, token)))
            return i;
    }
    return NONE;
}

static bool is_plain_name(const struct source *source, int token)
{
    return token_at(source, token)->kind == TOKEN_NAME &&
           !token_is(source, token - 1, source->dialect->members);
}

static void declare(struct source *source, int token, struct variable variable)
{
    if (!is_plain_name(source, token) || source->variable_count == SOURCE_VARIABLES_MAX)
        return;
    int known = resolve(source, token);
    if (known != NONE && source->variables[known].last == variable.last)
        return;
    variable.token = token;
    source->variables[source->variable_count++] = variable;
    source->tokens[token].fixed = true;
}

/* Every name of a list or a pattern, but no default, annotation or part of an element. */
static void declare_all(struct source *source, int first, int end, struct variable variable)
{
    for (int at = first; at < end; at++) {
        if (token_is(source, at, "=") || (source->dialect->indented && token_is(source, at, ":")))
            while (at + 1 < end && !span_equal(token_text(source, at + 1), span_of(",")))
                at = token_skip(source, at + 1) - 1;
        else if (is_plain_name(source, at) && token_is(source, at + 1, "[, ., ("))
            at = token_skip(source, at + 1) - 1;
        else
            declare(source, at, variable);
    }
}

static struct variable seen_in(const struct source *source, int statement)
{
    if (statement == NONE)
        return (struct variable){ .last = source->token_count - 1 };
    const struct statement *s = &source->statements[statement];
    return (struct variable){ .first = s->first, .last = s->last };
}

/* The brackets around a token, or else its statement. */
static struct variable seen_near(const struct source *source, int token)
{
    struct variable scope = seen_in(source, source->tokens[token].statement);
    for (int at = token - 1; at >= scope.first; at--) {
        int match = source->tokens[at].match;
        if (match > token)
            return (struct variable){ .first = at, .last = match };
        if (match != NONE && match < at)
            at = match;
    }
    return scope;
}

/* Where a variable that this statement declares lives. */
static struct variable seen_after(const struct source *source, int statement)
{
    int parent = source->statements[statement].parent;
    if (source->dialect->indented)
        parent = statement_within(source, parent, STATEMENT_FUNCTION);
    return seen_in(source, parent);
}

static int find(const struct source *source, int at, int last, const char *words)
{
    while (at <= last && !token_is(source, at, words))
        at = token_skip(source, at);
    return MIN(at, last + 1);
}

static void fix(struct source *source, int first, int end)
{
    for (int at = first; at < end; at++)
        source->tokens[at].fixed = source->tokens[at].kind != TOKEN_NUMBER;
}

static void declare_function(struct source *source, int at, int statement)
{
    struct variable name = seen_after(source, statement), inner = seen_in(source, statement);
    name.roles = ROLE_FUNCTION;
    declare(source, at + 1, name);

    int open = find(source, at, inner.last, "("), end = token_skip(source, open);
    if (open > inner.last || end > inner.last)
        return;
    declare_all(source, open + 1, end - 1, inner);
    fix(source, at, source->dialect->indented ? find(source, end, inner.last, ":") : end);
}

static void declare_indented(struct source *source, int at, int statement)
{
    const struct statement *s = &source->statements[statement];
    if (token_is(source, at, "for")) {
        struct variable scope = at == s->first ? seen_in(source, statement) : seen_near(source, at);
        declare_all(source, at + 1, find(source, at, s->last, "in"), scope);
    } else if (token_is(source, at, "lambda")) {
        declare_all(source, at + 1, find(source, at, s->last, ":"), seen_near(source, at));
    } else if (at == s->first && s->kind == STATEMENT_PLAIN) {
        int equals = find(source, at, s->last, "=");
        if (equals > s->last)
            return;
        declare_all(source, at, equals, seen_after(source, statement));
        fix(source, find(source, at, equals - 1, ":"), equals);
    }
}

static void declare_braced(struct source *source, int at, int statement)
{
    const struct statement *s = &source->statements[statement];
    int next = token_skip(source, at);
    if (token_is(source, at, source->dialect->declarators)) {
        struct variable scope =
            s->kind == STATEMENT_LOOP ? seen_in(source, statement) : seen_after(source, statement);
        declare_all(source, at + 1, find(source, at, s->last, ";, of, in"), scope);
    } else if (token_is(source, next, "=>") ||
               (s->kind == STATEMENT_FUNCTION && token_is(source, at, "(") &&
                token_at(source, next)->opens_block)) {
        declare_all(source, at, next, seen_near(source, at));
        fix(source, at, next);
    }
}

static bool begins_declaration(const struct source *source, int at)
{
    int name = at + 1;
    if (token_is(source, at, source->dialect->declarators))
        return true;
    while (token_is(source, name, "*, const"))
        name++;
    return token_at(source, at)->kind == TOKEN_NAME && token_at(source, name)->kind != TOKEN_MARK;
}

/* C's variables or parameters, with their types, and without what they start as. */
static void declare_list(struct source *source, int at, int end, struct variable scope)
{
    for (bool in_value = false; at < end; at = token_skip(source, at)) {
        bool comma = span_equal(token_text(source, at + 1), span_of(","));
        in_value |= token_is(source, at, "=");
        if (!in_value) {
            bool last = comma || at + 1 == end || token_is(source, at + 1, "=, [");
            scope.roles = token_is(source, at - 1, "*") || token_is(source, at + 1, "[")
                              ? ROLE_ITEMS
                              : ROLE_NUMBER;
            if (last)
                declare(source, at, scope);
            fix(source, at, at + 1);
        }
        in_value &= !span_equal(token_text(source, at), span_of(","));
    }
}

static void declare_typed(struct source *source, int at, int statement)
{
    const struct statement *s = &source->statements[statement];
    struct variable inner = seen_in(source, statement);
    if (s->kind == STATEMENT_FUNCTION && source->tokens[at].opens_block) {
        declare_list(source, token_at(source, at - 1)->match + 1, at - 1, inner);
        fix(source, s->first, at);
    } else if (at == s->first + 2 && token_is(source, s->first, "for")) {
        if (begins_declaration(source, at))
            declare_list(source, at, find(source, at, s->last, ";"), inner);
    } else if (at == s->first && s->kind == STATEMENT_PLAIN && begins_declaration(source, at)) {
        if (s->parent == NONE && find(source, at, s->last, "=") > s->last &&
            find(source, at, s->last, "(, typedef") <= s->last)
            fix(source, at, s->last);
        else
            declare_list(source, at, s->last, seen_after(source, statement));
    }
}

unsigned node_roles(const struct source *source, int node)
{
    const struct node *n = &source->nodes[node];
    const struct token *token = &source->tokens[n->mark];
    const struct dialect *dialect = source->dialect;
    switch (n->kind) {
    case NODE_ATOM:
        if (token->variable != NONE)
            return source->variables[token->variable].roles;
        return token->kind == TOKEN_NUMBER   ? ROLE_NUMBER
               : token->kind == TOKEN_STRING ? ROLE_ITEMS
                                             : ROLE_ANY;
    case NODE_LIST:
        return ROLE_ITEMS;
    case NODE_BINARY:
    case NODE_PREFIX:
        return token_is(source, n->mark, "-, /, //, %, **, <<, >>") ? ROLE_NUMBER
               : token_is(source, n->mark, "new")                   ? ROLE_ITEMS
                                                                    : ROLE_ANY;
    case NODE_MEMBER:
        return token_is(source, n->mark, dialect->measures) ? ROLE_NUMBER : ROLE_ANY;
    case NODE_CALL:
        return token_is(source, n->mark - 1, "len, int, abs, sum, ord, round, floor, ceil")
                   ? ROLE_NUMBER
                   : ROLE_ANY;
    default:
        return ROLE_ANY;
    }
}

/* What the place of a node says of its value. */
static unsigned roles_by_use(const struct source *source, int node)
{
    const struct node *n = &source->nodes[node];
    if (token_is(source, n->first - 1, "in, not in, of, ..."))
        return ROLE_ITEMS;
    if (n->parent == NONE)
        return ROLE_ANY;

    const struct node *parent = &source->nodes[n->parent];
    bool leads = parent->child == node;
    switch (parent->kind) {
    case NODE_MEMBER:
    case NODE_INDEX:
        return leads ? ROLE_ITEMS : ROLE_ANY;
    case NODE_CALL:
        if (leads)
            return ROLE_FUNCTION;
        if (token_is(source, parent->mark - 1, "len, sorted, enumerate, zip, sum, join"))
            return ROLE_ITEMS;
        return token_is(source, parent->mark - 1, source->dialect->numerical) ? ROLE_NUMBER
                                                                              : ROLE_ANY;
    case NODE_BINARY:
        if (token_is(source, parent->mark, "-, *, /, //, %, <, <=, >, >=, -=, *=, /=, //="))
            return ROLE_NUMBER;
        if (parent->precedence == PREC_AND || parent->precedence == PREC_OR)
            return ROLE_ANY;
        return node_roles(source, leads ? n->sibling : parent->child);
    case NODE_POSTFIX:
        return ROLE_NUMBER;
    default:
        return ROLE_ANY;
    }
}

bool variable_visible(const struct source *source, int variable, int token)
{
    const struct variable *v = &source->variables[variable];
    if (token < v->first || token > v->last)
        return false;
    int home = source->tokens[v->token].statement, here = source->tokens[token].statement;
    if (home == here)
        return v->first >= source->statements[home].first;
    /* A function may use what is declared below it. */
    return v->token < token ||
           statement_within(source, source->statements[home].parent, STATEMENT_FUNCTION) !=
               statement_within(source, here, STATEMENT_FUNCTION);
}

void find_variables(struct source *source)
{
    for (int at = 0; at < source->token_count && source->variable_count < SOURCE_VARIABLES_MAX;
         at++) {
        int statement = source->tokens[at].statement;
        if (source->tokens[at].kind == TOKEN_KEYWORD && token_is(source, at, "def, function"))
            declare_function(source, at, statement);
        else if (source->dialect->indented)
            declare_indented(source, at, statement);
        else if (source->dialect->typed)
            declare_typed(source, at, statement);
        else
            declare_braced(source, at, statement);
    }
    for (int at = 0; at < source->token_count; at++)
        if (is_plain_name(source, at))
            source->tokens[at].variable = resolve(source, at);

    for (int node = 0; node < source->node_count; node++) {
        const struct node *n = &source->nodes[node];
        int variable = source->tokens[n->mark].variable;
        if (n->kind == NODE_ATOM && variable != NONE)
            source->variables[variable].roles |= roles_by_use(source, node);
    }
}
