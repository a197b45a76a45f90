/* Guesses which parts of a task's files have to do with a failure. It starts from the paths, lines
 * and names in the failure's text, and follows what that code imports and calls, ever more faintly.
 */
#pragma once
#include "repair/task/task.h"

#define SPOTS_MAX 1024

/* Whole lines of a file, unless they are very long. */
struct spot {
    const struct file *file;
    size_t start, end;
    double weight;
};

struct relevance {
    struct spot spots[SPOTS_MAX]; /* the weightiest first */
    size_t count;
};

/* `clues` is any text: tracebacks, the names of tests, the command. Only `task->files` are read. */
void relevance_find(const struct task *task, const char *clues, struct relevance *ret);
