/* Why an app is not up, in terms that say what to do about it. */
#include "app/internal.h"
#include "base/text.h"

#define CODE_ERROR "code_error"
#define NEVER_STARTED "never_started"
#define CRASHED "crashed"

#define EXIT_NOT_RUNNABLE 126

const char *app_reason_words(const char *reason)
{
    return streq(reason, CODE_ERROR)      ? "has an error in its code"
           : streq(reason, NEVER_STARTED) ? "never started"
           : streq(reason, CRASHED)       ? "started, and then died"
                                          : "has no capacity to run in";
}

struct verdict {
    const char *reason, *cause;
    const struct process_exit *exit; /* optional */
    json_t *error;                   /* likewise */
};

static json_t *failure(struct verdict verdict, const char *what)
{
    char message[2 * ERROR_MESSAGE_MAX];
    text_format(message, sizeof(message), "%s%s%s", what, verdict.error ? ": " : "",
                json_text(verdict.error, "message"));
    return json_pack("{s:s, s:s, s:o, s:o, s:O?, s:o}", "reason", verdict.reason, "cause",
                     verdict.cause, "message", json_lossy(message, strlen(message)), "exit_code",
                     verdict.exit ? json_integer(verdict.exit->code) : json_null(), "error",
                     verdict.error, "at", json_timestamp(clock_wall_ms()));
}

json_t *failure_to_launch(const struct error *why)
{
    bool no_room = why->code == EAGAIN || why->code == ENOSPC || why->code == EDQUOT;
    return failure((struct verdict){ no_room ? REASON_NO_CAPACITY : NEVER_STARTED, "launch" },
                   why->message);
}

/* A runtime with a limit of its own gives up before the kernel steps in. */
static bool tells_of_memory(const json_t *error)
{
    const char *message = json_text(error, "message");
    return text_after(message, "MemoryError") || strstr(message, "heap out of memory");
}

json_t *failure_by_exit(const struct app_row *row, const struct process_exit *exit, json_t *error)
{
    char what[128];
    if (exit->how == PROCESS_OUT_OF_MEMORY || tells_of_memory(error))
        return failure((struct verdict){ CRASHED, "out_of_memory", exit }, "it ran out of memory");
    if (exit->how == PROCESS_DISK_FULL)
        return failure((struct verdict){ CRASHED, "disk_full", exit }, "it ran out of disk space");
    /* A shell reports its child's signal as a status. */
    const char *signal = sigabbrev_np(exit->signal ? exit->signal : exit->code - 128);
    if (signal) {
        text_format(what, sizeof(what), "it was ended by SIG%s", signal);
        return failure((struct verdict){ CRASHED, "signal", exit }, what);
    }
    if (row->healthy_ms) {
        text_format(what, sizeof(what), "it exited with %d", exit->code);
        return failure((struct verdict){ CRASHED, "exit", exit, error }, what);
    }
    if (!error && (exit->code == EXIT_NOT_FOUND || exit->code == EXIT_NOT_RUNNABLE))
        return failure((struct verdict){ NEVER_STARTED, "exit", exit },
                       "its command was not found, or could not be run");
    text_format(what, sizeof(what), "it exited with %d before it served port %u%s", exit->code,
                row->port, exit->code || error ? "" : "; it must stay in the foreground");
    return failure((struct verdict){ error ? CODE_ERROR : NEVER_STARTED, "exit", exit, error },
                   what);
}

json_t *failure_by_health(const struct app_row *row, int health, json_t *error)
{
    char what[256];
    const char *path = json_text(row->spec, "health");
    if (health == HEALTH_CLOSED)
        text_format(what, sizeof(what), "nothing listens on port %u", row->port);
    else if (health == HEALTH_SILENT)
        text_format(what, sizeof(what), "GET %.128s gets no answer", path);
    else
        text_format(what, sizeof(what), "GET %.128s answers %d", path, health);
    if (row->healthy_ms)
        return failure((struct verdict){ CRASHED, "unhealthy", NULL, error }, what);
    bool code_is_wrong = error || health >= 500;
    return failure(
        (struct verdict){ code_is_wrong ? CODE_ERROR : NEVER_STARTED, "timeout", NULL, error },
        what);
}
