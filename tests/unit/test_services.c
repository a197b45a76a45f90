#include "unit.h"

#include "base/text.h"
#include "gateway/secret.h"
#include "gateway/service.h"
#include "gateway/service_path.h"
#include "gateway/swap.h"

#include <fnmatch.h>
#include <sys/mman.h>

static void random_text(uint64_t *seed, const char *letters, char *ret, size_t size)
{
    size_t len = seeded_below(seed, (uint32_t)size);
    for (size_t i = 0; i < len; i++)
        ret[i] = letters[seeded_below(seed, (uint32_t)strlen(letters))];
    ret[len] = '\0';
}

TEST(paths_have_one_form)
{
    static const struct {
        const char *path, *want;
    } cases[] = {
        { "", "/" },
        { "//a///b/", "/a/b/" },
        { "/a/./b/../c", "/a/c" },
        { "/a/%2e%2E/b", "/b" },
        { "/a/b/..", "/a/" },
        { "/%61%7e%20%40", "/a~%20%40" },
        { "/@a%2fb", "/@a%2fb" },
        { "/\xc3\xa9", "/%C3%A9" },
        { "/100%25", "/100%25" },
        { "/..", NULL },
        { "/a/..%2fb", NULL },
        { "/a%2f.", NULL },
        { "/a%2f%2fb", NULL },
        { "/a/..;/b", NULL },
        { "/a%3b", NULL },
        { "/a\\b", NULL },
        { "/a%5cb", NULL },
        { "/%252e", NULL },
        { "/a%00", NULL },
        { "/a%0a", NULL },
        { "/%c0%ae", NULL },
        { "/..%20", NULL },
        { "/a%3fb", NULL },
        { "/a#b", NULL },
        { "/%2", NULL },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(buf_done) struct buf got = { .limit = SERVICE_PATH_MAX };
        struct error err;
        assert_int_equal(path_normalise(cases[i].path, &got, &err), cases[i].want ? 0 : -EINVAL);
        if (cases[i].want)
            assert_string_equal(got.data, cases[i].want);
    }
}

TEST(a_normal_path_stays_as_it_is)
{
    uint64_t seed = 1, accepted = 0;
    for (int i = 0; i < 50000; i++) {
        char path[14] = "/";
        random_text(&seed, "///..%%22ef5a", path + 1, sizeof(path) - 1);
        cleanup(buf_done) struct buf once = { .limit = 64 }, twice = { .limit = 64 };
        struct error err;
        if (path_normalise(path, &once, &err) < 0)
            continue;
        accepted++;
        assert_null(strstr(once.data, "/../"));
        assert_int_equal(path_normalise(once.data, &twice, &err), 0);
        assert_string_equal(once.data, twice.data);
    }
    assert_true(accepted > 10000);
}

TEST(patterns_agree_with_fnmatch)
{
    uint64_t seed = 2;
    for (int i = 0; i < 50000; i++) {
        char pattern[7], path[8];
        random_text(&seed, "ab/*", pattern, sizeof(pattern));
        random_text(&seed, "ab/", path, sizeof(path));
        if (!strstr(pattern, "**"))
            assert_int_equal(path_matches(pattern, path, true),
                             !fnmatch(pattern, path, FNM_PATHNAME));
    }
    assert_true(path_matches("/a/**/z", "/a/b/c/z", true));
    assert_false(path_matches("/a/**", "/ab", true));
    assert_true(path_matches("/a b", "/a%20b", true));
    assert_true(path_matches("/*", "/a%2fb", false));
    assert_false(path_matches("/*", "/a%2fb", true));
    assert_false(path_matches("/a/b", "/a%2fb", false));
}

