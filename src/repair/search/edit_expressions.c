/* Operators on expressions: what is missing, superfluous, misplaced or mistaken for another. */
#include "base/text.h"
#include "repair/search/editor.h"

#define COST_CLAUSE 33

static const struct node *at(const struct editor *e, int node)
{
    return &e->source->nodes[node];
}

static bool mark_is(const struct editor *e, int node, const char *words)
{
    return node != NONE && token_is(e->source, at(e, node)->mark, words);
}

static bool is_constant(const struct editor *e, int node)
{
    int operand = at(e, node)->kind == NODE_PREFIX ? at(e, node)->child : node;
    if (at(e, operand)->kind == NODE_LIST)
        return at(e, operand)->child == NONE;
    return at(e, operand)->kind == NODE_ATOM &&
           e->source->tokens[at(e, operand)->mark].kind != TOKEN_NAME;
}

static void replace_by_part(struct editor *e, int node, int part, int cost, const char *kind)
{
    if (at(e, part)->kind == NODE_GROUP && at(e, part)->child != NONE &&
        at(e, at(e, part)->child)->sibling == NONE)
        part = at(e, part)->child;
    replace_node(e, node, at(e, part)->precedence, cost, kind, "%.*s",
                 SPAN_ARGS(node_text(e->source, part)));
}

static void use_terms(struct editor *e, int node, const struct terms *terms, int cost,
                      const char *kind)
{
    unsigned roles = node_roles(e->source, node);
    terms_foreach(term, terms)
        replace_node(e, node, term->precedence, cost + term->cost + role_cost(roles, term->roles),
                     kind, "%s", term->text);
}

static void substitute(struct editor *e, int node)
{
    const struct node *n = at(e, node);
    bool is_variable = n->kind == NODE_ATOM && e->source->tokens[n->mark].variable != NONE;
    bool is_lookup = n->kind == NODE_INDEX || n->kind == NODE_MEMBER;
    if (is_variable || (is_lookup && !token_is(e->source, n->last + 1, "(")))
        use_terms(e, node, &e->operands, is_variable ? 20 : 27, "used another variable");
    else if (is_value(e, node))
        use_terms(e, node, &e->operands, is_constant(e, node) ? 26 : 32, "used a variable");
    if (!is_value(e, node))
        return;

    bool stands_alone = token_is(e->source, n->first - 1, "=, return");
    int cost = is_constant(e, node) ? COST_VALUE : COST_VALUE + 10;
    use_terms(e, node, &e->values, stands_alone ? cost : cost + 5, "used another value");
    if (is_variable)
        use_terms(e, node, &e->constants, 35, "used a constant");
}

static void wrap(struct editor *e, int node)
{
    struct term subject;
    if (!term_of_node(e, node, &subject))
        return;
    /* A change to a whole expression reads better than the same change to a part. */
    int parent = at(e, node)->parent;
    subject.cost = parent != NONE && at(e, parent)->precedence == PREC_SUM;
    if (is_constant(e, node))
        subject.cost += 10;
    if (at(e, node)->precedence >= PREC_OR && at(e, node)->precedence <= PREC_COMPARE)
        subject.cost += 14;

    e->made.count = 0;
    expand_patterns(e, common_wrappers, &subject, e->ceiling - e->penalty, &e->made);
    expand_patterns(e, e->dialect->wrappers, &subject, e->ceiling - e->penalty, &e->made);
    terms_foreach(term, &e->made)
        replace_node(e, node, term->precedence, term->cost, "completed an expression", "%s",
                     term->text);
}

static void rewrite(struct editor *e, int node)
{
    int left = at(e, node)->child, right = left == NONE ? NONE : at(e, left)->sibling;
    struct term first, second;
    if (right == NONE || at(e, node)->kind == NODE_LIST || !term_of_node(e, left, &first) ||
        !term_of_node(e, right, &second))
        return;
    e->made.count = 0;
    for (const struct rewrite *r = e->dialect->rewrites; r->mark; r++)
        if (mark_is(e, node, r->mark))
            instantiate(&r->pattern, &first, &second, r->pattern.cost, &e->made);
    terms_foreach(term, &e->made)
        replace_node(e, node, term->precedence, term->cost, "used another operation", "%s",
                     term->text);
}

