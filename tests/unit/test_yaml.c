#include "unit.h"

#include "base/text.h"
#include "base/yaml.h"

static void assert_refused(const char *text, const char *message)
{
    cleanup(yaml_done) struct yaml *root = NULL;
    struct error err = { 0 };
    uint32_t number;
    if (yaml_parse("f", text, strlen(text), &root, &err) == 0 &&
        yaml_check_keys(root, (const char *[]){ "count", "other", NULL }, &err) == 0 &&
        yaml_u32(yaml_get(root, "count"), 1, 9, &number, &err) == 0)
        fail_msg("accepted %s", text);
    if (!strstr(err.message, message))
        fail_msg("%s: %s", text, err.message);
}

TEST(errors_name_the_line_and_the_cause)
{
    assert_refused("count: 1\ncount: 2\n", "f:2: \"count\" is given twice; first on line 1");
    assert_refused("other:\n\ta: 1\n", "f:2: this line is indented with a tab");
    assert_refused("\ncuont: 1\n", "f:2: unknown key \"cuont\"; did you mean \"count\"?");
    assert_refused("zzzzzzzzz: 1\n", "the keys are count, other");
    assert_refused("count: 10\n", "f:1: count must be a whole number from 1 to 9, not \"10\"");
    assert_refused("count: 1\n---\ncount: 2\n", "f:2: a second document");
    assert_refused("count: 1\nother: caf\xe9\n", "f:2: not UTF-8");
    assert_refused("other: &a [*a]\n", "names no anchor");
    assert_refused("```yaml\ncount: 1\n```\n", "f:1: this line is a Markdown");
    assert_refused("count:\u00a01\nx: 1\n", "f:1: this line has a no-break");
    assert_refused("other: 1\ncount:\u00a01\nx: 1\n", "f:2: this line has a no-break");
    assert_refused("- 1\n", "must be a map");
    assert_refused("[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested more than");
}

TEST(aliases_cannot_multiply_without_limit)
{
    cleanup(buf_done) struct buf text = { .limit = KIB };
    buf_adds(&text, "a: &a [1, 2]\n");
    for (int c = 'a'; c < 'p'; c++)
        buf_addf(&text, "%c: &%c [*%c, *%c, *%c, *%c]\n", c + 1, c + 1, c, c, c, c);
    assert_refused(text.data, "counting aliases");
}

TEST(reads_files_as_people_save_them)
{
#define BYTES(text)                                                                                \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }
    static const struct {
        const char *data;
        size_t len;
    } files[] = {
        BYTES("k: \xf0\x9f\x98\x80"),
        BYTES("\xef\xbb\xbfk: \xf0\x9f\x98\x80\r\n"),
        BYTES("j: &x \xf0\x9f\x98\x80\rk: *x\r"),
        BYTES("\xff\xfek\0:\0 \0\x3d\xd8\x00\xde"),
        BYTES("\0k\0:\0 \xd8\x3d\xde\x00"),
    };
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        cleanup(yaml_done) struct yaml *root = NULL;
        struct error err;
        const char *text = "";
        assert_int_equal(yaml_parse("f", files[i].data, files[i].len, &root, &err), 0);
        assert_int_equal(yaml_text(yaml_get(root, "k"), &text, &err), 0);
        assert_string_equal(text, "\xf0\x9f\x98\x80");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_name_the_line_and_the_cause),
        cmocka_unit_test(aliases_cannot_multiply_without_limit),
        cmocka_unit_test(reads_files_as_people_save_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
