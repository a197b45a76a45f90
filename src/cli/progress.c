#include "cli/progress.h"

#include "base/clock.h"

#include <stdio.h>

#define FIRST_MS 1000
#define TERMINAL_PERIOD_MS 200 /* one line, rewritten */
#define LOG_PERIOD_MS 5000

struct progress progress_begin(const char *verb, uint64_t total)
{
    return (struct progress){ verb, .total = total, .due_ms = clock_ms() + FIRST_MS };
}

static void show(struct progress *progress, bool last)
{
    bool terminal = isatty(STDERR_FILENO);
    fprintf(stderr, "bothy: %s: %.1f", progress->verb, (double)progress->done / 1e6);
    if (progress->total > 0)
        fprintf(stderr, " of %.1f", (double)progress->total / 1e6);
    fputs(terminal && !last ? " MB\r" : " MB\n", stderr);
    progress->due_ms = clock_ms() + (terminal ? TERMINAL_PERIOD_MS : LOG_PERIOD_MS);
    progress->shown = !last;
}

void progress_add(struct progress *progress, size_t bytes)
{
    progress->done += bytes;
    if (clock_ms() >= progress->due_ms)
        show(progress, false);
}

void progress_done(struct progress *progress)
{
    if (progress->shown)
        show(progress, true);
}
