/* What db.h promises, on either kind of database. */
#include "base/clock.h"
#include "base/random.h"
#include "database.h"

#include <pthread.h>
#include <stdatomic.h>

#define CLIENTS 50
#define ROUNDS 3
#define SHORT_WAIT_MS 400

static const char add_key[] = "INSERT INTO keys VALUES ($1, 't', $2, $1, $3)";
static const char all_keys[] = "SELECT 1 FROM keys";

static int put(struct db *into, const char *id, struct error *failure)
{
    return db_run(into, add_key, VALUES(TEXT(id), TEXT(""), INT(0)), failure);
}

static int read_number(const struct db_row *row, void *ret, maybe_unused struct error *failure)
{
    *(int64_t *)ret = db_int(row, 0);
    return 0;
}

static int64_t number(const char *sql)
{
    int64_t found = 0;
    assert_int_equal(db_query(db, sql, NULL, read_number, &found, &err), 1);
    return found;
}

static int expect_text(const struct db_row *row, void *text, maybe_unused struct error *failure)
{
    assert_int_equal(db_is_null(row, 0), !text);
    assert_string_equal(db_text(row, 0), text ?: "");
    return 0;
}

TEST(any_bytes_come_back_and_stay_distinct)
{
    static const char *const pieces[] = {
        "a",    "'",    "\\",   "\xc3\xa9",         "\xf4\x8f\xbe\x80", "\xf4\x8f\xbf\xbf", "\xf4",
        "\x8f", "\x80", "\xbe", "\xf4\x8f\xbd\xbf", "\xed\xa0\x80",     "\xc0\x80",         "\xff",
    };
    uint64_t seed = 1;
    for (int round = 0; round < 150; round++) {
        cleanup(buf_done) struct buf text = { .limit = KIB };
        for (uint32_t left = 1 + seeded_below(&seed, 4); left > 0; left--)
            buf_adds(&text, pieces[seeded_below(&seed, ARRAY_LEN(pieces))]);
        static const char find[] = "SELECT id FROM keys WHERE id = $1";
        int had = db_query(db, find, VALUES(TEXT(text.data)), expect_text, text.data, &err);
        assert_int_equal(put(db, text.data, &err), had ? -EEXIST : 1);
        assert_int_equal(db_query(db, find, VALUES(TEXT(text.data)), expect_text, text.data, &err),
                         1);
    }
}

TEST(values_keep_their_width_and_nulls)
{
    assert_int_equal(db_run(db, add_key, VALUES(TEXT("a"), TEXT(""), INT(INT64_MAX)), &err), 1);
    assert_int_equal(db_run(db, add_key, VALUES(TEXT("B"), TEXT(""), INT(INT64_MIN)), &err), 1);
    assert_true(number("SELECT max(created_ms) FROM keys") == INT64_MAX);
    assert_true(number("SELECT created_ms FROM keys ORDER BY id LIMIT 1") == INT64_MIN);
    assert_int_equal(number("SELECT count(*) = 2 FROM keys"), 1);
    const char *texts[] = { NULL, "" };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        assert_int_equal(db_query(db, "SELECT $2", VALUES(INT(1), TEXT(texts[i]), TEXT("unused")),
                                  expect_text, (void *)texts[i], &err),
                         1);
    assert_int_equal(db_run(db, "UPDATE keys SET name = name", NULL, &err), 2);
    assert_int_equal(db_run(db, "DELETE FROM keys WHERE id = 'a' RETURNING id", NULL, &err), 1);
}

TEST(a_large_value_goes_both_ways)
{
    cleanup(mem_done) char *text = calloc(1, 2 * MIB + 1);
    assert_non_null(text);
    memset(text, 'x', 2 * MIB);
    assert_int_equal(db_query(db, "SELECT $1", VALUES(TEXT(text)), expect_text, text, &err), 1);
}

/* Runs `client` on `count` threads, and returns how many failed. */
static int in_parallel(void *(*client)(void *), int count)
{
    pthread_t threads[CLIENTS];
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, client, NULL), 0);
    int failed = 0;
    for (int i = 0; i < count; i++) {
        void *failure = NULL;
        pthread_join(threads[i], &failure);
        failed += failure != NULL;
    }
    return failed;
}

static int increment(struct db *in, maybe_unused void *context, struct error *failure)
{
    int64_t count = 0;
    if (db_query(in, "SELECT created_ms FROM keys WHERE id = 'n'", NULL, read_number, &count,
                 failure) < 0)
        return error_wrap(failure, "read");
    return db_run(db, "UPDATE keys SET created_ms = $1 WHERE id = 'n'", VALUES(INT(count + 1)),
                  failure);
}

static void *contend(maybe_unused void *context)
{
    struct error failure;
    for (int round = 0; round < ROUNDS; round++) {
        char id[ID_SIZE];
        random_id(id);
        if (db_transact(db, increment, NULL, &failure) < 0 ||
            db_run(db,
                   "INSERT INTO traffic SELECT $1, 0, 0, 0, 0"
                   " WHERE (SELECT count(*) FROM traffic) < $2",
                   VALUES(TEXT(id), INT(CLIENTS)), &failure) < 0)
            return &err;
    }
    return NULL;
}

