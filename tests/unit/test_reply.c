#include "unit.h"

#include "base/text.h"
#include "repair/reply.h"

#define GOOD "{\"files\": {\"a.py\": \"new\\n\"}}"

/* The new a.py, or the reason for refusing. */
static void assert_reply(const char *old, const char *reply, int want, const char *text)
{
    struct file file = { "a.py", (char *)old, strlen(old) };
    struct task task = { .patchable = (const struct file *[]){ &file }, .patchable_count = 1 };
    struct attempt attempt = { 0 };
    struct error err = { 0 };
    int got = reply_parse(&task, reply, strlen(reply), &attempt, &err);
    if (got != want || (got < 0 && !strstr(err.message, text)))
        fail_msg("%s: %d, %s", reply, got, err.message);
    if (got == 0)
        assert_string_equal(attempt.changes.items[0].data, text);
    files_done(&attempt.changes);
}

TEST(finds_the_object_wherever_it_is)
{
    static const char *const replies[] = {
        GOOD,
        "Here:\n```json\n" GOOD "\n```\nDone {ok}.",
        "It gave {\"total\": 1} and {\"broken, so: " GOOD,
        "First {\"files\": {\"a.py\": \"draft\"}}, but better " GOOD,
        "{\"files\": [{\"path\": \"./a.py\", \"content\": \"new\\n\"}]}",
    };
    for (size_t i = 0; i < ARRAY_LEN(replies); i++)
        assert_reply("old\n", replies[i], 0, "new\n");
}

TEST(refuses_anything_else_with_a_reason)
{
    static const char *const cases[][2] = {
        { "", "no JSON object" },
        { "```python\nnew\n```", "no JSON object" },
        { "<think>" GOOD "</think> I give up.", "no JSON object" },
        { "{\"files\": {\"a.py\": \"cut", "not valid JSON" },
        { "{\"files\": {\"a.py\": \"\\u0000\"}}", "not valid JSON" },
        { "{\"files\": {}}", "no file" },
        { "{\"files\": {\"a.py\": null}}", "as a string" },
        { "{\"files\": [1]}", "as a string" },
        { "{\"files\": {\"a.py\": \"\", \"b.py\": \"\"}}", "b.py is not a patchable" },
        { "{\"files\": {\"../a.py\": \"\"}}", "not a patchable" },
        { "{\"files\": {\"/a.py\": \"\"}}", "not a patchable" },
        { "{\"files\": {\"a.py\": \"\", \"./a.py\": \"\"}}", "twice" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_reply("old\n", cases[i][0], -EBADMSG, cases[i][1]);
}

TEST(keeps_line_ends_and_the_mark)
{
    assert_reply("\xef\xbb\xbfold\r\n", GOOD, 0, "\xef\xbb\xbfnew\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_object_wherever_it_is),
        cmocka_unit_test(refuses_anything_else_with_a_reason),
        cmocka_unit_test(keeps_line_ends_and_the_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
