/* All that the search knows of a programming language, as data.
 *
 * A word list is one string, its items separated by ", ". A cost says how unlikely an edit is:
 * ten more is roughly three times rarer. */
#pragma once
#include "base/base.h"

enum precedence {
    PREC_NONE,
    PREC_ASSIGN,
    PREC_CHOICE,
    PREC_OR,
    PREC_AND,
    PREC_NOT,
    PREC_LOOSE_BITS,
    PREC_COMPARE,
    PREC_BITS,
    PREC_SHIFT,
    PREC_SUM,
    PREC_PRODUCT,
    PREC_UNARY,
    PREC_POWER,
    PREC_ATOM,
};

/* What a value seems to be, from its uses. Only a guess, so it ranks edits and forbids few. */
enum role {
    ROLE_ANY = 0,
    ROLE_NUMBER = 1,
    ROLE_ITEMS = 2, /* a list, string, map or set */
    ROLE_FUNCTION = 4,
};

/* Words that people write in place of each other. */
struct family {
    const char *words;
    int cost;
};

/* Code with holes: "$1" and "$2". Tables of them end in a row without text. */
struct pattern {
    const char *text;
    int cost;
    enum role first, second;
    enum precedence precedence;
};

/* What calls of some functions often lack. */
struct extra_argument {
    const char *functions, *text;
    int cost;
};

/* Another way to combine the two operands of an operator, or of "[" a collection and a key. */
struct rewrite {
    const char *mark;
    struct pattern pattern;
};

struct dialect {
    const char *extensions;

    /* Tokens */
    const char *line_comment;
    bool block_comments, regex_literals, triple_quotes;
    const char *string_prefixes;  /* letters; with an `f` among them, braces hold code */
    unsigned char template_quote; /* inside it, "${" opens code */
    bool preprocessed;            /* a line that begins with `#` is no code */
    const char *keywords, *literals, *long_operators;
    const char *members; /* what comes before the name of one */

    /* Structure */
    bool indented; /* blocks are made by indentation, not braces */
    bool typed;    /* as in C: declarations begin with a type, and no line break ends a statement */
    const char *binary[PREC_ATOM], *prefix, *postfix;
    const char *negation, *conjunction, *disjunction;
    enum precedence negation_precedence;
    const char *compounds, *continuations, *declarators, *jumps, *unedited;
    const char *terminator;
    const char *measures;  /* functions and members that give the size of a collection */
    const char *numerical; /* functions of numbers */

    /* Statements that count steps. The second goes before a body on its header's line. */
    const char *probe, *inline_probe;
    const char *tracer; /* defines the probe, in a project. NULL if it cannot be traced */

    /* Edits */
    const struct family *families;
    const struct extra_argument *extra_arguments;
    const struct rewrite *rewrites;
    const struct pattern *wrappers;   /* around the expression $1 */
    const struct pattern *conditions; /* of variables */
    const struct pattern *statements; /* of variables */
    const struct pattern *values;     /* that variables start as, and functions return */
    const char *guard;                /* runs $2 if $1; a tab is one level of indentation */
    const char *raise;
};

extern const struct dialect dialect_c, dialect_javascript, dialect_python;

/* The other languages with braces, read no better than they resemble C. */
extern const struct dialect dialect_braces;

/* By its extension, or NULL. */
const struct dialect *dialect_of(const char *path);

/* What the languages share. */
extern const struct family common_families[];
extern const struct pattern common_wrappers[], common_conditions[], common_statements[];

/* A piece of somebody else's text. */
struct span {
    const char *text;
    size_t len;
};

#define SPAN_ARGS(s) (int)(s).len, (s).text /* for "%.*s" */

struct span span_of(const char *text);
bool span_equal(struct span a, struct span b);
uint64_t span_hash(struct span s, uint64_t seed);

/* Takes the first item off a word list. False at its end. */
bool words_next(const char **list, struct span *ret);
bool words_have(const char *list, struct span word);