static void edit_condition(struct editor *e, int node)
{
    const struct dialect *dialect = e->dialect;
    struct span text = node_text(e->source, node);
    enum precedence own = at(e, node)->precedence;
    replace_node(e, node, dialect->negation_precedence, own == PREC_COMPARE ? 27 : 19,
                 "negated a condition", own < dialect->negation_precedence ? "%s(%.*s)" : "%s%.*s",
                 dialect->negation, SPAN_ARGS(text));

    static const char kind[] = "extended a condition";
    collect_conditions(e, COST_CLAUSE - 2);
    terms_foreach(clause, &e->conditions) {
        int cost = COST_CLAUSE + clause->cost;
        replace_node(e, node, clause->precedence, cost + 4, "replaced a condition", "%s",
                     clause->text);
        replace_node(e, node, PREC_OR, cost, kind, "%s %s %.*s", clause->text, dialect->disjunction,
                     SPAN_ARGS(text));
        replace_node(e, node, PREC_OR, cost + 6, kind, "%.*s %s %s", SPAN_ARGS(text),
                     dialect->disjunction, clause->text);
        replace_node(e, node, PREC_AND, cost - 2, kind,
                     own < PREC_AND ? "%s %s (%.*s)" : "%s %s %.*s", clause->text,
                     dialect->conjunction, SPAN_ARGS(text));
        if (own >= PREC_AND)
            replace_node(e, node, PREC_AND, cost + 6, kind, "%.*s %s %s", SPAN_ARGS(text),
                         dialect->conjunction, clause->text);
    }
}

static void parenthesise(struct editor *e, int first, int last, int cost)
{
    const struct token *tokens = e->source->tokens;
    struct splice splices[] = {
        { tokens[first].start, tokens[first].start, span_of("(") },
        { tokens[last].end, tokens[last].end, span_of(")") },
    };
    editor_add(e, splices, ARRAY_LEN(splices), cost, "added parentheses");
}

/* The operand that is written first, or last, in an operation. */
static int edge(const struct editor *e, int node, bool last)
{
    int child = at(e, node)->child;
    if (at(e, node)->kind != NODE_BINARY && at(e, node)->kind != NODE_PREFIX)
        return NONE;
    return last && at(e, child)->sibling != NONE ? at(e, child)->sibling : child;
}

/* Makes this operator bind before its neighbours. */
static void regroup(struct editor *e, int left, int right)
{
    for (int from = left; from != NONE; from = edge(e, from, true))
        for (int to = right; to != NONE; to = edge(e, to, false))
            if (from != left || to != right)
                parenthesise(e, at(e, from)->first, at(e, to)->last, 19);
}

static void move_bracket(struct editor *e, int bracket, uint32_t to)
{
    int before = token_at(e->source, bracket)->match - 1;
    if (e->dialect->typed && token_is(e->source, before, e->dialect->compounds))
        return;
    struct splice removal = splice_tokens(e, bracket, bracket, span_of(""));
    struct splice insertion = { to, to, token_text(e->source, bracket) };
    struct splice forwards[] = { removal, insertion }, backwards[] = { insertion, removal };
    editor_add(e, to > removal.start ? forwards : backwards, 2, 25, "moved a bracket");
}

static void edit_binary(struct editor *e, int node)
{
    const struct node *n = at(e, node);
    const struct token *tokens = e->source->tokens;
    int left = n->child, right = at(e, left)->sibling;
    if (n->precedence == PREC_ASSIGN) {
        if (!tokens[at(e, left)->first].fixed && !is_constant(e, right))
            swap_nodes(e, left, right, 27, "swapped operands");
        return;
    }

    bool off_by_one = n->precedence == PREC_SUM && mark_is(e, right, "1");
    replace_by_part(e, node, left, off_by_one ? 13 : 25, "removed an operand");
    replace_by_part(e, node, right, 27, "removed an operand");
    if (!mark_is(e, node, "*, ==, !=, ===, !==, &, |, ^"))
        swap_nodes(e, left, right, mark_is(e, node, "-, /, //, +") ? 18 : 23, "swapped operands");
    regroup(e, left, right);

    int inner = edge(e, left, true) == NONE ? left : edge(e, left, true);
    if (token_is(e->source, at(e, inner)->last, "), ]"))
        move_bracket(e, at(e, inner)->last, tokens[n->last].end);
    if (token_is(e->source, n->last + 1, "), ]"))
        move_bracket(e, n->last + 1, tokens[at(e, left)->last].end);
    if (at(e, right)->kind == NODE_GROUP)
        move_bracket(e, at(e, right)->first, tokens[n->first].start);
}

