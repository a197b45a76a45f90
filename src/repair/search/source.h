/* A source file, understood just well enough to edit it: tokens, statements, expressions and
 * variables. Any bytes are accepted. What is not understood is skipped, and an edit that is built
 * on a misreading merely fails to run.
 *
 * Everything refers to everything else by index, with NONE for nothing. */
#pragma once
#include "repair/search/dialect.h"

#define NONE (-1)
#define SOURCE_MAX (256 * KIB)
#define SOURCE_DEPTH_MAX 64 /* what nests deeper is not analysed */
#define SOURCE_VARIABLES_MAX 1024

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_KEYWORD,
    TOKEN_LITERAL,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_REGEX,
    TOKEN_TEXT, /* a piece of a string with code in it; the outer two match like brackets */
    TOKEN_MARK,
};

struct token {
    enum token_kind kind;
    uint32_t start, end;
    int match;     /* the other bracket of its pair */
    int statement; /* the innermost */
    int variable;  /* that a name refers to */
    bool starts_line, opens_block;
    bool fixed; /* declares or annotates something, so it is no value to edit */
};

enum statement_kind {
    STATEMENT_PLAIN,
    STATEMENT_LOOP,
    STATEMENT_BRANCH,
    STATEMENT_FUNCTION, /* or any other statement with a function's body in it */
    STATEMENT_CLASS,
    STATEMENT_LABEL,
};

/* With all its clauses and their bodies. Parents come before their children. */
struct statement {
    enum statement_kind kind;
    int first, last; /* tokens */
    int parent;
    int previous, next; /* in the same block */
    bool is_inline;     /* a body without a block of its own */
};

enum node_kind {
    NODE_ATOM,
    NODE_PREFIX,
    NODE_POSTFIX,
    NODE_BINARY,
    NODE_CHOICE, /* its three children are in the order written */
    NODE_GROUP,  /* in parentheses */
    NODE_LIST,   /* in other brackets */
    NODE_MEMBER,
    NODE_CALL,  /* the callee, then what is in the brackets */
    NODE_INDEX, /* likewise */
};

struct node {
    enum node_kind kind;
    enum precedence precedence;
    int first, last;
    int mark; /* the token of its operator, opening bracket or member name */
    int parent, child, sibling;
};

struct variable {
    int token;       /* where it is first named */
    int first, last; /* the tokens that can see it */
    unsigned roles;
};

struct source {
    const struct dialect *dialect;
    struct span text; /* borrowed */
    struct token *tokens;
    struct statement *statements;
    struct node *nodes;
    struct variable *variables;
    int token_count, statement_count, node_count, variable_count;
};

/* Finds the tokens and the statements. -EFBIG past SOURCE_MAX. */
must_check int source_outline(const struct dialect *dialect, struct span text, struct source *ret,
                              struct error *err);

/* Finds the expressions and the variables too. */
must_check int source_parse(const struct dialect *dialect, struct span text, struct source *ret,
                            struct error *err);

void source_done(struct source *source);

/* Out of range, these give an empty TOKEN_END, so looking around needs no checks. */
const struct token *token_at(const struct source *source, int token);
struct span token_text(const struct source *source, int token);
bool token_is(const struct source *source, int token, const char *words);

/* The token after `token`, or after its brackets if it opens some. */
int token_skip(const struct source *source, int token);

struct span tokens_text(const struct source *source, int first, int last);
struct span node_text(const struct source *source, int node);

/* The innermost statement on a line, which counts from 1. NONE if there is no such line. */
int statement_at_line(const struct source *source, size_t line);

/* The blanks that begin the token's line. */
struct span token_indent(const struct source *source, int token);

/* The nearest statement of this kind, starting from `statement` itself and not leaving its
 * function. */
int statement_within(const struct source *source, int statement, enum statement_kind kind);

/* The token that names what a call calls. */
int node_callee(const struct source *source, int node);
unsigned node_roles(const struct source *source, int node);
bool variable_visible(const struct source *source, int variable, int token);

/* The passes, in order. Each fills an array that has room enough. */
void find_tokens(struct source *source);
void find_statements(struct source *source);
void find_expressions(struct source *source);
void find_variables(struct source *source);
