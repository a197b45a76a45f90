#include "unit.h"

#include "base/base64.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/random.h"
#include "base/text.h"

TEST(buffer_failure_sticks)
{
    cleanup(buf_done) struct buf b = { .limit = 5 };
    struct error err;
    buf_addf(&b, "%d", 12345);
    assert_int_equal(buf_check(&b, &err), 0);
    buf_addc(&b, '6');
    buf_drop(&b, 2);
    buf_addc(&b, '7');
    assert_int_equal(buf_check(&b, &err), -EFBIG);
    assert_string_equal(buf_str(&b), "345");
}

TEST(long_context_keeps_the_cause)
{
    struct error err;
    errno = ENOENT;
    assert_int_equal(error_sys(&err, "open %5000s", "x"), -ENOENT);
    assert_true(text_ends_with(err.message, ": No such file or directory"));
}

TEST(base64_round_trips)
{
    uint64_t seed = 1;
    struct error err;
    for (size_t len = 0; len < 200; len++) {
        char data[200];
        for (size_t i = 0; i < len; i++)
            data[i] = (char)seeded_below(&seed, 256);
        cleanup(buf_done) struct buf text = { .limit = BASE64_LEN(len) };
        cleanup(buf_done) struct buf back = { .limit = len };
        base64_encode(&text, data, len);
        assert_int_equal(base64_decode(&back, text.data, text.len, &err), 0);
        assert_int_equal(back.len, len);
        assert_memory_equal(buf_str(&back), data, len);
    }
    cleanup(buf_done) struct buf out = { .limit = 16 };
    base64_encode(&out, "\xfb\xff\xfe!", 4);
    assert_string_equal(out.data, "+//+IQ==");
    assert_int_equal(base64_decode(&out, "a=bc", 4, &err), -EINVAL);
    assert_int_equal(base64_decode(&out, "abc", 3, &err), -EINVAL);
}

TEST(utf8_agrees_with_jansson)
{
    static const char bytes[] = "a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf5";
    uint64_t seed = 2;
    for (int round = 0; round < 50000; round++) {
        char text[5];
        size_t len = seeded_below(&seed, sizeof(text) + 1);
        for (size_t i = 0; i < len; i++)
            text[i] = bytes[seeded_below(&seed, sizeof(bytes) - 1)];
        cleanup(json_done) json_t *strict = json_stringn(text, len);
        cleanup(json_done) json_t *lossy = json_lossy(text, len);
        assert_int_equal(utf8_valid(text, len), strict != NULL);
        assert_true(utf8_valid(json_string_value(lossy), json_string_length(lossy)));
    }
    assert_int_equal(utf8_unfinished("a\xf0\x9f\x98", 4), 3);
    assert_int_equal(utf8_unfinished("a\xc3\xa9", 3), 0);
    assert_int_equal(utf8_unfinished("a\xff", 2), 0);
}

TEST(numbers_are_strict)
{
    uint64_t value = 0;
    assert_true(text_to_u64("18446744073709551615", UINT64_MAX, &value));
    assert_false(text_to_u64("18446744073709551616", UINT64_MAX, &value));
    assert_false(text_to_u64("11", 10, &value));
    assert_false(text_to_u64("-1", 10, &value));
    assert_false(text_to_u64("", 10, &value));
}

TEST(ids_are_well_formed)
{
    char id[ID_SIZE];
    random_id(id);
    assert_true(id_valid(id));
    assert_false(id_valid(id + 1));
    id[3] = '/';
    assert_false(id_valid(id));
}

TEST(removal_goes_to_any_depth_and_follows_no_link)
{
    struct error err;
    char top[] = "/tmp/bothy-unit-XXXXXX";
    assert_non_null(mkdtemp(top));
    cleanup(fd_done) int top_fd = open(top, O_DIRECTORY);
    assert_int_equal(dir_make(top_fd, "keep/inner", 0700, &err), 0);
    assert_int_equal(file_replace(top_fd, "keep/inner/file", "hello", 5, 0600, &err), 0);

    cleanup(fd_done) int fd = dup(top_fd);
    for (int depth = 0; depth < 3000; depth++) {
        assert_int_equal(mkdirat(fd, "deep", 0700), 0);
        cleanup(fd_done) int parent = take_fd(&fd);
        fd = openat(parent, "deep", O_DIRECTORY);
        if (depth % 100 == 0)
            assert_int_equal(symlinkat(top, fd, "link"), 0);
    }
    assert_int_equal(fchmod(fd, 0), 0);
    assert_int_equal(tree_remove(top_fd, "deep", &err), 0);
    assert_int_equal(faccessat(top_fd, "deep", F_OK, 0), -1);

    cleanup(buf_done) struct buf fits = { .limit = 5 };
    cleanup(buf_done) struct buf tight = { .limit = 4 };
    assert_int_equal(file_read(top_fd, "keep/inner/file", &fits, &err), 0);
    assert_int_equal(file_read(top_fd, "keep/inner/file", &tight, &err), -EFBIG);
    assert_int_equal(tree_remove(AT_FDCWD, top, &err), 0);
}

TEST(a_glob_pays_for_all_that_it_reads)
{
    static const char *const costly[] = {
        "*****************x",
        "[bcdefghijklmnopq]",
        "[[:bcdefghijklmn:]]",
        "*x",
    };
    for (size_t i = 0; i < ARRAY_LEN(costly); i++) {
        int64_t steps = 10;
        glob_matches_within(costly[i], i == 3 ? "aaaaaaaaaaaa" : "a", &steps);
        assert_true(steps < 0);
    }
    assert_true(glob_matches_within("[[:alpha:]]*", "a", &(int64_t){ 20 }));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffer_failure_sticks),
        cmocka_unit_test(long_context_keeps_the_cause),
        cmocka_unit_test(base64_round_trips),
        cmocka_unit_test(utf8_agrees_with_jansson),
        cmocka_unit_test(numbers_are_strict),
        cmocka_unit_test(ids_are_well_formed),
        cmocka_unit_test(removal_goes_to_any_depth_and_follows_no_link),
        cmocka_unit_test(a_glob_pays_for_all_that_it_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
