/* Runs the sandbox's own git, for the steps of one request. Arguments go as they are, through no
 * shell; nothing can prompt; and all steps share the request's user and time limit. */
#pragma once
#include "sandbox/process.h"
#include "sandbox/tools/tool.h"

#define GIT_OUTPUT_MAX (16 * MIB)
#define GIT_FILES_MAX 20000 /* listed in a reply */
#define GIT_VARIABLES_MAX 8

struct git {
    struct sandbox *sandbox;
    const json_t *request;
    const char *dir; /* where git runs; NULL for the workspace */
    int64_t deadline;
    char *variables[GIT_VARIABLES_MAX]; /* "NAME=value", for all later steps */
    size_t variable_count;
    const char *secret; /* in the request: to be kept out of messages */
    size_t secret_len;
    /* Optional: takes the place of process_run(), for a caller that may have to give up. */
    int (*runner)(const struct git *git, const struct process_spec *spec, struct buf *out,
                  struct buf *errors, struct process_exit *ret, struct error *err);
    void *context;
    struct buf out; /* the last step's output, with `error` set if it is not all there */
};

struct git git_begin(struct sandbox *sandbox, const json_t *request);
void git_done(struct git *git);

must_check printf_like(3, 4) int git_set(struct git *git, struct error *err, const char *format,
                                         ...);

/* Appends `url` without any credentials. Git gets them apart, so that it uses them and does not
 * store them, and no command line shows them. */
must_check int git_use_url(struct git *git, const char *url, struct buf *out, struct error *err);

struct git_step {
    const char *args[20]; /* the subcommand first; a NULL is left out */
    const json_t *paths;  /* optional strings, to go last */
    const char *input;
    bool may_say_no; /* exit status 1 is an answer */
    bool explains;   /* on failure, the reason may be in its output */
};

/* Returns 0, or 1 for "no". */
must_check int git_run(struct git *git, const struct git_step *step, struct error *err);

/* Runs another program, as git_run() would. */
must_check int git_run_other(struct git *git, const char *const *argv, struct error *err);

/* The first line of a step's output, or JSON's null for "no". */
must_check int git_ask(struct git *git, const struct git_step *step, json_t **ret,
                       struct error *err);

/* The piece at `*at` of the last output, up to a NUL, which it moves past. NULL if there is none.
 */
const char *git_next_field(const struct git *git, size_t *at);

/* The word for one of the letters by which git says how a file has changed. */
const char *git_change_name(char letter);

bool git_flag(const struct git *git, const char *name);
const char *git_text(const struct git *git, const char *name); /* NULL if absent */
