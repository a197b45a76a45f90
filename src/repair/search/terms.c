/* The ingredients of edits. They come from the code and the contract, and never from a check. */
#include "base/text.h"
#include "repair/search/editor.h"

#include <ctype.h>

#define CONSTANTS_MAX 48 /* from the contract, and as many from the code */
#define NEAR_VARIABLES_MAX 20
#define OPERANDS_MAX 36
#define BORROWED_LEN_MAX 40
#define BORROW_REACH 200 /* nodes on each side */
#define QUOTATION_MAX 40

#define COST_CODE_CONSTANT 4
#define COST_BORROWED 7
#define COST_CONSTANT_OPERAND 5

/* When the list is full, the dearest term gives way. */
static void terms_push(struct terms *terms, const struct term *term)
{
    if (terms->count < TERMS_MAX) {
        terms->items[terms->count++] = *term;
        return;
    }
    struct term *dearest = terms->items;
    for (size_t i = 1; i < TERMS_MAX; i++)
        if (terms->items[i].cost > dearest->cost)
            dearest = &terms->items[i];
    if (term->cost < dearest->cost)
        *dearest = *term;
}

static void terms_add_new(struct terms *terms, struct span text, struct term term, size_t limit)
{
    if (terms->count >= limit || !text_format(term.text, TERM_SIZE, "%.*s", SPAN_ARGS(text)))
        return;
    terms_foreach(known, terms)
        if (streq(known->text, term.text))
            return;
    terms_push(terms, &term);
}

static void add_constant(struct editor *e, struct span text, enum role role, int cost, size_t limit)
{
    struct term term = { .precedence = PREC_ATOM, .roles = role, .cost = cost, .variable = NONE };
    terms_add_new(&e->constants, text, term, limit);
}

static bool is_digit(char c)
{
    return isdigit((unsigned char)c);
}

/* Reads "5,000", "0.25" or "15%", and returns what follows. */
static const char *read_number(struct editor *e, const char *at)
{
    char digits[32], derived[32];
    size_t len = 0;
    for (; is_digit(*at) || (*at == '.' && is_digit(at[1])) ||
           (*at == ',' && strspn(at + 1, DIGITS) == 3);
         at++)
        if (*at != ',' && len + 1 < sizeof(digits))
            digits[len++] = *at;
    digits[len] = '\0';

    const char *number = digits;
    while (number[0] == '0' && is_digit(number[1]))
        number++;
    add_constant(e, span_of(number), ROLE_NUMBER, 0, CONSTANTS_MAX);
    if (*at == '%' || text_after(at, " percent")) {
        double share = strtod(number, NULL) / 100;
        const double forms[] = { share, 1 - share, 1 + share };
        for (size_t i = 0; i < ARRAY_LEN(forms); i++)
            if (forms[i] > 0 && text_format(derived, sizeof(derived), "%g", forms[i]))
                add_constant(e, span_of(derived), ROLE_NUMBER, 2, CONSTANTS_MAX);
    }
    return at;
}

static void read_quotation(struct editor *e, const char *at, const char **ret_end)
{
    size_t len = strcspn(at + 1, *at == '"' ? "\"\\\n" : "'\"\\\n");
    char quoted[TERM_SIZE];
    if (at[len + 1] != *at || len > QUOTATION_MAX)
        return;
    text_format(quoted, sizeof(quoted), "\"%.*s\"", (int)len, at + 1);
    add_constant(e, span_of(quoted), ROLE_ITEMS, 0, CONSTANTS_MAX);
    *ret_end = at + len + 1;
}

static void read_number_word(struct editor *e, const char *at)
{
    const char *words = "zero, one, two, three, four, five, six, seven, eight, nine, ten, eleven, "
                        "twelve";
    char digits[16];
    struct span word;
    for (int value = 0; words_next(&words, &word); value++)
        if (strncasecmp(at, word.text, word.len) == 0 && !isalpha((unsigned char)at[word.len]) &&
            text_format(digits, sizeof(digits), "%d", value))
            add_constant(e, span_of(digits), ROLE_NUMBER, 2, CONSTANTS_MAX);
}