static void add_argument(struct editor *e, int node, const char *text, int cost)
{
    const struct node *n = at(e, node);
    if (!affordable(e, cost))
        return;
    bool empty = n->last == n->mark + 1;
    uint32_t start = e->source->tokens[n->mark].end, end = e->source->tokens[n->last - 1].end;
    struct splice behind[] = { { end, end, span_of(empty ? "" : ", ") },
                               { end, end, span_of(text) } };
    struct splice ahead[] = { { start, start, span_of(text) }, { start, start, span_of(", ") } };
    editor_add(e, behind, 2, cost, "added an argument");
    if (!empty)
        editor_add(e, ahead, 2, cost + 5, "added an argument");
}

static void edit_call(struct editor *e, int node)
{
    int callee = at(e, node)->child, argument = at(e, callee)->sibling;
    if (at(e, callee)->kind == NODE_MEMBER && is_value(e, node))
        replace_by_part(e, node, at(e, callee)->child, 24, "removed a call");
    for (; argument != NONE && is_value(e, node); argument = at(e, argument)->sibling)
        replace_by_part(e, node, argument, 26, "removed a call");

    for (const struct extra_argument *extra = e->dialect->extra_arguments; extra->text; extra++)
        if (token_is(e->source, node_callee(e->source, node), extra->functions))
            add_argument(e, node, extra->text, extra->cost);
    terms_foreach(operand, &e->operands)
        add_argument(e, node, operand->text, 30 + operand->cost);
    terms_foreach(value, &e->values)
        add_argument(e, node, value->text, 29 + value->cost);
}

static bool before_comma(const struct editor *e, int node)
{
    return span_equal(token_text(e->source, at(e, node)->last + 1), span_of(","));
}

/* Arguments, and the items of lists and tuples. */
static void edit_items(struct editor *e, int first)
{
    for (int item = first; item != NONE && at(e, item)->sibling != NONE;
         item = at(e, item)->sibling) {
        int next = at(e, item)->sibling, cost = 18;
        for (int other = next; other != NONE && cost < 30; other = at(e, other)->sibling, cost += 4)
            swap_nodes(e, item, other, cost, "swapped arguments");
        if (!before_comma(e, item))
            continue;
        const struct token *tokens = e->source->tokens;
        struct splice this = { tokens[at(e, item)->first].start, tokens[at(e, next)->first].start };
        struct splice that = { tokens[at(e, item)->last].end, tokens[at(e, next)->last].end };
        editor_add(e, &this, 1, 28, "removed an argument");
        editor_add(e, &that, 1, 23, "removed an argument");
    }
}

/* A table that lacks an entry which the contract names. */
static void extend_list(struct editor *e, int node)
{
    int first = at(e, node)->child;
    if (first == NONE || !is_constant(e, first) || !before_comma(e, first))
        return;
    terms_foreach(constant, &e->constants)
        if (constant->roles == node_roles(e->source, first))
            add_argument(e, node, constant->text, 30 + constant->cost);
}

static void edit_slice(struct editor *e, int node)
{
    static const char kind[] = "changed a slice";
    const struct node *n = at(e, node);
    struct span whole = node_text(e->source, n->child);
    int bound = at(e, n->child)->sibling;
    bool open_start = token_is(e->source, n->mark + 1, ":");
    bool open_end = token_is(e->source, n->last - 1, ":");
    if (bound == NONE || at(e, bound)->sibling != NONE)
        return;

    struct span text = node_text(e->source, bound);
    int cost = open_start || open_end ? 21 : 34;
    replace_node(e, node, PREC_ATOM, cost, kind, "%.*s[%.*s:]", SPAN_ARGS(whole), SPAN_ARGS(text));
    replace_node(e, node, PREC_ATOM, cost, kind, "%.*s[:%.*s]", SPAN_ARGS(whole), SPAN_ARGS(text));
    replace_node(e, node, PREC_ATOM, 28, kind, "%.*s[%.*s]", SPAN_ARGS(whole), SPAN_ARGS(text));
    if (!open_start && !open_end)
        return;
    int colon = open_start ? n->mark + 1 : n->last - 1;
    replace_tokens(e, colon, colon, span_of(open_start ? "1:" : ":-1"), 25, kind);
    terms_foreach(operand, &e->operands) {
        char both[TERM_SIZE + 1];
        text_format(both, sizeof(both), open_start ? "%s:" : ":%s", operand->text);
        replace_tokens(e, colon, colon, span_of(both), 28 + operand->cost, kind);
    }
}

