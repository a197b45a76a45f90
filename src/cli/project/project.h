/* A project is a directory of the user's, and its copy in a sandbox that an agent works on. The
 * copy's checkpoint PROJECT_BASE has what both last agreed on. Nothing in the copy is trusted. */
#pragma once
#include "cli/client/remote.h"
#include "cli/command.h"
#include "cli/repair/dir.h"

#include <limits.h>

/* `cleanup(project_done) struct project project = PROJECT_NONE;` It must not move. */
struct project {
    struct task_dir dir; /* listed: what git does not ignore. Locked against other commands */
    char path[PATH_MAX];
    char name[REMOTE_ID_SIZE]; /* of the copy; it follows from the host's name and `path` */
    struct endpoint server;
    struct remote copy; /* its id is empty if there is none */
};
#define PROJECT_NONE                                                                               \
    {                                                                                              \
        .dir.fd = -1                                                                               \
    }

/* Call it before starting a thread: see connection_find_kept(). */
must_check int project_open(const char *path, struct project *project, struct error *err);
void project_done(struct project *project);

/* Makes the copy, or makes it anew if the directory has changed. One that has changes to apply is
 * left as it is, unless `afresh`. `image` may be NULL. */
must_check int project_copy(struct project *project, const char *image, bool afresh,
                            struct error *err);

/* ---- changes.c */

struct version {
    mode_t mode;     /* of a file or a symlink; 0 if there is neither */
    struct buf data; /* the contents, or the target */
};

struct change {
    char *path; /* relative, with no "..", and in no .git */
    struct version old, new;
};

/* Start it zeroed. */
struct changes {
    struct change *items;
    size_t count;
    const struct project *project;
    char snapshot[REMOTE_ID_SIZE]; /* the checkpoint that they lead to, which goes with them */
};

/* What the copy has changed in files that are not ignored, as it is at one instant. */
must_check int changes_read(const struct project *project, struct changes *changes,
                            struct error *err);

/* The same from the report of `bothy improve`. Of the project it needs only `dir` and `server`. */
must_check int changes_of_report(const struct project *project, const json_t *report,
                                 struct changes *changes, struct error *err);

/* Makes their snapshot the base, once the directory has them. */
must_check int changes_settle(struct changes *changes, struct error *err);

void changes_done(struct changes *changes);

bool same_contents(const struct version *a, const struct version *b);

/* ---- apply.c */

/* Makes all the changes or none, and follows no symlink. -EBUSY if the directory has changed in one
 * of their paths, unless in just the same way. */
must_check int changes_apply(const struct changes *changes, struct error *err);

/* ---- apply.c */

/* As `GET /v1/sandbox/:id/diff` answers, for the copy of the directory at `path`. */
must_check int project_diff(const char *path, json_t **ret, struct error *err);
