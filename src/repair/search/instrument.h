/* Adds calls that count a program's steps, which cuts an endless loop off within a millisecond and
 * shows what a check executes. */
#pragma once
#include "base/buf.h"
#include "repair/search/source.h"

#define INSTRUMENTED_MAX (16 * SOURCE_MAX)
#define PROBE_FILES 64 /* a probe reports `statement * PROBE_FILES + file` */

/* Whether a statement gets a probe when all do. One without runs when its parent does. */
bool statement_probed(const struct source *source, int statement);

/* Appends the text with a probe at the top of each loop and function, or with `all` before each
 * statement inside one. */
void instrument(const struct source *source, size_t file, bool all, struct buf *out);

/* Appends the start of the text, and what defines the probe of runners/search_trace.*, which are in
 * the directory `runners`. Returns how much of the text that took. */
uint32_t add_tracer(const struct source *source, const char *runners, struct buf *out);

/* Appends the text with those probes. `numbers` has one for each statement, or 0 for no probe. */
void instrument_traced(const struct source *source, const int32_t *numbers, const char *runners,
                       struct buf *out);
