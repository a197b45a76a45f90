/* An index of what a task's files are called, and of what they define. It reads every language
 * alike, by the look of a line, so it is only good for guessing. */
#pragma once
#include "base/buf.h"
#include "repair/task/task.h"

struct word {
    const char *text;
    size_t len;
};

/* Moves `word` to the next identifier before `end`. Start it at the text, with no length. */
bool word_next(struct word *word, const char *end);
bool word_is(struct word word, const char *const *list); /* which ends in NULL */

struct name {
    struct word word; /* lies in the file's path, or in its text */
    const struct file *file;
};

struct name_index {
    struct buf stems;       /* "b" for a/b.py, and also for b/__init__.py and b/index.js */
    struct buf definitions; /* of functions, classes, constants and the like */
};

/* Borrows the task's files. Leaves out those that are not fit_to_show(), and what is past its
 * limits. */
void name_index_build(struct name_index *names, const struct task *task);
void name_index_done(struct name_index *names);

/* Returns how many entries of one of the two lists have that word, and the first in `ret`. */
size_t name_index_find(const struct buf *list, struct word word, const struct name **ret);

/* False for links, dependencies, and files whose names say that they hold credentials. */
bool fit_to_show(const struct file *file);
bool is_source(const struct file *file); /* by its ending */