void collect_constants(struct editor *e, const char *contract)
{
    const char *quoted_to = NULL;
    for (const char *at = contract; *at;) {
        bool starts_word = at == contract || !isalnum((unsigned char)at[-1]);
        if (starts_word && is_digit(*at)) {
            at = read_number(e, at);
            continue;
        }
        if (starts_word && (*at == '"' || *at == '\'') && (!quoted_to || at > quoted_to))
            read_quotation(e, at, &quoted_to);
        else if (starts_word)
            read_number_word(e, at);
        at++;
    }

    size_t limit = e->constants.count + CONSTANTS_MAX;
    for (int at = 0; at < e->source->token_count; at++) {
        enum token_kind kind = e->source->tokens[at].kind;
        struct span text = token_text(e->source, at);
        if (kind == TOKEN_NUMBER || (kind == TOKEN_STRING && text.len <= QUOTATION_MAX / 2))
            add_constant(e, text, kind == TOKEN_NUMBER ? ROLE_NUMBER : ROLE_ITEMS,
                         COST_CODE_CONSTANT, limit);
    }
}

bool term_of_node(const struct editor *e, int node, struct term *ret)
{
    const struct node *n = &e->source->nodes[node];
    *ret = (struct term){
        .precedence = n->precedence,
        .roles = node_roles(e->source, node),
        .variable = n->kind == NODE_ATOM ? e->source->tokens[n->mark].variable : NONE,
    };
    return text_format(ret->text, TERM_SIZE, "%.*s", SPAN_ARGS(node_text(e->source, node)));
}

int role_cost(unsigned wanted, unsigned roles)
{
    if (wanted == ROLE_FUNCTION || roles == ROLE_FUNCTION)
        return wanted == roles ? 0 : EDIT_COST_MAX;
    if (wanted == ROLE_ANY || (wanted & roles))
        return 0;
    return roles == ROLE_ANY ? 2 : 14;
}

void fill_holes(struct buf *out, const char *pattern, struct span first, struct span second)
{
    for (const char *hole; (hole = strchr(pattern, '$')); pattern = hole + 2) {
        struct span filling = hole[1] == '1' ? first : second;
        buf_add(out, pattern, (size_t)(hole - pattern));
        buf_add(out, filling.text, filling.len);
    }
    buf_adds(out, pattern);
}

static bool needs_parentheses(const struct pattern *pattern, const char *hole,
                              const struct term *term)
{
    const char *before = hole == pattern->text ? "" : hole - 1, *after = hole + 2;
    if (*after == '.' || *after == '[')
        return term->precedence < PREC_ATOM;
    if (pattern->precedence == PREC_ATOM || (*before == '(' && *after == ')'))
        return false;
    return term->precedence < pattern->precedence + (*before != '\0');
}

void instantiate(const struct pattern *pattern, const struct term *first, const struct term *second,
                 int cost, struct terms *out)
{
    struct term term = { .precedence = pattern->precedence, .cost = cost, .variable = NONE };
    char *end = term.text;
    for (const char *at = pattern->text; *at; at++) {
        const struct term *filling = *at != '$' ? NULL : at[1] == '1' ? first : second;
        if ((size_t)(end - term.text) + (filling ? strlen(filling->text) + 2 : 1) >= TERM_SIZE)
            return;
        if (!filling)
            *end++ = *at;
        else if (needs_parentheses(pattern, at++, filling))
            end = stpcpy(stpcpy(stpcpy(end, "("), filling->text), ")");
        else
            end = stpcpy(end, filling->text);
    }
    term.roles = strchr(pattern->text, '$') ? ROLE_ANY : pattern->first;
    terms_push(out, &term);
}