TEST(many_clients_lose_no_update_and_pass_no_limit)
{
    assert_int_equal(put(db, "n", &err), 1);
    assert_int_equal(in_parallel(contend, CLIENTS), 0);
    assert_int_equal(number("SELECT created_ms FROM keys"), CLIENTS * ROUNDS);
    assert_int_equal(number("SELECT count(*) FROM traffic"), CLIENTS);
}

static int put_twice(struct db *into, void *ignore_failure, struct error *failure)
{
    assert_int_equal(put(into, "a", failure), 1);
    assert_int_equal(put(into, "a", failure), -EEXIST);
    return ignore_failure ? 0 : error_code(failure);
}

TEST(a_taken_value_undoes_the_transaction)
{
    assert_int_equal(db_transact(db, put_twice, NULL, &err), -EEXIST);
    if (db_is_postgres(db))
        assert_int_equal(db_transact(db, put_twice, &err, &err), -EEXIST);
    assert_int_equal(db_run(db, all_keys, NULL, &err), 0);
}

TEST(no_refusal_of_a_url_shows_its_password)
{
    const char *urls[] = {
        "postgres://u:hunter%zz@127.0.0.1:1/d", "postgres://u:a@hunter@127.0.0.1:1/d",
        "postgres://u:hunter/a@127.0.0.1:1/d",  "postgres://u:hunter@127.0.0.1:1/d?what=1",
        "postgres://u:hunter@[::1/d",           "password=hunter",
    };
    for (size_t i = 0; i < ARRAY_LEN(urls); i++) {
        struct db *none = NULL;
        assert_int_equal(db_connect(urls[i], SHORT_WAIT_MS, &none, &err), -EINVAL);
        assert_null(strstr(err.message, "hunter"));
    }
}

/* ---- PostgreSQL alone. */

static struct db *connect_again(int wait_ms)
{
    struct db *other = NULL;
    assert_int_equal(db_connect(getenv("BOTHY_TEST_DATABASE"), wait_ms, &other, &err), 0);
    return other;
}

static int64_t take_lease(void)
{
    assert_in_range(db_run(db, "DELETE FROM leases", NULL, &err), 0, 1);
    assert_in_range(
        db_run(db, "INSERT INTO nodes (id) VALUES ('n') ON CONFLICT DO NOTHING", NULL, &err), 0, 1);
    return number("INSERT INTO leases (node, expires) VALUES ('n', now()) RETURNING fence");
}

TEST(only_a_fence_that_has_a_lease_may_write)
{
    cleanup(db_close) struct db *node = connect_again(DB_WAIT_MS);
    assert_int_equal(put(node, "a", &err), -ECOMM);
    db_set_node(node, "n", take_lease());
    assert_int_equal(put(node, "a", &err), 1);
    assert_int_equal(db_query(node, "SELECT this_node()", NULL, expect_text, "n", &err), 1);
    assert_int_equal(number("SELECT adrift('m') AND NOT adrift('n')"), 1);
    take_lease();
    assert_int_equal(put(node, "b", &err), -ECOMM);
    assert_int_equal(db_run(node, "DELETE FROM keys", NULL, &err), -ECOMM);
    assert_int_equal(db_run(node, all_keys, NULL, &err), 1);
}

static int write_and_meddle(struct db *node, void *reserved, struct error *failure)
{
    assert_int_equal(put(node, "a", failure), 1);
    assert_int_equal(db_run(reserved, "UPDATE leases SET expires = now()", NULL, failure), 1);
    assert_int_equal(db_run(reserved, "SELECT FROM leases FOR UPDATE SKIP LOCKED", NULL, failure),
                     0);
    return put(node, "b", failure);
}

TEST(a_write_holds_off_the_end_of_its_lease_but_not_a_renewal)
{
    cleanup(db_close) struct db *reserved = NULL;
    assert_int_equal(db_reserve(db, DB_WAIT_MS, &reserved, &err), 0);
    db_set_node(db, "n", take_lease());
    assert_int_equal(db_transact(db, write_and_meddle, reserved, &err), 0);
    assert_int_equal(db_counts(db).conflicts, 0);
}

static const char end_others[] =
    "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = user"
    " AND datname = current_database() AND pid <> pg_backend_pid()";

static int write_and_be_ended(struct db *into, void *other, struct error *failure)
{
    assert_int_equal(put(into, "b", failure), 1);
    assert_true(db_run(other, end_others, NULL, failure) > 0);
    return 0;
}

TEST(a_dead_connection_fails_only_what_was_under_way)
{
    cleanup(db_close) struct db *other = connect_again(DB_WAIT_MS);
    assert_true(db_run(other, end_others, NULL, &err) > 0);
    assert_int_equal(put(db, "a", &err), 1);
    assert_int_equal(db_transact(db, write_and_be_ended, other, &err), -ECOMM);
    assert_int_equal(db_run(db, all_keys, NULL, &err), 1);
}

