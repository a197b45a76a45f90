/* What the server counts. Every figure is a sum that only grows, so any span of time is a
 * difference and any two spans add up. Counting is one atomic addition, from any thread. */
#pragma once
#include "base/base.h"

#define BUCKETS 61 /* of a histogram: ten to each power of ten from 1 ms, and one for the rest */

/* Stored: never renumber. */
enum figure {
    /* What sandboxes use. These are kept for each tenant too. */
    FIGURE_AWAKE_MS,
    FIGURE_CPU_US,
    FIGURE_MEMORY_MIB_MS,
    FIGURE_PREVIEW_MS,
    USE_FIGURES,

    /* The first three again, of sandboxes that have a preview. */
    FIGURE_PREVIEWED = 8,

    FIGURE_WATCHED_MS = 16, /* for which a server was there to count */
    FIGURE_SANDBOX_START_FAILURES,
    FIGURE_SANDBOX_CRASHES,
    FIGURE_APP_CRASHES,
    FIGURE_APP_RESTARTS,
    FIGURE_PREVIEW_OK,
    FIGURE_PREVIEW_APP_ERROR,
    FIGURE_PREVIEW_UNREACHABLE,

    FIGURE_RESPONSES = 48, /* plus the first digit of the status, or 0 for none */

    /* Histograms: a count in each bucket, and then the sum in microseconds. */
    FIGURE_SANDBOX_START = 64,
    FIGURE_APP_START = 128,
    FIGURES = 192,
};

struct figures {
    int64_t of[FIGURES];
};

void figure_add(enum figure figure, int64_t amount);
void figure_observe(enum figure histogram, int64_t duration_us);

/* Since the process began. */
void figures_read(struct figures *ret);

/* The longest duration that a bucket holds. The last has no such bound. */
int64_t bucket_bound_us(size_t bucket);

/* `buckets` is where a histogram begins. The second gives NAN for an empty one. */
int64_t histogram_count(const int64_t *buckets);
double histogram_quantile_us(const int64_t *buckets, double share);