static void expand_pattern(const struct editor *e, const struct pattern *pattern,
                           const struct term *first, int ceiling, struct terms *out)
{
    int cost = pattern->cost + first->cost + role_cost(pattern->first, first->roles);
    if (cost > ceiling)
        return;
    if (!strstr(pattern->text, "$2")) {
        instantiate(pattern, first, first, cost, out);
        return;
    }
    terms_foreach(second, &e->operands) {
        int total = cost + second->cost + role_cost(pattern->second, second->roles);
        if (total <= ceiling && !streq(first->text, second->text))
            instantiate(pattern, first, second, total, out);
    }
    terms_foreach(constant, &e->constants) {
        int total = cost + constant->cost + COST_CONSTANT_OPERAND;
        /* Equality with a number would single out an input rather than state a rule. */
        if (total <= ceiling && constant->roles == ROLE_NUMBER && pattern->second == ROLE_NUMBER)
            instantiate(pattern, first, constant, total, out);
    }
}

void expand_patterns(const struct editor *e, const struct pattern *patterns,
                     const struct term *first, int ceiling, struct terms *out)
{
    for (const struct pattern *pattern = patterns; pattern->text; pattern++) {
        if (pattern->cost > ceiling)
            continue;
        if (!strchr(pattern->text, '$'))
            instantiate(pattern, NULL, NULL, pattern->cost, out);
        else if (first)
            expand_pattern(e, pattern, first, ceiling, out);
        else
            terms_foreach(operand, &e->operands)
                expand_pattern(e, pattern, operand, ceiling, out);
    }
}

static bool can_borrow(const struct editor *e, int node, int token)
{
    const struct source *source = e->source;
    const struct node *n = &source->nodes[node];
    bool is_lookup = n->kind == NODE_INDEX || n->kind == NODE_MEMBER || n->kind == NODE_CALL;
    if (!is_lookup || node_text(source, node).len > BORROWED_LEN_MAX ||
        source->tokens[n->first].fixed || token_is(source, n->last + 1, "(") ||
        (n->kind == NODE_CALL && !is_value(e, node)) ||
        token_is(source, n->first - 1, "new, raise"))
        return false;
    for (int at = n->first; at <= n->last; at++)
        if (source->tokens[at].variable != NONE &&
            !variable_visible(source, source->tokens[at].variable, token))
            return false;
    return true;
}

/* Nodes are only roughly in the order of the text, which is enough to find a neighbourhood. */
static int node_near(const struct source *source, int token)
{
    int low = 0, high = source->node_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (source->nodes[middle].mark < token)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void collect_operands(struct editor *e, int token)
{
    const struct source *source = e->source;
    e->operands.count = 0;
    for (int i = source->variable_count - 1; i >= 0 && e->operands.count < NEAR_VARIABLES_MAX;
         i--) {
        const struct variable *v = &source->variables[i];
        struct term term = { .precedence = PREC_ATOM, .roles = v->roles, .variable = i };
        if (variable_visible(source, i, token))
            terms_add_new(&e->operands, token_text(source, v->token), term, NEAR_VARIABLES_MAX);
    }

    int function = statement_within(source, source->tokens[token].statement, STATEMENT_FUNCTION);
    if (function == NONE)
        return;
    const struct statement *s = &source->statements[function];
    int near = node_near(source, token), end = MIN(source->node_count, near + BORROW_REACH);
    for (int node = MAX(0, near - BORROW_REACH); node < end && e->operands.count < OPERANDS_MAX;
         node++) {
        const struct node *n = &source->nodes[node];
        struct term term;
        if (n->first < s->first || n->last > s->last || !can_borrow(e, node, token) ||
            !term_of_node(e, node, &term))
            continue;
        term.cost = COST_BORROWED;
        terms_add_new(&e->operands, node_text(source, node), term, OPERANDS_MAX);
    }
}

void collect_terms(struct editor *e, int token)
{
    collect_operands(e, token);
    e->values.count = 0;
    expand_patterns(e, e->dialect->values, NULL, e->ceiling - COST_VALUE, &e->values);
}

void collect_conditions(struct editor *e, int cost)
{
    int ceiling = e->ceiling - e->penalty - cost;
    e->conditions.count = 0;
    expand_patterns(e, e->dialect->conditions, NULL, ceiling, &e->conditions);
    expand_patterns(e, common_conditions, NULL, ceiling, &e->conditions);
}
