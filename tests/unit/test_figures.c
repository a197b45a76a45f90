#include "unit.h"

#include "metrics/figures.h"

#include <math.h>

#define DURATIONS 200

static int ascending(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* The histogram of only these. */
static struct figures observe(const int64_t *durations, size_t count)
{
    struct figures before, after;
    figures_read(&before);
    for (size_t i = 0; i < count; i++)
        figure_observe(FIGURE_APP_START, durations[i]);
    figures_read(&after);
    for (size_t i = 0; i < FIGURES; i++)
        after.of[i] -= before.of[i];
    return after;
}

TEST(a_quantile_is_within_a_third_of_the_truth)
{
    for (uint64_t round = 1; round <= 200; round++) {
        uint64_t seed = round;
        int64_t durations[DURATIONS], sum = 0;
        for (size_t i = 0; i < DURATIONS; i++)
            sum += durations[i] = 1001 + seeded_below(&seed, 1000U << round % 19);
        struct figures seen = observe(durations, DURATIONS);
        const int64_t *buckets = seen.of + FIGURE_APP_START;
        assert_int_equal(histogram_count(buckets), DURATIONS);
        assert_int_equal(buckets[BUCKETS], sum);
        qsort(durations, DURATIONS, sizeof(*durations), ascending);
        for (size_t percent = 50; percent <= 95; percent += 45) {
            int64_t truth = durations[DURATIONS * percent / 100 - 1];
            assert_in_range((int64_t)histogram_quantile_us(buckets, (double)percent / 100),
                            truth * 3 / 4, truth * 4 / 3);
        }
    }
}

TEST(the_ends_of_the_scale)
{
    struct figures none = { 0 };
    assert_true(isnan(histogram_quantile_us(none.of + FIGURE_APP_START, 0.5)));

    struct figures seen = observe((const int64_t[]){ -5, 1000, INT64_C(1) << 40 }, 3);
    const int64_t *buckets = seen.of + FIGURE_APP_START;
    assert_int_equal(buckets[0], 2);
    assert_int_equal(buckets[BUCKETS - 1], 1);
    assert_int_equal((int64_t)histogram_quantile_us(buckets, 0.95), bucket_bound_us(BUCKETS - 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quantile_is_within_a_third_of_the_truth),
        cmocka_unit_test(the_ends_of_the_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