TEST(swaps_do_not_depend_on_the_cuts)
{
    static const struct swap swaps[] = {
        { "cb", "LINK" }, { "aab" }, { "aba", "SHORT" }, { "abac" }, { 0 },
    };
    uint64_t seed = 3;
    for (int i = 0; i < 20000; i++) {
        char text[40];
        random_text(&seed, "aabc", text, sizeof(text));
        cleanup(buf_done) struct buf whole = { .limit = KIB }, pending = { .limit = KIB },
                                     pieced = { .limit = KIB };
        swap_text(swaps, text, &whole);
        for (const char *at = text; *at;) {
            size_t len = strnlen(at, seeded_below(&seed, 5));
            buf_add(&pending, at, len);
            at += len;
            swap_stream(swaps, &pending, false, &pieced);
            assert_true(pending.len < strlen("abac"));
        }
        swap_stream(swaps, &pending, true, &pieced);
        assert_string_equal(buf_str(&pieced), buf_str(&whole));
        for (const struct swap *swap = swaps; swap->from; swap++)
            assert_null(strstr(buf_str(&whole), swap->from));
    }
}

#define SERVICE(more) "a: {upstream: 'https://a.test', " more "}"

TEST(bad_settings_are_named_and_secrets_are_not)
{
    static const struct {
        const char *text, *want;
    } cases[] = {
        { "A: {}", "a service's name" },
        { "a: {}", "upstream must" },
        { "a: {upstream: 'ftp://a.test'}", "upstream must" },
        { "a: {upstream: 'https://u:hunter2@a.test'}", "upstream must" },
        { SERVICE("kind: svn"), "kind must be one of http, git" },
        { SERVICE("path: /"), "paths" },
        { SERVICE("paths: [x]"), "a path is like" },
        { SERVICE("methods: [TRACE]"), "never TRACE" },
        { SERVICE("header: 'X: y'"), "header must" },
        { SERVICE("header: Host"), "header must" },
        { SERVICE("format: Bearer"), "must hold {secret}" },
        { SERVICE("secret: \"hunter2\\nX: y\""), "one line" },
        { SERVICE("secret: {env: BOTHY_NO_SUCH}"), "BOTHY_NO_SUCH is not set" },
        { SERVICE("secret: {file: no-such}"), "no-such" },
        { SERVICE("secret: hunter2, env: {A: '{secret}'}"), "cannot hold the secret" },
        { SERVICE("secret: hunter2, env: {A: xhunter2}"), "cannot hold the secret" },
        { SERVICE("tenants: [Acme]"), "tenants" },
        { SERVICE("kind: git"), "repositories must" },
        { SERVICE("kind: git, repositories: {a/b: write}"), "fetch or push" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(yaml_done) struct yaml *tree = NULL;
        struct service *all = NULL;
        struct error err;
        assert_int_equal(yaml_parse("f", cases[i].text, strlen(cases[i].text), &tree, &err), 0);
        assert_int_equal(services_read(tree, &all, &err), -EINVAL);
        if (!strstr(err.message, cases[i].want) || strstr(err.message, "hunter2"))
            fail_msg("%s: %s", cases[i].text, err.message);
    }
}

TEST(a_secret_saved_on_windows_is_the_same_secret)
{
    static const struct {
        const char *bytes;
        size_t len;
    } files[] = { { "\xef\xbb\xbfhush\r\n", 9 }, { "\xff\xfeh\0u\0s\0h\0", 10 } };
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        cleanup(fd_done) int fd = memfd_create("secret", MFD_CLOEXEC);
        assert_int_equal(write(fd, files[i].bytes, files[i].len), files[i].len);
        char text[64];
        text_format(text, sizeof(text), "file: /proc/self/fd/%d", fd);
        cleanup(yaml_done) struct yaml *tree = NULL;
        cleanup(secret_done) char *secret = NULL;
        struct error err;
        assert_int_equal(yaml_parse("f", text, strlen(text), &tree, &err), 0);
        assert_int_equal(secret_read(tree, &secret, &err), 0);
        assert_string_equal(secret, "hush");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_have_one_form),
        cmocka_unit_test(a_normal_path_stays_as_it_is),
        cmocka_unit_test(patterns_agree_with_fnmatch),
        cmocka_unit_test(swaps_do_not_depend_on_the_cuts),
        cmocka_unit_test(bad_settings_are_named_and_secrets_are_not),
        cmocka_unit_test(a_secret_saved_on_windows_is_the_same_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
