#include "unit.h"

#include "api/e2b/multipart.h"
#include "base/text.h"

#define TYPE "multipart/form-data; charset=utf-8; boundary=\"b-1\""
#define HEAD "--b-1\r\nContent-Disposition: form-data; "

/* Hands out `text` in pieces of up to `most` bytes. */
struct feed {
    const char *text;
    size_t len;
    uint32_t most;
    uint64_t seed;
};

static ssize_t feed_read(void *context, const char **ret, maybe_unused struct error *err)
{
    struct feed *feed = context;
    size_t len = 1 + seeded_below(&feed->seed, feed->most);
    len = MIN(len, feed->len);
    *ret = feed->text;
    feed->text += len;
    feed->len -= len;
    return (ssize_t)len;
}

/* Writes each part to `out` as "<name|filename|content>", closing it only if it was whole. */
static int parse(struct feed feed, struct buf *out)
{
    struct error err;
    cleanup(multipart_done) struct multipart form = { 0 };
    ssize_t r = multipart_begin(&form, TYPE, feed_read, &feed, &err);
    while (r >= 0 && (r = multipart_next(&form, &err)) > 0) {
        buf_addf(out, "<%s|%s|", buf_str(&form.name), buf_str(&form.filename));
        for (const char *piece; (r = multipart_read(&form, &piece, &err)) > 0;)
            buf_add(out, piece, (size_t)r);
        buf_add(out, ">", r == 0);
    }
    return (int)r;
}

TEST(forms)
{
    static const struct {
        const char *body, *want;
    } cases[] = {
        { "--b-1--", "" },
        { "junk\r\n" HEAD "name=file\r\n\r\n\r\n--b-1--\r\nmore", "<file||>" },
        { HEAD "filename=\"a; name=x\"; NAME=\"n\"\r\n\r\nhi\r\n--b-1--", "<n|a; name=x|hi>" },
        { HEAD "filename=\"a\\\\b\\c\\\"/é\"\r\nX: y\r\n\r\n\r\n--b-1--", "<|a\\b\\c\"/é|>" },
        { "--b-1 \t\r\n\r\na\r\n--b-12\r\n--b-1-x\r\n--b-1--", "<||a\r\n--b-12\r\n--b-1-x>" },
        { "", NULL },
        { "--b-1 x\r\n\r\n\r\n--b-1--", NULL },
        { HEAD "name=\"open\r\n\r\n\r\n--b-1--", NULL },
        { HEAD "name=file\r\n\r\nno end", NULL },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        for (uint32_t most = 1; most <= 1000; most *= 10) {
            cleanup(buf_done) struct buf got = { .limit = KIB };
            int r = parse((struct feed){ cases[i].body, strlen(cases[i].body), most, 1 }, &got);
            assert_int_equal(r, cases[i].want ? 0 : -EINVAL);
            if (cases[i].want)
                assert_string_equal(buf_str(&got), cases[i].want);
        }
}

TEST(endless_headers)
{
    cleanup(buf_done) struct buf body = { .limit = MIB };
    cleanup(buf_done) struct buf got = { .limit = KIB };
    buf_adds(&body, "--b-1\r\n");
    while (body.len < 2 * MULTIPART_HEAD_MAX)
        buf_adds(&body, "X: y\r\n");
    buf_adds(&body, "\r\n\r\n--b-1--");
    assert_int_equal(parse((struct feed){ body.data, body.len, 999, 1 }, &got), -EINVAL);
}

/* Contents are made of what comes closest to a delimiter without being one. */
static void make_form(uint64_t *seed, struct buf *body, struct buf *want)
{
    static const char *const bits[] = { "\r",       "\n",         "\r\n",     "-",
                                        "\r\n--b-", "\r\n--b-1x", "x--b-1--", "" };
    for (uint32_t parts = seeded_below(seed, 5); parts > 0; parts--) {
        buf_addf(body, HEAD "name=\"file\"; filename=\"d/%u\"\r\n\r\n", parts);
        buf_addf(want, "<file|d/%u|", parts);
        for (uint32_t count = seeded_below(seed, 30); count > 0; count--) {
            const char *bit = bits[seeded_below(seed, ARRAY_LEN(bits))];
            buf_add(body, bit, MAX(strlen(bit), 1));
            buf_add(want, bit, MAX(strlen(bit), 1));
        }
        buf_adds(body, "\r\n");
        buf_adds(want, ">");
    }
    buf_adds(body, "--b-1--");
}

TEST(any_split_gives_the_same_parts_and_any_cut_fails)
{
    uint64_t seed = 7;
    for (int round = 0; round < 3000; round++) {
        cleanup(buf_done) struct buf body = { .limit = MIB };
        cleanup(buf_done) struct buf want = { .limit = MIB };
        cleanup(buf_done) struct buf got = { .limit = MIB };
        make_form(&seed, &body, &want);
        struct feed feed = { body.data, body.len, 1U << seeded_below(&seed, 10) };
        feed.seed = seed;
        assert_int_equal(parse(feed, &got), 0);
        assert_int_equal(got.len, want.len);
        assert_memory_equal(buf_str(&got), buf_str(&want), want.len);

        buf_clear(&got);
        feed.len = seeded_below(&seed, (uint32_t)body.len);
        assert_int_equal(parse(feed, &got), -EINVAL);
        assert_memory_equal(buf_str(&got), buf_str(&want), got.len);

        body.data[seeded_below(&seed, (uint32_t)body.len)] = (char)seeded_below(&seed, 256);
        feed.len = body.len;
        int r = parse(feed, &got);
        assert_true(r == 0 || r == -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forms),
        cmocka_unit_test(endless_headers),
        cmocka_unit_test(any_split_gives_the_same_parts_and_any_cut_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
