#include "unit.h"

#include "base/text.h"
#include "repair/model/reply.h"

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

TEST(refuses_too_many_values_before_it_parses_them)
{
    cleanup(buf_done) struct buf reply = { .limit = 4 * MIB };
    buf_adds(&reply, "A \" opens nothing. {\"files\": {\"a.py\": \"new\"}, \"x\": [0");
    for (int i = 0; i < JSON_VALUES_MAX; i++)
        buf_adds(&reply, ",0");
    buf_adds(&reply, "]}");
    assert_reply("old\n", reply.data, -EBADMSG, "JSON values");
}

TEST(keeps_line_ends_and_the_mark)
{
    assert_reply("\xef\xbb\xbfold\r\n", GOOD, 0, "\xef\xbb\xbfnew\r\n");
}

#define EDIT(search, replace)                                                                      \
    "{\"edits\": [{\"path\": \"a.py\", \"search\": \"" search "\", \"replace\": \"" replace "\"}]" \
    "}"
#define BLOCK(search, replace) "<<<<<<< SEARCH\n" search "=======\n" replace ">>>>>>> REPLACE\n"

TEST(applies_exact_edits)
{
    static const char *const cases[][3] = {
        { "a = 1\n", EDIT("1", "2"), "a = 2\n" },
        { "a\r\nb\r\nc\r\n", EDIT("a\\nb", "b\\na"), "b\r\na\r\nc\r\n" },
        { "", EDIT("", "a"), "a" },
        { "a\nb\n", BLOCK("b\n", ""), "a\n" },
        { "a\nb", BLOCK("b\n", "c\n"), "a\nc" },
        { "a\r\nb", BLOCK("b\n", "c\n"), "a\r\nc" },
        { "max = 1\nx = 1\n", BLOCK("x = 1\n", "x = 2\n"), "max = 1\nx = 2\n" },
        { "a\n", "Fix it.\n**a.py**\n```python\n" BLOCK("a\n", "b\n") BLOCK("b\n", "c\n") "```",
          "c\n" },
        { "a\n", "```\n./a.py\n" BLOCK("a\n", GOOD "\n"), GOOD "\n" },
        { "a\n", "<think>\n" BLOCK("a\n", "b\n") "</think>" BLOCK("a\n", "c\n"), "c\n" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_reply(cases[i][0], cases[i][1], 0, cases[i][2]);
}

TEST(says_why_an_edit_does_not_apply)
{
    static const char *const cases[][2] = {
        { EDIT("b", "c"), "`b` is not in a.py" },
        { EDIT("aa", "c"), "`aa` is more than once in a.py" },
        { EDIT("", "c"), "is empty" },
        { "{\"edits\": [{\"path\": \"a.py\"}]}", "each edit needs" },
        { "File: b.py\n" BLOCK("aaa\n", "b\n"), "b.py is not a patchable" },
        { "<<<<<<< SEARCH\naaa\n=======\nb", "lacks" },
        { "<<<<<<< SEARCH\naaa\n>>>>>>> REPLACE\n=======\n", "lacks" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_reply("aaa\n", cases[i][0], -EBADMSG, cases[i][1]);
}

TEST(any_reply_gives_a_patch_or_a_reason)
{
    static const char *const parts[] = {
        "<<<<<<< SEARCH\n",
        "=======\n",
        ">>>>>>> REPLACE\n",
        "a.py\n",
        "a",
        "b\n",
        "\n",
        "\r\n",
        "```\n",
        ":",
        "=======",
        BLOCK("a\n", "b\n"),
        EDIT("a", "\\n"),
    };
    unsigned seed = 1, patches = 0;
    for (int round = 0; round < 20000; round++) {
        cleanup(buf_done) struct buf old = { .limit = KIB }, reply = { .limit = 4 * KIB };
        for (int n = rand_r(&seed) % 4; n >= 0; n--)
            buf_adds(&old, parts[4 + rand_r(&seed) % 4]);
        for (int n = rand_r(&seed) % 8; n >= 0; n--)
            buf_adds(&reply, parts[(size_t)rand_r(&seed) % ARRAY_LEN(parts)]);
        struct file file = { "a.py", old.data, old.len };
        struct task task = { .patchable = (const struct file *[]){ &file }, .patchable_count = 1 };
        struct attempt attempt = { 0 };
        struct error err;
        int got = reply_parse(&task, reply.data, reply.len, &attempt, &err);
        assert_true(got == -EBADMSG || (got == 0 && attempt.changes.count == 1));
        patches += got == 0;
        files_done(&attempt.changes);
    }
    assert_true(patches > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_object_wherever_it_is),
        cmocka_unit_test(refuses_anything_else_with_a_reason),
        cmocka_unit_test(refuses_too_many_values_before_it_parses_them),
        cmocka_unit_test(keeps_line_ends_and_the_mark),
        cmocka_unit_test(applies_exact_edits),
        cmocka_unit_test(says_why_an_edit_does_not_apply),
        cmocka_unit_test(any_reply_gives_a_patch_or_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
