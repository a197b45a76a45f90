/* Visits a tree in the order of names, each directory just before its contents. A symlink is
 * followed only as the root. What cannot be looked into goes to job_skip(). The walk ends early
 * once the job is cut, which it does itself when time is up. */
#pragma once
#include "guest/tools/glob.h"
#include "guest/tools/tools.h"

struct walk_entry {
    int parent;           /* a directory's descriptor */
    const char *name;     /* in it */
    const char *real;     /* absolute, and through no symlink */
    const char *relative; /* to the root */
    const char *shown;    /* to the caller: the root as it was asked for, then `relative` */
    unsigned char type;   /* DT_REG and so on; never DT_UNKNOWN */
};

enum {
    WALK_CONTINUE,
    WALK_PRUNE
};

/* Returns one of the above, or fails the walk. */
typedef int walk_visitor(void *context, const struct walk_entry *entry, struct error *err);

struct walk {
    struct job *job;
    const char *root;            /* absolute. If it is no directory, it is the one entry. */
    const char *shown;           /* "." puts nothing in front of an entry's path */
    uint64_t max_depth;          /* 1 for the root's own entries; 0 for no limit */
    bool hidden;                 /* visit names that start with a dot */
    bool gitignore;              /* leave out .git, and what git would ignore */
    const struct globs *exclude; /* optional */
    walk_visitor *visit;
    void *context;
};

must_check int walk_tree(const struct walk *walk, struct error *err);

/* Walks as the request's `path`, `max_depth`, `hidden`, `gitignore` and `exclude` say. */
must_check int walk_request(struct job *job, walk_visitor *visit, void *context, struct error *err);

/* Notes the failure in errno, unless it only means that the entry has gone. */
void walk_skip_errno(struct job *job, const char *shown);
