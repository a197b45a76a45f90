#include "catalog/audit.h"
#include "database.h"

#define SANDBOXES 2500
#define ENTRIES 10000 /* more than two of the stretches in which the log is searched */

/* Entry N has serial N and time N, and every seventh is the tenant "rare"'s. */
static void add_entries(struct db *into, int first, int last)
{
    for (int n = first; n <= last; n++) {
        const struct audit_entry entry = {
            0, n, n % 7 ? "usual" : "rare", "", "", "", "", .result = "", .detail = "",
        };
        assert_int_equal(audit_add(into, &entry, &err), 1);
    }
}

/* The same, with only the last few numbered by audit_add(). */
static void add_entries_at_once(void)
{
    assert_true(db_run(db,
                       "WITH RECURSIVE each (n) AS (SELECT 1 UNION ALL"
                       "  SELECT n + 1 FROM each WHERE n < $1)"
                       " INSERT INTO audit (time_ms, tenant, number, key_id, operation, sandbox,"
                       "  runtime, duration_us, status, result, exit_code, detail)"
                       " SELECT n, CASE WHEN n % 7 = 0 THEN 'rare' ELSE 'usual' END,"
                       "  CASE WHEN n % 7 = 0 THEN n / 7 ELSE n - n / 7 END,"
                       "  '', '', '', '', 0, 0, '', 0, '' FROM each",
                       VALUES(INT(ENTRIES - 100)), &err) > 0);
    add_entries(db, ENTRIES - 99, ENTRIES);
}

static int add_entries_and_fail(struct db *into, maybe_unused void *context, struct error *failure)
{
    add_entries(into, 1, 100);
    return error_set(failure, ECANCELED, "on purpose");
}

struct expectation {
    int64_t next, step, seen;
};

static int expect_next(const struct audit_entry *entry, void *context,
                       maybe_unused struct error *failure)
{
    struct expectation *expected = context;
    assert_int_equal(entry->time_ms, expected->next);
    assert_int_equal(entry->serial, expected->next / expected->step);
    expected->next -= expected->step;
    expected->seen++;
    return 0;
}

static int64_t count_from(int64_t first, const char *tenant, uint32_t limit)
{
    struct expectation expected = { first, tenant ? 7 : 1 };
    const struct audit_selection selection = {
        tenant,
        .until_ms = INT64_MAX,
        .before_serial = first / expected.step + 1,
        .limit = limit,
    };
    assert_int_equal(audit_list(db, &selection, expect_next, &expected, &err), 0);
    return expected.seen;
}

TEST(a_search_of_the_audit_log_skips_and_repeats_nothing)
{
    add_entries_at_once();
    assert_int_equal(count_from(ENTRIES, NULL, UINT32_MAX), ENTRIES);
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        int64_t available = 1 + seeded_below(&seed, ENTRIES / 7);
        uint32_t limit = 1 + seeded_below(&seed, ENTRIES / 7);
        assert_int_equal(count_from(available * 7, "rare", limit), MIN(available, limit));
    }
}

TEST(pruning_keeps_exactly_the_newest)
{
    add_entries_at_once();
    assert_int_equal(audit_prune(db, 0, 6000, &err), 0);
    assert_int_equal(db_run(db, "SELECT 1 FROM audit WHERE tenant = 'usual'", NULL, &err), 6000);
    assert_int_equal(count_from(ENTRIES - ENTRIES % 7, "rare", UINT32_MAX), ENTRIES / 7);
    assert_int_equal(audit_prune(db, ENTRIES - 9, 6000, &err), 0);
    assert_int_equal(count_from(ENTRIES, NULL, UINT32_MAX), 10);
}

TEST(a_failed_transaction_leaves_nothing)
{
    assert_int_equal(db_transact(db, add_entries_and_fail, NULL, &err), -ECANCELED);
    assert_int_equal(count_from(ENTRIES, NULL, UINT32_MAX), 0);
}

TEST(syncing_keeps_the_write_ahead_log_short)
{
    if (db_is_postgres(db))
        skip();
    add_entries(db, 1, ENTRIES); /* a commit each, of a page or more */
    assert_int_equal(db_sync(db, &err), 0);
    assert_int_equal(audit_prune(db, 2, ENTRIES, &err), 0);
    char path[64];
    struct stat st;
    text_format(path, sizeof(path), "%s/db-wal", dir);
    assert_int_equal(stat(path, &st), 0);
    assert_in_range(st.st_size, 1, 16 * MIB);
}

/* A sandbox's two values differ, except that every 97th has 0 for both. Three
 * share each time of creation, so that stretches end in the middle of a tie. */
