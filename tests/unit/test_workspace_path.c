#include "unit.h"

#include "api/workspace_path.h"
#include "base/text.h"

TEST(rule)
{
    static const struct {
        const char *base, *path, *want;
    } cases[] = {
        { "/", "workspace/a", "/workspace/a" },
        { "/", "//workspace/./a//b/", "/workspace/a/b" },
        { "/", "../../workspace/a/../.../..b", "/workspace/.../..b" },
        { "/", "a.txt", NULL },
        { "/", "workspace2/a", NULL },
        { "/", "workspace/../etc/passwd", NULL },
        { "/workspace", "", "/workspace" },
        { "/workspace", "a/b", "/workspace/a/b" },
        { "/workspace", "../workspace/a", "/workspace/a" },
        { "/workspace", "..", NULL },
        { "/workspace", "/tmp", NULL },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        char got[PATH_MAX];
        struct error err;
        int result = workspace_path(cases[i].base, cases[i].path, got, &err);
        assert_int_equal(result, cases[i].want ? 0 : -EACCES);
        if (cases[i].want)
            assert_string_equal(got, cases[i].want);
    }
}

TEST(length)
{
    char name[PATH_MAX] = "", got[PATH_MAX];
    struct error err;
    size_t fits = PATH_MAX - sizeof("/workspace/");
    memset(name, 'a', fits);
    assert_int_equal(workspace_path("/workspace", name, got, &err), 0);
    assert_int_equal(strlen(got), PATH_MAX - 1);
    name[fits] = 'a';
    assert_int_equal(workspace_path("/workspace", name, got, &err), -ENAMETOOLONG);
}

TEST(whatever_passes_is_plain_and_inside)
{
    static const char *const parts[] = { "/", "/", ".", "..", "a", "workspace" };
    uint64_t seed = 1;
    unsigned passed = 0;
    for (int round = 0; round < 20000; round++) {
        cleanup(buf_done) struct buf path = { .limit = KIB };
        for (uint32_t n = seeded_below(&seed, 12); n > 0; n--)
            buf_adds(&path, parts[seeded_below(&seed, ARRAY_LEN(parts))]);
        char got[PATH_MAX], closed[PATH_MAX];
        struct error err;
        if (workspace_path("/workspace", buf_str(&path), got, &err) < 0)
            continue;
        passed++;
        text_format(closed, sizeof(closed), "%s/", got);
        assert_non_null(text_after(closed, "/workspace/"));
        assert_false(strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../"));
    }
    assert_in_range(passed, 5000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rule),
        cmocka_unit_test(length),
        cmocka_unit_test(whatever_passes_is_plain_and_inside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