static void edit_index(struct editor *e, int node)
{
    int whole = at(e, node)->child, index = at(e, whole)->sibling;
    replace_by_part(e, node, whole, 27, "removed an index");
    if (index != NONE)
        replace_by_part(e, node, index, 27, "removed a look-up");
    if (index != NONE && at(e, whole)->kind == NODE_INDEX &&
        at(e, at(e, whole)->child)->sibling != NONE)
        swap_nodes(e, at(e, at(e, whole)->child)->sibling, index, 18, "swapped indices");
    edit_items(e, index);
    if (e->dialect->indented)
        edit_slice(e, node);
}

static void edit_choice(struct editor *e, int node)
{
    int first = at(e, node)->child, second = at(e, first)->sibling, no = at(e, second)->sibling;
    int yes = e->dialect->indented ? first : second;
    swap_nodes(e, yes, no, 17, "swapped branches");
    replace_by_part(e, node, yes, 31, "removed a choice");
    replace_by_part(e, node, no, 31, "removed a choice");
    regroup(e, e->dialect->indented ? second : first, e->dialect->indented ? no : second);
    for (int from = edge(e, first, true); from != NONE; from = edge(e, from, true))
        parenthesise(e, at(e, from)->first, at(e, node)->last, 21);
}

static void edit_shape(struct editor *e, int node)
{
    const struct node *n = at(e, node);
    switch (n->kind) {
    case NODE_PREFIX:
        replace_by_part(e, node, n->child, 18, "removed an operator");
        if (mark_is(e, node, "++, --"))
            replace_node(e, node, PREC_UNARY, 20, "moved an operator", "%.*s%.*s",
                         SPAN_ARGS(node_text(e->source, n->child)),
                         SPAN_ARGS(token_text(e->source, n->mark)));
        break;
    case NODE_POSTFIX:
        replace_by_part(e, node, n->child, 28, "removed an operator");
        replace_node(e, node, PREC_UNARY, 20, "moved an operator", "%.*s%.*s",
                     SPAN_ARGS(token_text(e->source, n->mark)),
                     SPAN_ARGS(node_text(e->source, n->child)));
        break;
    case NODE_BINARY:
        edit_binary(e, node);
        break;
    case NODE_CHOICE:
        edit_choice(e, node);
        break;
    case NODE_GROUP:
    case NODE_LIST:
        if (!is_value(e, node))
            break;
        if (n->child != NONE && at(e, n->child)->sibling == NONE)
            replace_tokens(e, n->first, n->last, node_text(e->source, n->child), 24,
                           "removed brackets");
        edit_items(e, n->child);
        extend_list(e, node);
        break;
    case NODE_MEMBER:
        if (is_value(e, node)) {
            replace_by_part(e, node, n->child, 28, "removed a member");
            replace_node(e, node, PREC_ATOM, 28, "added a call", "%.*s()",
                         SPAN_ARGS(node_text(e->source, node)));
        }
        break;
    case NODE_CALL:
        edit_call(e, node);
        edit_items(e, at(e, n->child)->sibling);
        break;
    case NODE_INDEX:
        edit_index(e, node);
        break;
    case NODE_ATOM:
        break;
    }
}

/* The items of a tuple without parentheses have no parent to edit them. */
static void swap_with_neighbour(struct editor *e, int node)
{
    if (at(e, node)->parent != NONE && !mark_is(e, at(e, node)->parent, "="))
        return;
    int start = at(e, node)->last + 2, neighbour = NONE;
    for (int other = node + 1; other < e->source->node_count && before_comma(e, node); other++) {
        if (at(e, other)->first > start + 32)
            break;
        if (at(e, other)->first == start && at(e, other)->precedence > PREC_ASSIGN)
            neighbour = other;
    }
    if (neighbour != NONE)
        swap_nodes(e, node, neighbour, 18, "swapped values");
}

void edit_expression(struct editor *e, int node)
{
    collect_terms(e, at(e, node)->mark);
    edit_shape(e, node);
    swap_with_neighbour(e, node);
    substitute(e, node);
    if (!is_value(e, node))
        return;
    wrap(e, node);
    rewrite(e, node);
    if (is_condition(e, node))
        edit_condition(e, node);
}
