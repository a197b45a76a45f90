/* Finds expressions by precedence climbing, stepping over every token that starts none. Each node
 * uses up a token of its own, so there are never more nodes than tokens. */
#include "repair/search/source.h"

struct parser {
    struct source *source;
    int at, end, depth;
};

static int read_expression(struct parser *p, enum precedence lowest);

static int node_new(struct parser *p, enum node_kind kind, enum precedence precedence, int mark)
{
    struct source *source = p->source;
    source->nodes[source->node_count] =
        (struct node){ kind, precedence, mark, mark, mark, NONE, NONE, NONE };
    return source->node_count++;
}

/* Links `child` after `previous`, and widens the parent to hold it. */
static void adopt(struct parser *p, int parent, int previous, int child)
{
    struct node *nodes = p->source->nodes;
    *(previous == NONE ? &nodes[parent].child : &nodes[previous].sibling) = child;
    nodes[child].parent = parent;
    nodes[parent].first = MIN(nodes[parent].first, nodes[child].first);
    nodes[parent].last = MAX(nodes[parent].last, nodes[child].last);
}

/* Whether the next token can belong to the expression so far. */
static bool continues(const struct parser *p)
{
    const struct source *source = p->source;
    return p->at < p->end &&
           source->tokens[p->at].statement == token_at(source, p->at - 1)->statement &&
           !token_is(source, p->at, source->dialect->continuations);
}

static bool next_is(const struct parser *p, const char *words)
{
    return continues(p) && token_is(p->source, p->at, words);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by SOURCE_DEPTH_MAX */

static void read_all(struct parser p, int parent, int previous)
{
    const struct source *source = p.source;
    while (p.at < p.end) {
        int start = p.at;
        if (source->tokens[start].opens_block) {
            p.at = token_skip(source, start);
            read_all((struct parser){ p.source, start + 1, p.at - 1, p.depth + 1 }, NONE, NONE);
            continue;
        }
        if (source->dialect->indented && token_is(source, start, "for")) {
            while (p.at < p.end && !token_is(source, p.at, "in"))
                p.at = token_skip(source, p.at);
            continue;
        }
        int node = read_expression(&p, PREC_ASSIGN);
        if (node == NONE) {
            p.at = MAX(p.at, start + 1);
        } else if (parent != NONE) {
            adopt(&p, parent, previous, node);
            previous = node;
        }
    }
}

static int read_brackets(struct parser *p, enum node_kind kind, int head)
{
    int open = p->at, close = p->source->tokens[open].match;
    int node = node_new(p, kind, PREC_ATOM, open);
    if (head != NONE)
        adopt(p, node, NONE, head);
    read_all((struct parser){ p->source, open + 1, close, p->depth + 1 }, node, head);
    p->source->nodes[node].last = close;
    p->at = close + 1;
    return node;
}

static bool opens_brackets(const struct parser *p)
{
    const struct token *token = token_at(p->source, p->at);
    return token->match > p->at && token->match < p->end && !token->opens_block;
}

static int read_suffixes(struct parser *p, int node)
{
    const struct source *source = p->source;
    for (;;) {
        int outer;
        if (next_is(p, "(, [") && opens_brackets(p)) {
            node = read_brackets(p, next_is(p, "(") ? NODE_CALL : NODE_INDEX, node);
            continue;
        }
        if (next_is(p, source->dialect->members) && token_at(source, p->at + 1)->kind == TOKEN_NAME)
            outer = node_new(p, NODE_MEMBER, PREC_ATOM, ++p->at);
        else if (next_is(p, source->dialect->postfix))
            outer = node_new(p, NODE_POSTFIX, PREC_UNARY, p->at);
        else
            return node;
        p->at++;
        adopt(p, outer, NONE, node);
        node = outer;
    }
}

static int read_operand(struct parser *p)
{
    const struct source *source = p->source;
    const struct dialect *dialect = source->dialect;
    int start = p->at;
    if (opens_brackets(p))
        return read_suffixes(
            p, read_brackets(p, token_is(source, start, "(") ? NODE_GROUP : NODE_LIST, NONE));

    if (token_is(source, start, dialect->prefix)) {
        enum precedence precedence =
            token_is(source, start, "not") ? dialect->negation_precedence : PREC_UNARY;
        p->at++;
        int operand = continues(p) ? read_expression(p, precedence) : NONE;
        if (operand == NONE)
            return NONE;
        int node = node_new(p, NODE_PREFIX, precedence, start);
        adopt(p, node, NONE, operand);
        return node;
    }

    enum token_kind kind = source->tokens[start].kind;
    if (kind == TOKEN_KEYWORD || kind == TOKEN_MARK || kind == TOKEN_TEXT)
        return NONE;
    return read_suffixes(p, node_new(p, NODE_ATOM, PREC_ATOM, p->at++));
}

static enum precedence next_precedence(const struct parser *p)
{
    const struct source *source = p->source;
    if (!continues(p))
        return PREC_NONE;
    if (token_is(source, p->at, "?"))
        return PREC_CHOICE;
    if (source->dialect->indented && token_is(source, p->at, "if")) {
        /* Without an `else` on its line, it filters a comprehension. */
        int at = p->at + 1;
        while (at < p->end && !token_is(source, at, "else, if, for, :"))
            at = token_skip(source, at);
        return at < p->end && token_is(source, at, "else") ? PREC_CHOICE : PREC_NONE;
    }
    for (enum precedence level = PREC_ASSIGN; level < PREC_ATOM; level++)
        if (token_is(source, p->at, source->dialect->binary[level]))
            return level;
    return PREC_NONE;
}

static int read_infixes(struct parser *p, int left, enum precedence lowest)
{
    for (enum precedence level; (level = next_precedence(p)) >= lowest;) {
        int mark = p->at++, third = NONE;
        bool rightwards = level <= PREC_CHOICE || level == PREC_POWER;
        int right = read_expression(p, rightwards ? level : level + 1);
        if (right == NONE)
            break;
        if (level == PREC_CHOICE) {
            p->at += p->at < p->end && token_is(p->source, p->at, ":, else");
            if ((third = read_expression(p, PREC_CHOICE)) == NONE)
                break;
        }
        int node = node_new(p, third == NONE ? NODE_BINARY : NODE_CHOICE, level, mark);
        adopt(p, node, NONE, left);
        adopt(p, node, left, right);
        if (third != NONE)
            adopt(p, node, right, third);
        left = node;
    }
    return left;
}

static int read_expression(struct parser *p, enum precedence lowest)
{
    if (p->at >= p->end || p->depth >= SOURCE_DEPTH_MAX)
        return NONE;
    p->depth++;
    int node = read_operand(p);
    if (node != NONE)
        node = read_infixes(p, node, lowest);
    p->depth--;
    return node;
}

/* NOLINTEND(misc-no-recursion) */

void find_expressions(struct source *source)
{
    read_all((struct parser){ .source = source, .end = source->token_count }, NONE, NONE);
}
