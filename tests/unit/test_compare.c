#include "unit.h"

#include "base/text.h"
#include "repair/compare.h"
#include "repair/value.h"

static json_t *parse(const char *text)
{
    json_t *value = NULL;
    struct error err;
    if (value_parse(text, strlen(text), &value, NULL, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return value;
}

TEST(values_compare_as_data)
{
    static const struct {
        const char *a, *b;
        double tolerance;
        bool equal;
    } cases[] = {
        { "1", "1.0", 0, true },
        { "0", "-0.0", 0, true },
        { "1", "true", 1, false },
        { "0", "false", 0, false },
        { "1", "\"1\"", 0, false },
        { "null", "undefined", 0, false },
        { "NaN", "NaN", 0, true },
        { "NaN", "0", 1e300, false },
        { "NaN", "\"NaN\"", 0, false },
        { "NaN", "\"\\u0000NaN\"", 0, false },
        { "Infinity", "-Infinity", 0, false },
        { "0.3", "0.30000000000000004", 0, false },
        { "[{\"a\": 0.3}]", "[{\"a\": 0.30005}]", 0.0001, true },
        { "0.3", "0.3002", 0.0001, false },
        { "9007199254740993", "9007199254740992.0", 0, false },
        { "9223372036854775807", "9223372036854775808", 0, false },
        { "1000000000000000000000", "1e21", 0, true },
        { "1000000000000000000001", "1e21", 0, false },
        { "123456789012345678901234567890", "123456789012345678901234567890", 0, true },
        { "123456789012345678901234567890", "123456789012345678901234567891", 0.1, false },
        { "{\"a\": 1, \"b\": 2}", "{\"b\": 2, \"a\": 1}", 0, true },
        { "{\"a\": 1}", "{\"a\": 1, \"b\": null}", 0, false },
        { "[1, 2]", "[2, 1]", 0, false },
        { "[1]", "[1, 1]", 0, false },
        { "[]", "{}", 0, false },
        { "\"a\\u0000b\"", "\"a\\u0000c\"", 0, false },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(json_done) json_t *a = parse(cases[i].a), *b = parse(cases[i].b);
        if (value_equal(a, b, cases[i].tolerance) != cases[i].equal ||
            value_equal(b, a, cases[i].tolerance) != cases[i].equal)
            fail_msg("%s against %s", cases[i].a, cases[i].b);
    }
}

TEST(values_are_written_as_they_were_read)
{
    const char *text =
        "[0.1, 1.0, 1e+21, -9223372036854775808, -9223372036854775809, NaN, "
        "undefined, \"\\u0000\", \"\\u0000NaN\", \"\\\" NaN\", {\"é\": [], \"\": null}]";
    cleanup(json_done) json_t *value = parse(text);
    cleanup(buf_done) struct buf out = { .limit = KIB };
    value_write(&out, value);
    assert_string_equal(buf_str(&out), text);
}

TEST(only_a_throw_meets_throws_and_only_a_value_meets_expect)
{
    static const char *const results[] = {
        "threw Error",  "returned null", "",           "returned",
        "returned nul", "threwn",        "not_loaded", "crashed",
        "timed_out",    "unreadable",    "lost",       "returned null 1",
    };
    struct check throws = { .args = "[]" }, null = { .args = "[]", .expect = json_null() };
    for (size_t i = 0; i < ARRAY_LEN(results); i++) {
        cleanup(outcome_done) struct outcome outcome =
            outcome_parse(results[i], strlen(results[i]));
        assert_int_equal(check_passes(&throws, &outcome, 0), i == 0);
        assert_int_equal(check_passes(&null, &outcome, 0), i == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_compare_as_data),
        cmocka_unit_test(values_are_written_as_they_were_read),
        cmocka_unit_test(only_a_throw_meets_throws_and_only_a_value_meets_expect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
