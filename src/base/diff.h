/* Unified diffs, as `git apply` and `patch -p1` take them. */
#pragma once
#include "base/buf.h"

/* Appends the diff of one file; nothing if the texts are equal. Failure sticks in `out`. */
void diff_write(struct buf *out, const char *path, const char *old, const char *new);

struct diff_side {
    uint32_t mode;    /* st_mode, of a regular file or a symlink; 0 if there is neither */
    const char *text; /* a symlink's is its target */
};

/* The same with git's headers, which can also tell of a file that comes, goes or changes mode. */
void diff_write_git(struct buf *out, const char *path, struct diff_side old, struct diff_side new);

/* Those headers alone. */
void diff_write_git_header(struct buf *out, const char *path, uint32_t old_mode, uint32_t new_mode);

/* Appends `prefix` and `path` as one name, quoted if git needs that. The result is UTF-8. */
void diff_write_name(struct buf *out, const char *prefix, const char *path);

/* A run of changed lines, as byte ranges of the two texts. */
struct diff_hunk {
    size_t old_at, old_len, new_at, new_len;
};

/* Appends a struct diff_hunk for each, in order. Failure sticks in `out`. */
void diff_hunks(struct buf *out, const char *old, const char *new);
