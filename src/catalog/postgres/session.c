#include "base/clock.h"
#include "base/text.h"
#include "catalog/postgres/pg.h"

#include <inttypes.h>
#include <poll.h>

#define PARAMETERS_MAX 64
#define SQL_MAX MIB
#define ESCAPED_MAX GIB
#define CONNECT_WAIT_S 3 /* for each address */
#define TYPE_BIGINT 20
#define TYPE_TEXT 25

/* The first whose SQLSTATE starts so. */
static const struct {
    const char *state;
    int code;
} failures[] = {
    { "23505", EEXIST }, /* unique_violation */
    { "40001", EAGAIN }, /* serialization_failure */
    { "40P01", EAGAIN }, /* deadlock_detected */
    { "55006", EBUSY },  /* object_in_use */
    { "53100", ENOSPC }, /* disk_full */
    { "54000", E2BIG },  /* program_limit_exceeded */
    { "BF001", ECOMM },  /* see check_fence() */
    { "08", ECOMM },     /* the connection */
    { "25006", ECOMM },  /* it has become a standby */
    { "25P03", ECOMM },  /* idle in a transaction for too long */
    { "53", ECOMM },     /* short of something */
    { "55P03", ECOMM },  /* lock_not_available */
    { "57", ECOMM },     /* timed out, or stopping */
    { "", EIO },
};

static int lose(struct pg_session *session, const char *why, struct error *err)
{
    session->lost = true;
    why = why ?: PQerrorMessage(session->connection);
    const char *reason = strstr(why, " failed: "); /* after an address, which is not for clients */
    why = reason ? reason + strlen(" failed: ") : why;
    return error_set(err, ECOMM, "the database is out of reach: %.*s", (int)strcspn(why, "\n"),
                     why);
}

/* Without the detail, which quotes rows. */
static int refusal(struct pg_session *session, const PGresult *result, struct error *err)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !severity || !streq(severity, "ERROR") || streq(state, "25006"))
        return lose(session, message, err);
    size_t i = 0;
    while (!text_after(state, failures[i].state))
        i++;
    return error_set(err, failures[i].code, "the catalog: %s", message ?: state);
}

/* Sends what is queued, and waits until PQgetResult() would not. */
static int await(struct pg_session *session, int64_t deadline, struct error *err)
{
    PGconn *connection = session->connection;
    for (;;) {
        int unsent = PQflush(connection);
        if (!PQisBusy(connection))
            return 0;
        if (unsent < 0)
            return lose(session, NULL, err);
        struct pollfd wanted = { PQsocket(connection), unsent ? POLLIN | POLLOUT : POLLIN, 0 };
        int ready = poll(&wanted, 1, deadline_left(deadline));
        if (ready == 0 || (ready < 0 && errno != EINTR))
            return lose(session, "it did not answer in time", err);
        if (!PQconsumeInput(connection))
            return lose(session, NULL, err);
    }
}

/* Reads all that one command gives. `ret` is optional, and gets the last of it. */
static int receive(struct pg_session *session, int64_t deadline, PGresult **ret, struct error *err)
{
    int r = 0;
    while (!session->lost && await(session, deadline, err) == 0) {
        cleanup(pg_result_done) PGresult *result = PQgetResult(session->connection);
        ExecStatusType status = PQresultStatus(result);
        if (!result || status == PGRES_PIPELINE_SYNC)
            return r;
        if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) {
            if (ret) {
                pg_result_done(ret);
                *ret = take_ptr(&result);
            }
        } else {
            /* A command is aborted for the failure of an earlier one, which `err` has. */
            r = status == PGRES_PIPELINE_ABORTED ? error_code(err) : refusal(session, result, err);
        }
    }
    return error_code(err);
}

int pg_session_script(struct pg_session *session, const char *sql, int64_t deadline,
                      struct error *err)
{
    if (!PQsendQuery(session->connection, sql))
        return lose(session, NULL, err);
    return receive(session, deadline, NULL, err);
}

