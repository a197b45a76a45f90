#include "repair/search/dialect.h"

static const struct family families[] = {
    { "==, !=", 15 },
    { "<, <=, >, >=, ==, !=", 23 },
    { "&&, ||", 14 },
    { "++, --", 17 },
    { "true, false", 15 },
    { "&=, |=", 18 },
    { "memcpy, memmove", 18 },
    { "strchr, strrchr", 15 },
    { "strcmp, strcasecmp", 18 },
    { "strncmp, strncasecmp, memcmp", 19 },
    { "strcpy, strcat", 19 },
    { "strspn, strcspn", 15 },
    { "tolower, toupper", 16 },
    { "isalpha, isalnum, isdigit, isxdigit, isspace", 19 },
    { "islower, isupper", 16 },
    { "MIN, MAX", 13 },
    { "fmin, fmax", 13 },
    { "abs, fabs", 18 },
    { "sizeof, strlen", 22 },
    { 0 },
};

static const struct extra_argument no_extra_arguments[] = { { 0 } };
static const struct pattern no_patterns[] = { { 0 } };

static const struct rewrite rewrites[] = {
    { "/", { "($1 + $2 - 1) / $2", 24, .precedence = PREC_PRODUCT } },
    { "%", { "($1 % $2 + $2) % $2", 23, .precedence = PREC_PRODUCT } },
    { 0 },
};

static const struct pattern wrappers[] = {
    { "*$1", 31, ROLE_ITEMS, ROLE_ANY, PREC_UNARY },
    { "~$1", 34, ROLE_NUMBER, ROLE_ANY, PREC_UNARY },
    { "(unsigned char)$1", 33, ROLE_NUMBER, ROLE_ANY, PREC_UNARY },
    { "(double)$1", 31, ROLE_NUMBER, ROLE_ANY, PREC_UNARY },
    { "(long long)$1", 34, ROLE_NUMBER, ROLE_ANY, PREC_UNARY },
    { 0 },
};

static const struct pattern conditions[] = {
    { "!$1", 1, ROLE_ANY, ROLE_ANY, PREC_UNARY },
    { "$1 == 0", 2, ROLE_NUMBER, ROLE_ANY, PREC_COMPARE },
    { "*$1", 7, ROLE_ITEMS, ROLE_ANY, PREC_UNARY },
    { "$1 == $2", 12, ROLE_ANY, ROLE_ANY, PREC_COMPARE },
    { "$1 != $2", 12, ROLE_ANY, ROLE_ANY, PREC_COMPARE },
    { 0 },
};

static const struct pattern statements[] = {
    { "$1++", 1, ROLE_ITEMS },
    { "$1 = NULL", 3, ROLE_ITEMS },
    { "*$1 = 0", 4, ROLE_ITEMS },
    { "$1[$2] = 0", 6, ROLE_ITEMS, ROLE_NUMBER },
    { 0 },
};

static const struct pattern values[] = {
    { "0", 0, ROLE_NUMBER },
    { "1", 2, ROLE_NUMBER },
    { "-1", 2, ROLE_NUMBER },
    { "NULL", 3, ROLE_ITEMS },
    { 0 },
};

#define TYPE_WORDS                                                                                 \
    "int, char, const, void, static, unsigned, struct, long, double, float, short, signed, enum, " \
    "union, extern, inline, volatile, register, typedef"

#define LIKE_C                                                                                     \
    .line_comment = "//", .block_comments = true, .string_prefixes = "", .preprocessed = true,     \
    .binary = { [PREC_ASSIGN] = "=, +=, -=, *=, /=, %=, &=, |=, ^=, <<=, >>=, :=",                 \
                [PREC_OR] = "||",                                                                  \
                [PREC_AND] = "&&",                                                                 \
                [PREC_LOOSE_BITS] = "&, |, ^",                                                     \
                [PREC_COMPARE] = "<, <=, >, >=, ==, !=",                                           \
                [PREC_SHIFT] = "<<, >>",                                                           \
                [PREC_SUM] = "+, -",                                                               \
                [PREC_PRODUCT] = "*, /, %" },                                                      \
    .members = "., ->", .prefix = "!, -, +, ~, ++, --, *, &", .postfix = "++, --",                 \
    .negation = "!", .conjunction = "&&", .disjunction = "||", .negation_precedence = PREC_UNARY,  \
    .continuations = "else", .jumps = "return, break, continue, goto", .terminator = ";",          \
    .families = families, .extra_arguments = no_extra_arguments, .rewrites = rewrites,             \
    .guard = "if ($1) {\n\t$2\n}", .raise = "return"

const struct dialect dialect_c = {
    LIKE_C,
    .extensions = ".c, .h",
    .keywords = "if, return, for, else, while, break, continue, do, switch, case, default, "
                "goto, " TYPE_WORDS,
    .literals = "true, false, NULL",
    .long_operators = "<<=, >>=, ..., ->, ==, !=, <=, >=, &&, ||, ++, --, +=, -=, *=, /=, %=, &=, "
                      "|=, ^=, <<, >>",
    .typed = true,
    .compounds = "if, else, for, while, do, switch",
    .declarators = TYPE_WORDS,
    .unedited = "typedef, assert",
    .numerical = "abs, fabs, floor, ceil, sqrt, malloc",
    .probe = "_bothy_step($1);",
    .inline_probe = "if (_bothy_step($1)); else ",
    .tracer = "#include \"$1/search_trace.h\"\n#line 1\n",
    .wrappers = wrappers,
    .conditions = conditions,
    .statements = statements,
    .values = values,
};

const struct dialect dialect_braces = {
    LIKE_C,
    .extensions = ".cc, .cpp, .cxx, .hh, .hpp, .cs, .go, .java, .kt, .php, .rs, .scala, .swift",
    .keywords = "if, return, for, else, while, break, continue, do, switch, case, default, let, "
                "var, const, new, throw, import, package, use",
    .literals = "true, false, null, nil, nullptr",
    .long_operators = "<<=, >>=, ===, !==, ->, =>, ::, :=, ==, !=, <=, >=, &&, ||, ++, --, +=, -=, "
                      "*=, /=, %=, &=, |=, ^=, <<, >>",
    .declarators = "let, var, const",
    .unedited = "import, package, use, throw",
    .measures = "len, length, size",
    .wrappers = no_patterns,
    .conditions = no_patterns,
    .statements = no_patterns,
    .values = no_patterns,
};
