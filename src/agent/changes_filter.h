/* Which files of a checkpoint's workspace git would leave out. Paths are absolute, and within it.
 */
#pragma once
#include "base/ignore.h"
#include "base/json.h"
#include "sandbox/checkpoint/checkpoint.h"

struct filter {
    struct checkpoint_reader *reader;
    struct ignore rules;
    struct buf dir, levels; /* the directory that the rules are for, and the way to it */
    json_t *tracked;        /* the names in the index, once they were needed */
};

struct filter filter_make(struct checkpoint_reader *reader);
void filter_done(struct filter *filter);

/* Both return 1 or 0. The first is quickest if paths come in order. */
must_check int filter_ignores(struct filter *filter, const char *path, struct error *err);
must_check int filter_tracks(struct filter *filter, const char *path, struct error *err);

/* Whether it is, or lies in, a .git, which no patch may touch. */
bool path_in_git(const char *path);
