#include "metrics/figures.h"

#include <math.h>
#include <stdatomic.h>

static _Atomic int64_t sums[FIGURES];

void figure_add(enum figure figure, int64_t amount)
{
    atomic_fetch_add_explicit(&sums[figure], amount, memory_order_relaxed);
}

int64_t bucket_bound_us(size_t bucket)
{
    static const int64_t first[] = { 1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000 };
    int64_t bound = first[bucket % ARRAY_LEN(first)];
    for (size_t power = bucket / ARRAY_LEN(first); power > 0; power--)
        bound *= 10;
    return bound;
}

void figure_observe(enum figure histogram, int64_t duration_us)
{
    size_t bucket = 0;
    while (bucket < BUCKETS - 1 && duration_us > bucket_bound_us(bucket))
        bucket++;
    figure_add(histogram + bucket, 1);
    figure_add(histogram + BUCKETS, MAX(duration_us, 0));
}

void figures_read(struct figures *ret)
{
    for (size_t i = 0; i < FIGURES; i++)
        ret->of[i] = atomic_load_explicit(&sums[i], memory_order_relaxed);
}

int64_t histogram_count(const int64_t *buckets)
{
    int64_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++)
        count += buckets[i];
    return count;
}

/* Takes a bucket's durations to be spread evenly over it, as Prometheus does. */
double histogram_quantile_us(const int64_t *buckets, double share)
{
    double rank = share * (double)histogram_count(buckets), low = 0;
    if (rank <= 0)
        return NAN;
    for (size_t i = 0; i < BUCKETS - 1; i++) {
        double high = (double)bucket_bound_us(i), count = (double)buckets[i];
        if (rank <= count)
            return low + (high - low) * rank / count;
        rank -= count;
        low = high;
    }
    return low;
}
