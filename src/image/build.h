/* What the instructions of one build share. */
#pragma once
#include "image/dockerfile.h"
#include "image/spool.h"
#include "image/step.h"

#define BUILD_KEPT_MS (60L * 60 * 1000) /* a failed build's steps, for the next attempt */

struct build {
    const struct image_order *order;
    const struct build_options *options;
    const struct build_watcher *watcher;
    struct spool context;
    struct dockerfile dockerfile;
    const struct instruction *current;
    struct stack stack; /* has a config from FROM on */
    json_t *early_args; /* those declared before FROM */
    json_t *args;       /* those in force */
    json_t *variables;  /* the arguments, and over them the image's variables */
    bool has_own_cmd;
};

typedef int instruction_handler(struct build *build, struct error *err);

instruction_handler build_copy, build_run;

/* A COPY of what `source` matches, which is all that the context holds. A link stays a link. */
must_check int build_place(struct build *build, const char *source, const char *destination,
                           const char *owner, const char *mode, struct error *err);

/* Brings `variables` up to date with the config. -E2BIG past the limits. */
must_check int build_gather_variables(struct build *build, struct error *err);
void build_done(struct build *build);

/* Tells the watcher of the current instruction. */
must_check int build_announce(const struct build *build, bool cached, struct error *err);

/* The current WORKDIR, or "/". */
const char *build_workdir(const struct build *build);
