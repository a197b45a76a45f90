/* What one call did, and whether that is what its check expects. */
#pragma once
#include "repair/task/task.h"

enum outcome_kind {
    OUTCOME_LOST, /* no result came */
    OUTCOME_RETURNED,
    OUTCOME_THREW,
    OUTCOME_UNREADABLE, /* it returned something that is not data, or too much */
    OUTCOME_NOT_LOADED, /* a syntax error, a throw while loading, or no such function */
    OUTCOME_CRASHED,    /* an exit, a signal, or no memory or stack left */
    OUTCOME_TIMED_OUT,
    /* Only a test has these, and no runner of calls can claim them. */
    OUTCOME_PASSED,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED,
};

struct outcome {
    enum outcome_kind kind;
    json_t *value; /* if it returned */
    char *detail;  /* otherwise, in UTF-8; may be NULL */
    bool settled;  /* in an evaluation: the case has had all the time that it is due */
};

/* How a program ended: unknown if it did not exit by itself. */
struct exit_code {
    bool known;
    int code;
};

/* Keeps the first that is not 0. */
static inline void exit_code_note(struct exit_code *exit, int code)
{
    if (!exit->code)
        *exit = (struct exit_code){ true, code };
}

/* Reads a result as the runners encode it, "KIND TEXT": "returned" and value text, or "threw",
 * "unreadable", "not_loaded", "crashed" or "timed_out" and one line of detail. It cannot fail:
 * whatever makes no sense is an outcome that passes no check. Release with outcome_done(). */
struct outcome outcome_parse(const char *text, size_t len);
struct outcome outcome_of(enum outcome_kind kind, const char *detail);
void outcome_done(struct outcome *outcome);

const char *outcome_name(enum outcome_kind kind);

bool check_passes(const struct check *check, const struct outcome *outcome, double tolerance);

/* For people and models, to follow "expected" and "got". */
void check_describe(struct buf *out, const struct check *check);
void outcome_describe(struct buf *out, const struct outcome *outcome);
