/* The parts of db.c. */
#pragma once
#include "base/random.h"
#include "catalog/db_kind.h"

#include <libpq-fe.h>
#include <pthread.h>

/* ---- text.c. PostgreSQL takes only UTF-8, and SQLite any bytes. So a stray byte B is stored
 * as the private character U+10FF00 + B, and such a character as its four bytes would be. */

/* Returns false, and adds nothing, if `text` can be stored as it is. */
bool pg_text_escape(struct buf *out, const char *text);
void pg_text_unescape(char *text);

/* Appends `sql` as PostgreSQL is to have it, and returns the number of its highest parameter. */
int pg_translate(struct buf *out, const char *sql);

/* ---- session.c. One connection, for one thread at a time. */

struct pg_identity {
    char node[ID_SIZE];
    int64_t fence;
};

struct pg_options {
    char *url;
    int wait_ms;
    bool read_committed;
};

struct pg_session {
    PGconn *connection;
    struct pg_session *next; /* in the pool */
    struct pg_identity identity;
    int64_t token;   /* an advisory lock, which its backend has for as long as it lives */
    bool lost;       /* it can only be closed */
    bool must_begin; /* BEGIN goes with the next statement */
    struct pg_statement {
        const char *sql;
        int parameters;
    } prepared[STATEMENTS_MAX];
};

must_check int pg_session_open(const struct pg_options *options, const struct pg_identity *identity,
                               struct pg_session **ret, struct error *err);
void pg_session_close(struct pg_session **pointer);

/* Whether the server has not hung up on an idle session. Asks nobody. */
bool pg_session_is_alive(const struct pg_session *session);

/* Ends the backend of another session, and waits until it has gone. */
must_check int pg_session_end_other(struct pg_session *session, int64_t token, int64_t deadline,
                                    struct error *err);

/* Runs one statement, in one round trip. -EAGAIN for a conflict. `ret` is optional. */
must_check int pg_session_run(struct pg_session *session, const char *sql,
                              const struct db_value *values, int64_t deadline, PGresult **ret,
                              struct error *err);

/* Runs any number, which have no values. */
must_check int pg_session_script(struct pg_session *session, const char *sql, int64_t deadline,
                                 struct error *err);

static inline void pg_result_done(PGresult **result)
{
    PQclear(take_ptr(result));
}

/* ---- pool.c. Sessions are opened when needed. While the database is out of reach one caller
 * at a time tries it, and the others soon fail.
 *
 * A change that was sent on a lost session may yet arrive, and undo a later one. So no session is
 * handed out until the backends of the lost have been ended. */

struct pg_pool {
    struct pg_options options;
    int size;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct pg_identity identity;
    struct pg_session *idle;
    int count; /* idle, in use or being opened */
    int opening;
    int64_t open_ms; /* no session is opened before then */
    bool down;
    struct error why;             /* it is down */
    int64_t lost[DB_CONNECTIONS]; /* their tokens */
    int lost_count;
};

must_check int pg_pool_take(struct pg_pool *pool, int64_t deadline, struct pg_session **ret,
                            struct error *err);
void pg_pool_give(struct pg_pool *pool, struct pg_session *session);
void pg_pool_close_idle(struct pg_pool *pool);

/* ---- schema.c. After a failure the session can only be closed. */

must_check int pg_schema_upgrade(struct pg_session *session, int64_t deadline, struct error *err);