struct parameters {
    Oid types[PARAMETERS_MAX];
    const char *texts[PARAMETERS_MAX];
    struct buf made[PARAMETERS_MAX];
    int count;
};

static void parameters_done(struct parameters *parameters)
{
    for (int i = 0; i < parameters->count; i++)
        buf_done(&parameters->made[i]);
}

static int parameters_fill(struct parameters *ret, int count, const struct db_value *values,
                           struct error *err)
{
    for (int i = 0; i < count; i++) {
        if (i == PARAMETERS_MAX || !values || values[i].type == DB_END)
            return error_set(err, EIO, "the catalog: no value for $%d", i + 1);
        const struct db_value *value = &values[i];
        struct buf *made = &ret->made[ret->count++];
        made->limit = ESCAPED_MAX;
        if (value->type == DB_INT)
            buf_addf(made, "%" PRId64, value->number);
        bool is_made = value->type == DB_INT || (value->text && pg_text_escape(made, value->text));
        if (buf_check(made, err) < 0)
            return error_code(err);
        ret->types[i] = value->type == DB_INT ? TYPE_BIGINT : TYPE_TEXT;
        ret->texts[i] = is_made ? made->data : value->text;
    }
    return 0;
}

/* Its place, or the first free one. */
static struct pg_statement *find_statement(struct pg_session *session, const char *sql)
{
    for (struct pg_statement *s = session->prepared; s < session->prepared + STATEMENTS_MAX; s++)
        if (!s->sql || s->sql == sql)
            return s;
    return NULL;
}

int pg_session_run(struct pg_session *session, const char *sql, const struct db_value *values,
                   int64_t deadline, PGresult **ret, struct error *err)
{
    struct pg_statement *statement = find_statement(session, sql);
    if (!statement)
        return error_set(err, ENOMEM, "the catalog has more than %d statements", STATEMENTS_MAX);
    const bool is_new = !statement->sql, begins = session->must_begin;
    cleanup(buf_done) struct buf text = { .limit = SQL_MAX };
    if (is_new)
        statement->parameters = pg_translate(&text, sql);
    cleanup(parameters_done) struct parameters given = { 0 };
    if (buf_check(&text, err) < 0 ||
        parameters_fill(&given, statement->parameters, values, err) < 0)
        return error_code(err);

    PGconn *connection = session->connection;
    char name[16];
    text_format(name, sizeof(name), "s%td", statement - session->prepared);
    session->must_begin = false;
    if (!PQenterPipelineMode(connection) ||
        (begins && !PQsendQueryParams(connection, "BEGIN", 0, NULL, NULL, NULL, NULL, 0)) ||
        (is_new && !PQsendPrepare(connection, name, text.data, given.count, given.types)) ||
        !PQsendQueryPrepared(connection, name, given.count, given.texts, NULL, NULL, 0) ||
        !PQpipelineSync(connection))
        return lose(session, NULL, err);

    cleanup(pg_result_done) PGresult *result = NULL;
    bool failed = begins && receive(session, deadline, NULL, err) < 0;
    if (is_new && receive(session, deadline, NULL, err) == 0)
        statement->sql = sql;
    failed |= receive(session, deadline, &result, err) < 0;
    /* A statement by itself is committed at the pipeline's end, and that can fail too. */
    while (receive(session, deadline, NULL, err) < 0 && !session->lost)
        failed = true;
    if (!session->lost && !PQexitPipelineMode(connection))
        return lose(session, NULL, err);
    if (failed || session->lost)
        return error_code(err);
    if (ret)
        *ret = take_ptr(&result);
    return 0;
}

static void ignore_notice(maybe_unused void *context, maybe_unused const char *message)
{
}

static const char *unless_set(const char *variable, const char *value)
{
    return getenv(variable) ? NULL : value;
}

static PGconn *connect_to(const struct pg_options *options)
{
    char wait_s[16];
    text_format(wait_s, sizeof(wait_s), "%d", MAX(MIN(options->wait_ms / 1000, CONNECT_WAIT_S), 2));
    /* The URL overrides what comes before it. The daemon's user may have no name, and no right to
     * look into the home directory that it inherits. */
    const char *const pairs[][2] = {
        { "user", unless_set("PGUSER", "bothy") },
        { "sslcert", unless_set("PGSSLCERT", "/dev/null/none") },
        { "gssencmode", unless_set("PGGSSENCMODE", "disable") },
        { "fallback_application_name", "bothy" },
        { "target_session_attrs", "read-write" },
        { "connect_timeout", wait_s },
        { "keepalives_idle", "10" },
        { "keepalives_interval", "2" },
        { "keepalives_count", "3" },
        { "dbname", options->url },
        { "client_encoding", "UTF8" },
    };
    const char *keys[ARRAY_LEN(pairs) + 1] = { 0 }, *values[ARRAY_LEN(pairs) + 1] = { 0 };
    for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
        keys[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    return PQconnectdbParams(keys, values, true);
}

/* The server gives up before the client, so that it can say why, and soon lets go of the locks of
 * a node that is cut off. Reading a table whole would conflict with every change to it, however
 * small it is, and a plan made while it was small would be kept. A bitmap loses the
 * order of an index, so a tenant thought to be small would have all its rows sorted for a page. */
static int set_up(struct pg_session *session, const struct pg_options *options, struct error *err)
{
    const struct pg_identity *identity = &session->identity;
    char *node = PQescapeLiteral(session->connection, identity->node, strlen(identity->node));
    if (!node)
        return lose(session, NULL, err);
    char sql[1024];
    text_format(sql, sizeof(sql),
                "SET bothy.node = %s; SET bothy.fence = %" PRId64 ";"
                "SET default_transaction_isolation = '%s'; SET standard_conforming_strings = on;"
                "SET statement_timeout = %d; SET idle_in_transaction_session_timeout = %d;"
                "SET tcp_user_timeout = %d; SET tcp_keepalives_idle = 10;"
                "SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;"
                "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;"
                "SET max_parallel_workers_per_gather = 0;"
                "SELECT pg_advisory_lock(%" PRId64 ");"
                "SELECT set_config('synchronous_commit', 'on', false)"
                " WHERE current_setting('synchronous_commit') = 'off'",
                node, identity->fence, options->read_committed ? "read committed" : "serializable",
                options->wait_ms / 10 * 9, options->wait_ms / 2, options->wait_ms, session->token);
    PQfreemem(node);
    return pg_session_script(session, sql, clock_ms() + options->wait_ms, err);
}

int pg_session_open(const struct pg_options *options, const struct pg_identity *identity,
                    struct pg_session **ret, struct error *err)
{
    cleanup(pg_session_close) struct pg_session *session = calloc(1, sizeof(*session));
    if (!session || !(session->connection = connect_to(options)))
        return error_memory(err);
    if (PQstatus(session->connection) != CONNECTION_OK ||
        PQsetnonblocking(session->connection, true) < 0)
        return lose(session, NULL, err);
    PQsetNoticeProcessor(session->connection, ignore_notice, NULL);
    session->identity = *identity;
    random_bytes(&session->token, sizeof(session->token));
    if (set_up(session, options, err) < 0)
        return error_code(err);
    *ret = take_ptr(&session);
    return 0;
}

void pg_session_close(struct pg_session **pointer)
{
    cleanup(mem_done) struct pg_session *session = take_ptr(pointer);
    if (session)
        PQfinish(session->connection);
}

int pg_session_end_other(struct pg_session *session, int64_t token, int64_t deadline,
                         struct error *err)
{
    const struct db_value *values = VALUES(INT(token));
    if (pg_session_run(
            session,
            "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
            " AND mode = 'ExclusiveLock' AND (classid::bigint << 32 | objid::bigint) = $1",
            values, deadline, NULL, err) < 0)
        return error_code(err);
    return pg_session_run(session, "SELECT pg_advisory_xact_lock_shared($1)", values, deadline,
                          NULL, err);
}

bool pg_session_is_alive(const struct pg_session *session)
{
    return poll(&(struct pollfd){ PQsocket(session->connection), POLLIN, 0 }, 1, 0) == 0;
}
