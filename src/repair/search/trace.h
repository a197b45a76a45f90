/* Which statements of a project its failing tests execute, and which its passing ones. It needs no
 * tool and knows no test runner: copies of the source get probes, and the tests run once.
 *
 * A probe in a test file has a negative number, and notes that this statement of a test is running.
 * One in a patchable file appends "TEST PROBE" to a log, once for each pair. The clues then say
 * which tests failed. For ORACLE_COMMAND each case is run by itself, and is a test. */
#pragma once
#include "repair/search/clues.h"

#define TRACED_BYTES_MAX (16 * MIB) /* of source; files past it are not traced */
#define EDITED_FILE_MAX (SOURCE_MAX - 16 * KIB)

/* A version of the program, and how it fared. */
struct version {
    struct files changes;
    const struct evaluation *evaluation;
};

/* Of one statement. */
struct tally {
    uint32_t failing, passing; /* tests that executed it */
    bool executed;             /* perhaps outside any test */
    bool at_failure;           /* by the very statement of a test that was cited */
};

struct trace {
    uint32_t *first;       /* for each patchable file: its first tally, or 0 if it was not traced */
    struct tally *tallies; /* for each statement of those files */
    uint32_t failing;      /* tests that executed anything */
    bool ran;              /* some probe was heard from */
    bool has_failure;      /* some tally is `at_failure` */
    bool guessed;          /* no failing test was recognised, so the last to run is taken for it */
};

/* NULL if the search cannot edit that file. */
const struct dialect *editable_dialect(const struct file *file);

/* `limit_ms` is for one run of a command. Release `ret` whatever the result. */
must_check int trace_take(const struct run *run, const struct task *task,
                          const struct version *version, const struct clues *clues,
                          int64_t limit_ms, struct trace *ret, struct error *err);
void trace_done(struct trace *trace);

/* The token that names a function, or holds the title of a test. Otherwise NONE. */
int function_label(const struct source *source, int statement);
