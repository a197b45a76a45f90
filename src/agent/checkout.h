/* Clones a repository into a sandbox's workspace with the sandbox's own git, so its network policy
 * applies, and a git service that it is granted adds the credential. */
#pragma once
#include "agent/turn.h"
#include "sandbox/git/run.h"

#define CHECKOUT_TIMEOUT_MS (INT64_C(30) * 60 * 1000)

struct checkout {
    const char *repo; /* a URL; credentials in it are used, and not stored */
    const char *ref;  /* optional: a branch, a tag, a commit, or any ref that can be fetched */
    bool again;       /* a restart cut an earlier try short, or came just after it */
    /* The sandbox has the default services. For as long as the clone takes, it also has the
     * tenant's git services that list `repo`. */
    bool lends_services;
};

/* What a spec asks for. It lends services unless it names its own, or borrows a sandbox. */
struct checkout checkout_of(const json_t *spec, bool again);

/* Whether it is a git service of the tenant's that lists `repo`. */
bool checkout_served_by(const struct service *service, const char *tenant, const char *repo);

/* For a stage. The workspace must be empty; submodules come too. Gives {"commit", "branch"}, either
 * of which may be null. Any failure of git is -EREMOTEIO or -ENOPKG, with the end of its stderr. */
must_check int checkout_run(struct turn *turn, struct sandbox *sandbox,
                            const struct checkout *checkout, json_t **ret, struct error *err);

/* For git_run(), in the workspace: steps that give up with the turn, and at the same time limit. */
struct git checkout_git(struct turn *turn, struct sandbox *sandbox);

/* process_run() that gives up with the turn, and then ends the command. Of output past a buffer's
 * limit the end is kept, and its `error` is set. Both buffers may be the same one. */
must_check int turn_run(struct turn *turn, struct sandbox *sandbox, const struct process_spec *spec,
                        struct buf *out, struct buf *errors, struct process_exit *ret,
                        struct error *err);
