/* A repair as a run: on a thread of its own, and told in a journal. */
#pragma once
#include "repair/repair.h"
#include "run/journal.h"

#define REPAIR_KIND "repair"
#define REPORT_EVENT "report" /* the last, unless the run was cut off */

struct repair_order {
    struct journals *journals;
    struct run run; /* without its listener */
    struct repair_options options;
    json_t *request; /* what the options' text lies in; a reference is kept */
};

/* BOTHY_MODEL, or else the search. */
const char *repair_default_model(void);

/* -EAGAIN if `limit` places are taken. */
must_check int repair_take_place(unsigned limit, struct error *err);
void repair_leave_place(void);

/* May take `*task`. On success it takes over the caller's place. The tenant pays for a model. */
must_check int repair_start(const struct repair_order *order, struct full_task **task,
                            char ret_id[static ID_SIZE], struct error *err);
