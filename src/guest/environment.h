/* A list of "NAME=value" items, ending in NULL, that borrows them. */
#pragma once
#include "base/base.h"

#define VARIABLES_MAX 4096

struct environment {
    const char **items;
    size_t count;
    bool overflowed;
};

/* With room for VARIABLES_MAX. Its `items` are NULL if memory ran out. */
struct environment environment_make(void);
void environment_done(struct environment *env);

/* The item with the same name as `item`, which may be a bare name; or NULL. */
const char *environment_find(const struct environment *env, const char *item);

/* Adds `item`, in place of any with its name. A bare name is kept like any other item. */
void environment_put(struct environment *env, const char *item);

/* The same, except that a bare name removes the variable. */
void environment_apply(struct environment *env, const char *item);

/* Items packed one after another, each with its NUL. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define packed_foreach(item, data, len)                                                            \
    for (const char *item = (data); (item) < (data) + (len); (item) += strlen(item) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */
