/* The files of postgres/ make the schema, in the order of meson.build. One whose name starts with a
 * number belongs to that version, and the rest to version 1. A released file is never edited. */
#include "base/embedded.h"
#include "base/text.h"
#include "catalog/postgres/pg.h"

#define UPGRADE_LOCK "422992717945" /* any number would do */

extern const struct embedded_file postgres_files[];

static long version_of(const struct embedded_file *file)
{
    return MAX(strtol(file->name, NULL, 10), 1);
}

static long latest_version(void)
{
    long latest = 0;
    for (const struct embedded_file *file = postgres_files; file->name; file++)
        latest = MAX(latest, version_of(file));
    return latest;
}

static int check_server(const struct pg_session *session, struct error *err)
{
    if (PQserverVersion(session->connection) < 140000)
        return error_set(err, ENOTSUP, "the catalog needs PostgreSQL 14 or later");
    const char *encoding = PQparameterStatus(session->connection, "server_encoding") ?: "";
    if (!streq(encoding, "UTF8"))
        return error_set(err, ENOTSUP, "the database's encoding is %s, and must be UTF8", encoding);
    return 0;
}

/* Nodes that start together take turns, and each sees what the one before it did. */
static int begin(struct pg_session *session, int64_t deadline, long *ret_version, struct error *err)
{
    cleanup(pg_result_done) PGresult *result = NULL;
    if (pg_session_script(session,
                          "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;"
                          "SELECT pg_advisory_xact_lock(" UPGRADE_LOCK ");"
                          "CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)",
                          deadline, err) < 0 ||
        pg_session_run(session, "SELECT coalesce(max(version), 0) FROM schema_versions", NULL,
                       deadline, &result, err) < 0)
        return error_code(err);
    *ret_version = strtol(PQgetvalue(result, 0, 0), NULL, 10);
    return 0;
}

int pg_schema_upgrade(struct pg_session *session, int64_t deadline, struct error *err)
{
    const long latest = latest_version();
    long version = 0;
    if (check_server(session, err) < 0 || begin(session, deadline, &version, err) < 0)
        return error_code(err);
    if (version > latest)
        return error_set(err, ENOTSUP,
                         "the catalog is of version %ld, and this bothy knows up to %ld: run the "
                         "newer bothy that wrote it",
                         version, latest);
    for (const struct embedded_file *file = postgres_files; file->name; file++)
        if (version_of(file) > version && pg_session_script(session, file->data, deadline, err) < 0)
            return error_wrap(err, "upgrade to version %ld (%s)", version_of(file), file->name);
    if (version < latest && (pg_session_run(session, "INSERT INTO schema_versions VALUES ($1)",
                                            VALUES(INT(latest)), deadline, NULL, err) < 0 ||
                             pg_session_script(session, "CALL fence_tables()", deadline, err) < 0))
        return error_code(err);
    return pg_session_script(session, "COMMIT", deadline, err);
}
