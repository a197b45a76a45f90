/* The parts of an improvement. Three checkpoints matter:
 *
 *   source   the repository as it was fetched, on the host's image. None of its code has run there
 *   base     the agent's sandbox before the agent: those files, over their set-up
 *   after    the agent's sandbox when it says that it has finished
 *
 * The diff is from `base` to `after`. Checks and pushes start from `source` and that diff alone. */
#pragma once
#include "agent/improve/improve.h"
#include "repair/run.h"
#include "repair/task/room.h"
#include "repair/task/task.h"
#include "sandbox/checkpoint/checkpoint.h"

#define GIT_IDENTITY                                                                               \
    "GIT_AUTHOR_NAME=bothy", "GIT_AUTHOR_EMAIL=bothy@localhost", "GIT_COMMITTER_NAME=bothy",       \
        "GIT_COMMITTER_EMAIL=bothy@localhost"

/* ---- source.c. Sandboxes here are ephemeral: release them with sandbox_discard(). */

/* For repair's functions: it gives up with the turn, and reports progress in its trace. */
struct run improve_run(struct turn *turn);

/* What the spec asks of a sandbox, with the git services that have `repo` if `fetches`, and
 * otherwise with none at all. Release `ret->access`. */
must_check int improve_sandbox_spec(struct turn *turn, bool fetches, struct sandbox_spec *ret,
                                    struct error *err);

/* Waits for room, for as long as the settings say. */
must_check int improve_create(struct turn *turn, struct sandbox_spec spec, struct sandbox **ret,
                              struct error *err);

/* A stage. Gives {"source", "commit"?, "branch"?}, and adds those to the memory. */
int source_fetch(struct turn *turn, void *context, bool again, json_t **ret, struct error *err);

must_check int source_find(struct turn *turn, struct checkpoint **ret, struct error *err);

/* A fork of the source with `diff` applied, which may be "". */
must_check int source_fork(struct turn *turn, const char *diff, struct sandbox **ret,
                           struct error *err);

/* A stage, whose context is the report. Gives {"branch", "commit"}. */
int source_push(struct turn *turn, void *report, bool again, json_t **ret, struct error *err);

/* ---- project.c */

/* The source and a diff, with its dependencies installed. Start it zeroed. */
struct project {
    struct task task; /* its files, and how to set them up */
    struct task_room room;
    struct checkpoint *set_up; /* NULL for the bare image */
    bool has_files;            /* in that */
    json_t *env;
    struct buf commands;             /* its checks, from which the set-up learns what they need */
    char failure[ERROR_MESSAGE_MAX]; /* of the set-up, which then has left nothing; or "" */
};

must_check int project_prepare(struct turn *turn, const char *diff, struct project *project,
                               struct error *err);
void project_done(struct project *project);

/* An array of commands: `verify`, or else its own. NULL if memory ran out. */
json_t *project_checks(struct turn *turn, const struct project *project);

/* Makes the agent's sandbox, with the source's history too, and marks its base. */
must_check int project_hand_over(struct turn *turn, const struct project *project,
                                 struct error *err);

/* Runs each of `commands` in one fresh sandbox. Gives [{"command", "passed", "exit_code", "output",
 * "ms"}]. */
must_check int project_check(struct turn *turn, const struct project *project,
                             const json_t *commands, json_t **ret, struct error *err);

/* ---- survey.c. What a project's files say of it. NULL if memory ran out. */

json_t *survey_checks(const struct files *files); /* an array of commands */

/* The command that serves it on $PORT, or null if it is no site. */
json_t *survey_site(const struct files *files);

/* The paths among `changes` that have a say in whether `commands` pass. */
json_t *survey_touched_tests(const struct files *files, const json_t *commands,
                             const json_t *changes);

/* ---- site.c */

/* A stage, whose context is the command. Gives {"url"}. */
int site_serve(struct turn *turn, void *command, bool again, json_t **ret, struct error *err);

/* ---- report.c */

/* From what the stages `diff` and `verify` gave, and the memory. NULL if memory ran out. */
json_t *report_make(struct turn *turn, const json_t *verdict, const char *summary, bool finished);

/* Adds a sentence to "unchecked" or "notes". */
printf_like(3, 4) void report_add(json_t *report, const char *list, const char *format, ...);

/* Both append words for the model: how checks went, and what to do next. */
void prompt_write_opening(struct turn *turn, struct buf *out);
void prompt_write_failure(const json_t *report, struct buf *out);