static int add_sandboxes(struct db *into, maybe_unused void *context, struct error *failure)
{
    for (int n = 1; n <= SANDBOXES; n++) {
        struct sandbox_row row = { .tenant = "t", .created_ms = 1 + n / 3 };
        text_format(row.id, sizeof(row.id), "%026d", n);
        const char *metadata = n % 97 == 0 ? "{\"a\":\"0\",\"b\":\"0\"}"
                               : n % 2     ? "{\"a\":\"0\",\"b\":\"1\"}"
                                           : "{\"a\":\"1\",\"b\":\"0\"}";
        assert_int_equal(
            sandboxes_put(into, &row, (struct sandbox_texts){ "{}", metadata, "{}" }, failure), 1);
    }
    return 0;
}

static int expect_sandbox(const struct sandbox_row *row, maybe_unused const char *metadata,
                          void *context, maybe_unused struct error *failure)
{
    struct expectation *expected = context;
    assert_int_equal(strtol(row->id, NULL, 10), expected->next);
    expected->next -= expected->step;
    return 0;
}

static void pairs_that_seldom_meet_are_all_found(maybe_unused void **state)
{
    assert_int_equal(db_transact(db, add_sandboxes, NULL, &err), 0);
    cleanup(json_done) json_t *seldom = json_pack("{ssss}", "a", "0", "b", "0");
    cleanup(json_done) json_t *never = json_pack("{ssss}", "a", "1", "b", "1");
    const struct {
        const json_t *metadata;
        uint32_t limit;
        int want;
    } cases[] = { { seldom, SANDBOXES, SANDBOXES / 97 }, { seldom, 20, 20 }, { never, 1, 0 } };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct expectation expected = { SANDBOXES - SANDBOXES % 97, 97 };
        struct sandbox_selection selection = { "t", cases[i].limit, .metadata = cases[i].metadata };
        assert_int_equal(sandboxes_list(db, &selection, expect_sandbox, &expected, &err),
                         cases[i].want);
    }
}

static int ignore_sandbox(maybe_unused const struct sandbox_row *row,
                          maybe_unused const char *metadata, maybe_unused void *context,
                          maybe_unused struct error *failure)
{
    return 0;
}

TEST(any_label_that_fits_the_metadata_can_be_found)
{
    char noise[7000]; /* which no index can compress */
    random_hex(noise, sizeof(noise) - 1);
    const char *labels[] = { noise, "\\u0000", "\xf4\x8f\xbf\xbf", "\"'\xc3\xa9", "" };
    for (size_t i = 0; i < ARRAY_LEN(labels); i++) {
        struct sandbox_row row = { .tenant = "t", .created_ms = 1 };
        random_id(row.id);
        cleanup(json_done) json_t *wanted = json_pack("{ss}", labels[i], labels[i]);
        cleanup(json_done) json_t *all =
            json_pack("{ss ss%}", labels[i], labels[i], "nul", "a\0b", (size_t)3);
        cleanup(buf_done) struct buf text = { 0 };
        assert_int_equal(db_json_text(&text, all, &err), 0);
        assert_int_equal(
            sandboxes_put(db, &row, (struct sandbox_texts){ "{}", text.data, "{}" }, &err), 1);
        struct sandbox_selection selection = { "t", 9, .metadata = wanted };
        assert_int_equal(sandboxes_list(db, &selection, ignore_sandbox, NULL, &err), 1);
    }
}

TEST(only_a_tenants_own_sandboxes_are_counted)
{
    /* Bit by bit: every mix of another tenant, a keeper, pooled, deleted and ephemeral. */
    for (int n = 0; n < 32; n++) {
        struct sandbox_row row = { .pooled = n & 4, .ephemeral = n & 16 };
        random_id(row.id);
        text_copy(row.tenant, sizeof(row.tenant), n & 1 ? "other" : "t");
        text_copy(row.keeper, sizeof(row.keeper), n & 2 ? "volume" : "");
        assert_int_equal(sandboxes_put(db, &row, (struct sandbox_texts){ "{}", "{}", "{}" }, &err),
                         1);
        if (n & 8)
            assert_int_equal(sandboxes_mark_deleted(db, row.id, &err), 1);
    }
    assert_int_equal(sandboxes_count(db, "t", &err), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_DATABASE(a_search_of_the_audit_log_skips_and_repeats_nothing),
        ON_DATABASE(pruning_keeps_exactly_the_newest),
        ON_DATABASE(a_failed_transaction_leaves_nothing),
        ON_DATABASE(syncing_keeps_the_write_ahead_log_short),
        ON_DATABASE(only_a_tenants_own_sandboxes_are_counted),
        ON_DATABASE(pairs_that_seldom_meet_are_all_found),
        ON_DATABASE(any_label_that_fits_the_metadata_can_be_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
