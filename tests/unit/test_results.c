#include "base/text.h"
#include "repair/suite/results.h"
#include "unit.h"

typedef void reader(struct results *results, const char *text, size_t len);

#define RECORD(mark, kind, id) "[\"" mark "\",\"" kind "\",\"" id "\",\"\"]\n"
#define BEGIN RECORD("m", "begin", "")
#define END RECORD("m", "end", "")

/* In `want` a letter gives each test's status; then "~" is unfinished, and "?" is doubted. */
static const struct {
    reader *read;
    const char *text, *want;
} cases[] = {
    { results_read_tap, "1..3\nok 1 - a\r\nnot ok 2 b\nok # SKIP", "P #1 a,F #2 b,S #3 # SKIP," },
    { results_read_tap, "not ok # todo\nok \\# skip\n1..2\n", "S #1 # todo,P #2 \\# skip," },
    { results_read_tap, "    ok 1 a\n    1..1\nok 1 b\n1..1\n", "P #1 a,P #2 b," },
    { results_read_tap, "1..2\nok\nokay\n", "P #1,~" },
    { results_read_tap, "1..1\nok\nok\n", "P #1,P #2,~" },
    { results_read_tap, "1..1\nok\nBail out!\n", "P #1,~" },
    { results_read_tap, "ok  \texample.test/go\t0.1s\n", "" },
    { results_read_junit,
      "<testsuites><testsuite><testcase classname='c' name='a&amp;'/><testcase name='b'><skipped/>"
      "</testcase><testcase name='b'><failure/><skipped/></testcase></testsuite></testsuites>",
      "P c::a&,S b,F b (2)," },
    { results_read_junit, "<testsuite><testcase name='m'><error/></testcase><test", "B m,~" },
    { results_read_junit, "<coverage><testcase name='a'/></coverage>", "" },
    { results_read_junit, "<!DOCTYPE x [<!ENTITY a 'b'>]><testsuite><testcase/></testsuite>", "" },
    { results_read_records, BEGIN RECORD("m", "started", "a") RECORD("m", "passed", "a") END,
      "P a," },
    { results_read_records, BEGIN RECORD("m", "started", "a"), "R a,~" },
    { results_read_records,
      BEGIN RECORD("m", "started", "a") RECORD("m", "failed", "a") RECORD("m", "passed", "a") END,
      "F a," },
    { results_read_records, BEGIN RECORD("m", "failed", "a") RECORD("m", "passed", "a") END,
      "F a,P a (2)," },
    { results_read_records, BEGIN RECORD("x", "passed", "a") END, "?" },
    { results_read_records, BEGIN RECORD("x", "begin", "") RECORD("x", "end", ""), "~" },
};

static void test_reports_are_read(maybe_unused void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(results_done) struct results results = { 0 };
        cleanup(buf_done) struct buf got = { .limit = KIB };
        cases[i].read(&results, cases[i].text, strlen(cases[i].text));
        for (size_t n = 0; n < results.count; n++)
            buf_addf(&got, "%c %s,", "PSRFB"[results.items[n].status], results.items[n].id);
        buf_addf(&got, "%s%s", results.unfinished ? "~" : "", *results.doubt ? "?" : "");
        assert_string_equal(buf_str(&got), cases[i].want);
    }
}

static void test_damaged_reports_give_sound_results(maybe_unused void **state)
{
    unsigned seed = 1;
    for (size_t i = 0; i < 300 * ARRAY_LEN(cases); i++) {
        char text[KIB];
        text_copy(text, sizeof(text), cases[i % ARRAY_LEN(cases)].text);
        size_t len = strlen(text);
        for (int n = 0; n < 3; n++)
            text[(size_t)rand_r(&seed) % len] = (char)rand_r(&seed);
        cleanup(results_done) struct results results = { 0 };
        cases[i % ARRAY_LEN(cases)].read(&results, text, len);
        assert_int_equal(results.error, 0);
        for (size_t n = 0; n < results.count; n++) {
            const struct test_result *test = &results.items[n];
            assert_true(utf8_valid(test->id, strlen(test->id)));
            assert_ptr_equal(results_find(&results, test->id), test);
        }
    }
}

static void test_the_number_of_tests_is_bounded(maybe_unused void **state)
{
    cleanup(results_done) struct results results = { 0 };
    for (size_t i = 0; i <= TESTS_MAX; i++)
        results_add(&results, "same", TEST_PASSED, "");
    assert_int_equal(results.count, TESTS_MAX);
    assert_int_equal(results.error, EFBIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reports_are_read),
        cmocka_unit_test(test_damaged_reports_give_sound_results),
        cmocka_unit_test(test_the_number_of_tests_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
