#include "unit.h"

#include "base/text.h"
#include "s3/place.h"
#include "sandbox/depot/pack.h"
#include "sandbox/depot/plan.h"

#define BUFFER cleanup(buf_done) struct buf

static struct error err;

static void set_variables(const char *const *settings)
{
    /* Not clearenv(): cmocka reads the form of its report from there. */
    static const char *const optional[] = { "AWS_CA_BUNDLE",    "AWS_DEFAULT_REGION",
                                            "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",
                                            "AWS_REGION",       "AWS_SESSION_TOKEN" };
    for (size_t i = 0; i < ARRAY_LEN(optional); i++)
        unsetenv(optional[i]);
    setenv("AWS_ACCESS_KEY_ID", "id", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "hush", 1);
    for (; *settings; settings += 2)
        setenv(settings[0], settings[1], 1);
}

TEST(places)
{
    static const struct {
        const char *url, *variables[5], *want;
    } cases[] = {
        { "s3://box", { 0 }, "https://box.s3.us-east-1.amazonaws.com/ us-east-1" },
        { "s3://box/",
          { "AWS_DEFAULT_REGION", "eu-west-2", "AWS_REGION", "" },
          "https://box.s3.eu-west-2.amazonaws.com/ eu-west-2" },
        { "s3://a.b/c/d e//",
          { "AWS_DEFAULT_REGION", "eu-west-2", "AWS_REGION", "cn-north-1" },
          "https://s3.cn-north-1.amazonaws.com.cn/a.b/c/d e/ cn-north-1" },
        { "s3://box/p",
          { "AWS_ENDPOINT_URL", "http://[::1]:9000/" },
          "http://[::1]:9000/box/p/ us-east-1" },
        { "s3://box",
          { "AWS_ENDPOINT_URL", "http://a", "AWS_ENDPOINT_URL_S3", "HTTPS://b/s3/" },
          "https://b/s3/box/ us-east-1" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(s3_place_done) struct s3_place place = { 0 };
        char got[256];
        set_variables(cases[i].variables);
        assert_int_equal(s3_place_read(cases[i].url, &place, &err), 0);
        text_format(got, sizeof(got), "%s://%s%s/%s %s", place.tls ? "https" : "http", place.host,
                    place.path, place.prefix, place.region);
        assert_string_equal(got, cases[i].want);
    }
}

TEST(mistakes_are_named_and_secrets_are_not)
{
    static const struct {
        const char *url, *variables[3], *want;
    } cases[] = {
        { "s3://", { 0 }, "s3://BUCKET" },
        { "s3://host:9000/box", { 0 }, "AWS_ENDPOINT_URL" },
        { "s3://id:hush@box", { 0 }, "keys belong in" },
        { "s3://box/a//b", { 0 }, "prefix" },
        { "s3://box/a/..", { 0 }, "prefix" },
        { "s3://box/a?region=b", { 0 }, "prefix" },
        { "s3://box", { "AWS_ACCESS_KEY_ID", "" }, "set AWS_ACCESS_KEY_ID" },
        { "s3://box", { "AWS_SECRET_ACCESS_KEY", "" }, "set AWS_SECRET_ACCESS_KEY" },
        { "s3://box", { "AWS_SESSION_TOKEN", "hush\r\n" }, "AWS_SESSION_TOKEN has" },
        { "s3://box", { "AWS_REGION", "a.example/" }, "AWS_REGION must" },
        { "s3://box", { "AWS_ENDPOINT_URL", "localhost:9000" }, "AWS_ENDPOINT_URL must" },
        { "s3://box", { "AWS_ENDPOINT_URL", "http://a:99999" }, "AWS_ENDPOINT_URL must" },
        { "s3://box", { "AWS_ENDPOINT_URL_S3", "http://id:hush@a" }, "AWS_ENDPOINT_URL_S3 must" },
        { "s3://box", { "AWS_CA_BUNDLE", "/dev/null" }, "no certificate" },
        { "s3://box", { "AWS_CA_BUNDLE", "/dev/null/x" }, "AWS_CA_BUNDLE: open" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct s3_place place;
        set_variables(cases[i].variables);
        if (s3_place_read(cases[i].url, &place, &err) == 0 || !strstr(err.message, cases[i].want) ||
            strstr(err.message, "hush"))
            fail_msg("case %zu: %s", i, err.message);
    }
}

static int read_with_text(const char *variable, size_t len)
{
    BUFFER text = { .limit = MIB };
    buf_adds(&text, variable ? "" : "s3://box/");
    while (len-- > 0)
        buf_adds(&text, "x");
    set_variables((const char *[]){ variable, text.data, NULL });
    cleanup(s3_place_done) struct s3_place place = { 0 };
    return s3_place_read(variable ? "s3://box" : text.data, &place, &err);
}

TEST(each_text_of_a_place_has_its_length)
{
    static const struct {
        const char *variable; /* NULL for the prefix */
        size_t len;
    } cases[] = {
        { NULL, 512 },
        { "AWS_ACCESS_KEY_ID", 255 },
        { "AWS_SECRET_ACCESS_KEY", 255 },
        { "AWS_SESSION_TOKEN", 8 * KIB },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        if (read_with_text(cases[i].variable, cases[i].len) < 0)
            fail_msg("case %zu: %s", i, err.message);
        assert_true(read_with_text(cases[i].variable, cases[i].len + 1) < 0);
    }
}

/* Returns the length of its index. */
static size_t make_pack(uint64_t *seed, uint32_t count, uint32_t len_max, struct buf *ret)
{
    static char data[400 * KIB];
    cleanup(pack_writer_done) struct pack_writer writer = PACK_WRITER_EMPTY;
    for (uint32_t i = 0; i < count; i++) {
        size_t len = 1 + seeded_below(seed, len_max);
        for (size_t at = 0; at < len; at++)
            data[at] = (char)seeded_below(seed, 16);
        struct hash hash = hash_of(OBJECT_DATA + i % 3, data, len);
        pack_add(&writer, &hash, data, len);
    }
    int index_len = pack_write(&writer, ret, &err);
    assert_true(index_len > 0);
    return (size_t)index_len;
}

/* Returns how many objects it has, if all are what they are called. */
static int read_pack(const struct buf *pack, size_t index_len)
{
    cleanup(pack_index_done) struct pack_index index = { .bytes.limit = PACK_INDEX_MAX };
    BUFFER objects = { .limit = OBJECT_MAX };
    buf_add(&index.bytes, pack->data, index_len);
    if (pack_index_parse(&index, pack->len, &err) < 0)
        return error_code(&err);
    const char *stored = pack->data + index_len;
    const struct pack_entry *entry = index.entries;
    for (uint32_t i = 0; i < index.block_count; stored += index.blocks[i++].stored) {
        if (pack_block_read(&index.blocks[i], entry, stored, &objects, &err) < 0)
            return error_code(&err);
        for (size_t at = 0; at < objects.len; at += entry++->len) {
            struct hash actual = hash_of(entry->hash.bytes[0], objects.data + at, entry->len);
            if (!hash_equal(&actual, &entry->hash))
                return -EUCLEAN;
        }
    }
    return (int)(entry - index.entries);
}

TEST(packs_give_back_what_went_in)
{
    static const uint32_t shapes[][2] = { { 1, 1 }, { 3000, 300 }, { 12, 400 * KIB } };
    uint64_t seed = 1;
    for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
        BUFFER pack = { 0 };
        size_t index_len = make_pack(&seed, shapes[i][0], shapes[i][1], &pack);
        assert_int_equal(read_pack(&pack, index_len), shapes[i][0]);
    }
}

/* zstd's frames have a few bits that mean nothing; an index has none. */
TEST(no_altered_bit_is_believed)
{
    uint64_t seed = 2;
    BUFFER pack = { 0 };
    size_t index_len = make_pack(&seed, 5, 60, &pack);
    for (size_t bit = 0; bit < 8 * pack.len; bit++) {
        uint8_t *byte = (uint8_t *)pack.data + bit / 8;
        *byte ^= 1U << bit % 8;
        int r = read_pack(&pack, index_len);
        assert_true(r == -EUCLEAN || r == -ENOTSUP || (r == 5 && bit / 8 >= index_len));
        *byte ^= 1U << bit % 8;
    }
    for (size_t len = 0; len < index_len; len++)
        assert_int_equal(read_pack(&pack, len), -EUCLEAN);
    pack.data[strlen("bothy pack ")] = '2';
    assert_int_equal(read_pack(&pack, index_len), -ENOTSUP);
}

TEST(runs)
{
    uint64_t seed = 3;
    bool chosen[40], got[40];
    for (int round = 0; round < 2000; round++) {
        uint32_t count = 1 + seeded_below(&seed, 40), odds = seeded_below(&seed, 11);
        for (uint32_t i = 0; i < count; i++)
            chosen[i] = seeded_below(&seed, 10) < odds;
        BUFFER text = { 0 };
        runs_write(chosen, count, &text);
        assert_int_equal(runs_read(buf_str(&text), count, got, &err), 0);
        assert_memory_equal(got, chosen, count);
    }
    static const char *const wrong[] = {
        "3", "5", "2,3", "4,x", "-1,5", ",4", "99999999999999999999"
    };
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        assert_int_equal(runs_read(wrong[i], 4, got, &err), -EUCLEAN);
}

/* Thousands of saves, each of which adds something and lets something go. */
static void live_long(uint64_t seed, uint32_t added_max, bool deletes)
{
    static struct pack_use packs[4096];
    size_t count = 0;
    uint64_t added = 0, uploaded = 0;
    for (int save = 0; save < 3000; save++) {
        uint64_t fresh = 100 + seeded_below(&seed, added_max), live = 0, held = 0;
        added += fresh;
        if (deletes && count > 0) {
            struct pack_use *victim = &packs[seeded_below(&seed, (uint32_t)count)];
            uint64_t deleted = seeded_below(&seed, added_max);
            victim->needed -= MIN(victim->needed, deleted);
        }
        assert_int_equal(depot_plan(packs, count, &err), 0);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            if (packs[i].kept)
                packs[kept++] = packs[i];
            else
                fresh += packs[i].needed;
        }
        uploaded += fresh;
        for (count = kept; fresh > 0; fresh -= packs[count++].weight)
            packs[count] = (struct pack_use){ MIN(fresh, PACK_FULL), MIN(fresh, PACK_FULL) };
        for (size_t i = 0; i < count; i++) {
            live += packs[i].needed;
            held += packs[i].weight;
        }
        assert_true(held <= 2 * live);
        assert_in_range(count, 1, 20 + live / (PACK_FULL / 4));
    }
    assert_in_range(uploaded, added, 8 * added);
}

TEST(a_long_life_leaves_few_packs_little_waste_and_few_uploads)
{
    for (uint32_t added_max = 100; added_max <= 1000000; added_max *= 10) {
        live_long(added_max, added_max, false);
        live_long(added_max, added_max, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places),
        cmocka_unit_test(mistakes_are_named_and_secrets_are_not),
        cmocka_unit_test(each_text_of_a_place_has_its_length),
        cmocka_unit_test(packs_give_back_what_went_in),
        cmocka_unit_test(no_altered_bit_is_believed),
        cmocka_unit_test(runs),
        cmocka_unit_test(a_long_life_leaves_few_packs_little_waste_and_few_uploads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
