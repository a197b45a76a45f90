/* What one run of a test command says of its tests. All that is read here is untrusted. */
#pragma once
#include "repair/compare.h"

#define TESTS_MAX 100000
#define TEST_ID_MAX (2 * KIB)
#define RESULTS_TEXT_MAX (64 * MIB) /* of ids and details, for one run */

/* From the best to the worst. */
enum test_status {
    TEST_PASSED,
    TEST_SKIPPED, /* or expected to fail */
    TEST_STARTED, /* and never ended */
    TEST_FAILED,
    TEST_BROKEN, /* a file or a group of tests that did not load */
};

struct test_result {
    char *id, *detail; /* UTF-8 */
    enum test_status status;
};

/* Start it zeroed. */
struct results {
    enum results_source source; /* set by the reader that recognised its input */
    struct test_result *items;
    size_t count, text_len;
    json_t *index;   /* the place of each id */
    bool unfinished; /* the report breaks off */
    bool stopped;    /* as it was asked to, since tests that went first still fail */
    char doubt[256]; /* why none of it can be believed, or "" */
    int error;       /* 0, EFBIG or ENOMEM; it sticks */
};

/* An id that is there already gets a number, so that no result ever replaces another. */
void results_add(struct results *results, const char *id, enum test_status status,
                 const char *detail);
const struct test_result *results_find(const struct results *results, const char *id);
void results_done(struct results *results);

/* Whether `id` is `group` or a test within it. */
bool test_within(const char *id, const char *group);

/* Records from bothy's reporters (runners/bothy_*.py and suite_*.cjs): a line each, of four strings
 * in JSON, [MARK, KIND, ID, DETAIL]. A reporter makes up its MARK and says "begin" before the
 * project's code runs. Then come "started", "passed", "skipped", "failed", "broken" and "doubt",
 * and last "end" or "stopped". Code that adds records cannot take back a failure, and code that
 * ends the process early leaves the session unfinished. */
void results_read_records(struct results *results, const char *text, size_t len);

/* Any output with TAP in it. Tests are known by their place, since descriptions may hold values. */
void results_read_tap(struct results *results, const char *text, size_t len);

/* Adds one file's. XML of another kind is passed over. */
void results_read_junit(struct results *results, const char *text, size_t len);
