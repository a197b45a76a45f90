/* What the routes of every kind of run share. The run is the one that `:run` names. */
#pragma once
#include "api/call.h"
#include "run/journal.h"

#define RUN_STOP_WAIT_MS 2000

/* `ret` is as for journal_open(). */
must_check int runs_open(struct call *call, const char *kind, struct journal_reader *ret,
                         struct error *err);

/* Sends the events after the reader's place as they come, to the run's end. */
must_check int runs_stream(struct call *call, struct journal_reader *reader, struct error *err);

/* Whole handlers. The list is under `name`. */
must_check int runs_handle_list(struct call *call, const char *kind, const char *name,
                                struct error *err);
must_check int runs_handle_events(struct call *call, const char *kind, struct error *err);
must_check int runs_handle_delete(struct call *call, const char *kind, struct error *err);
