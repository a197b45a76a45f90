/* What the edit operators work with. Like a buffer, an editor remembers its first failure. */
#pragma once
#include "base/buf.h"
#include "repair/search/edits.h"

#define TERM_SIZE 96
#define TERMS_MAX 512
#define COST_VALUE 21 /* the least for an edit that uses one of `values` */

/* A short piece of code to build with. */
struct term {
    char text[TERM_SIZE];
    enum precedence precedence;
    unsigned roles;
    int cost;
    int variable; /* if that is all it is */
};

struct terms {
    struct term items[TERMS_MAX];
    size_t count;
};

#define terms_foreach(t, terms)                                                                    \
    for (const struct term *(t) = (terms)->items; (t) < (terms)->items + (terms)->count; (t)++)

struct editor {
    const struct source *source;
    const struct dialect *dialect;
    struct edits edits;
    int ceiling;
    int penalty; /* of the statement in hand */
    bool failed;

    /* The file's habits */
    const char *newline, *terminator;
    struct span indent;

    struct terms constants;  /* of the contract and the code */
    struct terms operands;   /* variables, and expressions of this function, at the place in hand */
    struct terms conditions; /* of those */
    struct terms values;
    struct terms made;              /* scratch */
    struct buf text, lines, joined; /* scratch: for operators, splice_lines() and editor_add() */
};

struct splice {
    uint32_t start, end;
    struct span text;
};

/* edits.c: takes over the text, unless memory ran out. */
must_check bool edits_push(struct edits *edits, const struct edit *edit);

/* editor.c */

static inline bool affordable(const struct editor *e, int cost)
{
    return cost + e->penalty <= e->ceiling;
}

/* One edit made of splices in the order of the file. Dropped if they overlap. */
void editor_add(struct editor *e, const struct splice *splices, size_t count, int cost,
                const char *kind);

struct splice splice_tokens(const struct editor *e, int first, int last, struct span text);
void replace_tokens(struct editor *e, int first, int last, struct span text, int cost,
                    const char *kind);

/* Puts the text in parentheses if its place needs them. */
printf_like(6, 7) void replace_node(struct editor *e, int node, enum precedence precedence,
                                    int cost, const char *kind, const char *format, ...);
void swap_nodes(struct editor *e, int left, int right, int cost, const char *kind);

/* Whether a node is computed for its value, rather than assigned, called or only a name. */
bool is_value(const struct editor *e, int node);
bool is_condition(const struct editor *e, int node);

/* terms.c */

void collect_constants(struct editor *e, const char *contract);

/* Fills `operands` and `values` with what can be used at a token. */
void collect_terms(struct editor *e, int token);

/* Then fills `conditions` with those that are affordable on top of `cost`. */
void collect_conditions(struct editor *e, int cost);

/* False if the node is too long to be one. */
bool term_of_node(const struct editor *e, int node, struct term *ret);

/* The cost of using a value that seems to be `roles` as `wanted`. */
int role_cost(unsigned wanted, unsigned roles);

/* Adds a pattern with its holes filled, in parentheses where need be, unless it is too long. */
void instantiate(const struct pattern *pattern, const struct term *first, const struct term *second,
                 int cost, struct terms *out);

/* Adds what `patterns` make of `first`, or of each operand if it is NULL, up to a cost. */
void expand_patterns(const struct editor *e, const struct pattern *patterns,
                     const struct term *first, int ceiling, struct terms *out);

/* Appends a pattern's text with its holes filled. */
void fill_holes(struct buf *out, const char *pattern, struct span first, struct span second);

/* The operators */

void edit_token(struct editor *e, int token);
void edit_expression(struct editor *e, int node);
void edit_statement(struct editor *e, int statement);
