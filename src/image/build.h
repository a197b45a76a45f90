/* What the instructions of one build share. */
#pragma once
#include "image/dockerfile.h"
#include "image/spool.h"
#include "image/step.h"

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

/* Tells the watcher of the current instruction. */
must_check int build_announce(const struct build *build, bool cached, struct error *err);

/* The current WORKDIR, or "/". */
const char *build_workdir(const struct build *build);