TEST(a_slow_statement_is_given_up)
{
    cleanup(db_close) struct db *hasty = NULL;
    assert_int_equal(db_reserve(db, SHORT_WAIT_MS, &hasty, &err), 0);
    assert_int_equal(db_run(hasty, "SELECT pg_sleep(600)", NULL, &err), -ECOMM);
}

/* To the client, a server that does not keep to its own timeout is one that has been cut off. */
TEST(a_silent_server_is_given_up)
{
    cleanup(db_close) struct db *hasty = NULL;
    assert_int_equal(db_reserve(db, SHORT_WAIT_MS, &hasty, &err), 0);
    while (db_run(hasty, "SET statement_timeout = 0", NULL, &err) < 0)
        assert_int_equal(err.code, ECOMM);
    assert_int_equal(db_run(hasty, "SELECT pg_sleep(600)", NULL, &err), -ECOMM);
    assert_non_null(strstr(err.message, "did not answer"));
}

TEST(a_change_that_was_given_up_is_not_made_after_a_later_statement)
{
    cleanup(db_close) struct db *hasty = NULL;
    db_set_node(db, "n", take_lease());
    assert_int_equal(db_reserve(db, SHORT_WAIT_MS, &hasty, &err), 0);
    assert_int_equal(db_run(db, "SELECT pg_advisory_lock(1)", NULL, &err), 1);
    while (db_run(hasty, "SET statement_timeout = 0", NULL, &err) < 0)
        assert_int_equal(err.code, ECOMM);
    assert_int_equal(db_run(hasty,
                            "INSERT INTO keys SELECT 'a', 't', '', 'a', 0"
                            " FROM pg_advisory_xact_lock(1)",
                            NULL, &err),
                     -ECOMM);
    while (db_run(hasty, all_keys, NULL, &err) < 0)
        assert_int_equal(err.code, ECOMM);
    assert_int_equal(number("SELECT pg_advisory_unlock(1)"), 1);
    assert_int_equal(db_run(db, "SELECT pg_advisory_xact_lock(1)", NULL, &err), 1); /* after it */
    assert_int_equal(db_run(db, all_keys, NULL, &err), 0);
}

static atomic_int holding;
static atomic_bool released;

static int hold(maybe_unused struct db *in, maybe_unused void *context,
                maybe_unused struct error *failure)
{
    for (holding++; !released;)
        sleep_ms(1);
    return 0;
}

static void *hold_or_renew(maybe_unused void *context)
{
    static atomic_int arrived;
    struct error failure;
    if (arrived++ > 0)
        return db_transact(db, hold, NULL, &failure) < 0 ? &err : NULL;
    while (holding < DB_CONNECTIONS)
        sleep_ms(1);
    cleanup(db_close) struct db *reserved = NULL;
    bool renewed = db_reserve(db, DB_WAIT_MS, &reserved, &failure) == 0 &&
                   db_run(reserved, "SELECT 1", NULL, &failure) == 1 && holding == DB_CONNECTIONS;
    released = true;
    return renewed ? NULL : &err;
}

TEST(a_full_pool_starves_no_reserved_connection)
{
    assert_int_equal(in_parallel(hold_or_renew, 2 * DB_CONNECTIONS), 0);
}

TEST(a_newer_schema_is_refused)
{
    assert_int_equal(db_run(db, "INSERT INTO schema_versions VALUES (999)", NULL, &err), 1);
    struct db *none = NULL;
    int r = db_connect(getenv("BOTHY_TEST_DATABASE"), DB_WAIT_MS, &none, &err);
    assert_int_equal(db_run(db, "DELETE FROM schema_versions WHERE version = 999", NULL, &err), 1);
    assert_int_equal(r, -ENOTSUP);
}

int main(void)
{
    const struct CMUnitTest on_both[] = {
        ON_DATABASE(any_bytes_come_back_and_stay_distinct),
        ON_DATABASE(values_keep_their_width_and_nulls),
        ON_DATABASE(a_large_value_goes_both_ways),
        ON_DATABASE(many_clients_lose_no_update_and_pass_no_limit),
        ON_DATABASE(a_taken_value_undoes_the_transaction),
        cmocka_unit_test(no_refusal_of_a_url_shows_its_password),
    };
    const struct CMUnitTest on_postgres[] = {
        ON_DATABASE(only_a_fence_that_has_a_lease_may_write),
        ON_DATABASE(a_write_holds_off_the_end_of_its_lease_but_not_a_renewal),
        ON_DATABASE(a_dead_connection_fails_only_what_was_under_way),
        ON_DATABASE(a_slow_statement_is_given_up),
        ON_DATABASE(a_silent_server_is_given_up),
        ON_DATABASE(a_change_that_was_given_up_is_not_made_after_a_later_statement),
        ON_DATABASE(a_full_pool_starves_no_reserved_connection),
        ON_DATABASE(a_newer_schema_is_refused),
    };
    int failed = cmocka_run_group_tests(on_both, NULL, NULL);
    if (getenv("BOTHY_TEST_DATABASE"))
        failed += cmocka_run_group_tests(on_postgres, NULL, NULL);
    return failed;
}
