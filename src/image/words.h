/* The text of a Dockerfile's instructions. */
#pragma once
#include "base/json.h"

#include <limits.h>

#define WORD_MAX (128 * KIB) /* the kernel's limit on one variable */
#define EXPANSION_MAX MIB    /* of one instruction */

enum expansion {
    EXPAND_WORDS = 1 << 0,   /* unquoted blanks divide words; otherwise there is one word */
    EXPAND_LITERAL = 1 << 1, /* quotes are ordinary characters */
};

/* Takes out quotes and backslashes, and puts in `variables` for $A, ${A}, ${A:-text} and
 * ${A:+text}, the last two also without the colon. Gives an array of strings. */
must_check int words_expand(const char *text, unsigned how, const json_t *variables, json_t **ret,
                            struct error *err);

/* The array, if `text` is a JSON array of strings; otherwise NULL. */
json_t *words_from_json(const char *text);

/* `path` from the absolute `base`, without ".", ".." or a final slash. ".." stops at the root. */
must_check int path_resolve(const char *base, const char *path, char ret[static PATH_MAX],
                            struct error *err);

/* How many components a folded, relative path has. */
size_t path_depth(const char *path);
