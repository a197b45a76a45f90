#include "repair/run.h"

#include "cluster/cluster.h"

#include <stdarg.h>
#include <stdio.h>

#define PROGRESS_MAX 2048

int run_check(const struct run *run, struct error *err)
{
    if (run->cancelled && run->cancelled(run->context))
        return error_set(err, ECANCELED, "the run was stopped");
    if (run->ceiling && clock_ms() >= run->ceiling)
        return error_set(
            err, ECANCELED,
            "the run reached the most time that the server allows (repair.max_time_s)");
    if (clock_ms() >= run->deadline)
        return error_set(err, ETIME, "the run reached its time limit (repair.run_timeout_s)");
    return 0;
}

int run_check_timing(const struct run *run, struct error *err)
{
    return run_check(run, err) ?: cluster_check(err);
}

void run_progress(const struct run *run, const char *format, ...)
{
    char message[PROGRESS_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    if (run->progress)
        run->progress(run->context, message);
}

void run_event(const struct run *run, const char *type, json_t *data)
{
    if (run->event && data)
        run->event(run->context, type, data);
    json_decref(data);
}
