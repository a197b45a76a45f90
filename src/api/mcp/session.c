#include "api/mcp/session.h"

#include "api/placement.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "cluster/cluster.h"

#define CANCELLATIONS_KEPT 64
#define OVERTAKE_MS 2000 /* a cancellation has its own connection, and may come first */
#define RENEWAL_S 60

struct mcp_session {
    struct mcp_row row; /* of which only `own` changes */

    /* Under the list's lock. */
    struct mcp_session *next;
    unsigned users;
    int64_t used_at;
    bool ended;
    struct cancellation {
        uint64_t request;
        int64_t at;
    } cancellations[CANCELLATIONS_KEPT];
    size_t cancellation_count;

    pthread_mutex_t sandbox_lock; /* for that and the rest, which are safe to read with no users */
    int64_t renewed_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mcp_session *sessions;

static void destroy(struct mcp_session *session)
{
    pthread_mutex_destroy(&session->sandbox_lock);
    free(session);
}

static bool is_over(const struct mcp_session *session)
{
    return session->ended ||
           (!session->users && clock_ms() - session->used_at > MCP_IDLE_S * INT64_C(1000));
}

static void sweep(void)
{
    for (struct mcp_session **link = &sessions, *session; (session = *link);) {
        if (session->users || !is_over(session)) {
            link = &session->next;
        } else {
            *link = session->next;
            destroy(session);
        }
    }
}

/* In a cluster these are only copies, and any can go. */
static bool make_room(const char *tenant)
{
    struct mcp_session *stalest = NULL;
    size_t count = 0;
    for (struct mcp_session *s = sessions; s; s = s->next) {
        if (!streq(s->row.tenant, tenant))
            continue;
        count++;
        if (!s->users && (!*s->row.own || cluster_is_shared()) &&
            (!stalest || s->used_at <= stalest->used_at))
            stalest = s;
    }
    if (count >= MCP_SESSIONS_MAX && stalest)
        stalest->ended = true;
    return count < MCP_SESSIONS_MAX || stalest;
}

static int too_many(struct error *err)
{
    return error_set(err, EAGAIN, "there are %d MCP sessions already", MCP_SESSIONS_MAX);
}

/* Needs the lock. */
static int add(const struct mcp_row *row, struct error *err)
{
    sweep();
    if (!make_room(row->tenant))
        return too_many(err);
    struct mcp_session *session = malloc(sizeof(*session));
    if (!session)
        return error_memory(err);
    *session = (struct mcp_session){
        .row = *row,
        .next = sessions,
        .used_at = clock_ms(),
        .sandbox_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    sessions = session;
    return 0;
}

int mcp_session_begin(const struct call *call, const char *sandbox, const char *image,
                      char ret_id[static ID_SIZE], struct error *err)
{
    struct mcp_row row = { 0 };
    random_id(row.id);
    text_copy(row.tenant, sizeof(row.tenant), call->tenant);
    text_copy(row.named, sizeof(row.named), sandbox);
    text_copy(row.image, sizeof(row.image), image);
    text_copy(ret_id, ID_SIZE, row.id);
    if (cluster_is_shared()) {
        int added = mcp_rows_add(engine_catalog(call->engine), &row, err);
        return added == 0 ? too_many(err) : MIN(added, 0);
    }
    HOLD(&lock);
    return add(&row, err);
}

/* `stored` is optional: what to make it from, if it is not in memory. */
static int join(const char *tenant, const char *id, const struct mcp_row *stored,
                struct mcp_session **ret, struct error *err)
{
    HOLD(&lock);
    struct mcp_session *s = sessions;
    while (s && !(streq(s->row.tenant, tenant) && streq(s->row.id, id) && !is_over(s)))
        s = s->next;
    if (!s && !stored)
        return 0;
    if (!s && add(stored, err) < 0)
        return error_code(err);
    *ret = s ? s : sessions;
    (*ret)->users++;
    return 0;
}

int mcp_session_find(const struct call *call, const char *id, struct mcp_session **ret,
                     struct error *err)
{
    if (!cluster_is_shared() || !id_valid(id))
        return join(call->tenant, id, NULL, ret, err);
    struct mcp_row row;
    int r = mcp_rows_get(engine_catalog(call->engine), call->tenant, id, &row, err);
    if (r <= 0)
        return r;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    const char *name = *row.named ? row.named : row.own;
    if (*name && (r = sandbox_find(call->engine, row.tenant, name, &sandbox, err)) < 0 &&
        r != -ENOENT)
        return r;
    if (join(call->tenant, id, &row, ret, err) < 0)
        return error_code(err);
    HOLD(&(*ret)->sandbox_lock);
    text_copy((*ret)->row.own, ID_SIZE, row.own);
    return 0;
}

bool mcp_session_has_ended(const struct mcp_session *session)
{
    HOLD(&lock);
    return session->ended;
}

/* Returns whether it has changed. If another node came first, the session has that one's. */
static int set_own(struct mcp_session *session, struct engine *engine, const char *own,
                   struct error *err)
{
    struct db *db = engine_catalog(engine);
    struct mcp_row now;
    int changed = cluster_is_shared() ? mcp_rows_set_own(db, &session->row, own, err) : 1;
    int found =
        changed ? changed : mcp_rows_get(db, session->row.tenant, session->row.id, &now, err);
    if (found <= 0)
        return found < 0 ? found : error_set(err, ECANCELED, "the session has ended");
    text_copy(session->row.own, ID_SIZE, changed ? own : now.own);
    return changed;
}

static int find_own(struct mcp_session *session, struct engine *engine, struct sandbox **ret,
                    struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = sandbox_find(engine, session->row.tenant, session->row.own, &sandbox, err);
    if (r == -ENOENT) {
        if (set_own(session, engine, "", err) < 0)
            return error_code(err);
        return error_set(err, EIDRM, "the sandbox was deleted; the next call starts an empty one");
    }
    if (r == 0 && clock_ms() - session->renewed_at > RENEWAL_S * INT64_C(1000)) {
        session->renewed_at = clock_ms();
        r = sandbox_extend(sandbox, MCP_IDLE_S + RENEWAL_S, err);
    }
    if (r == 0)
        *ret = take_ptr(&sandbox);
    return r;
}

int mcp_session_sandbox(struct mcp_session *session, struct call *call, struct sandbox **ret,
                        struct error *err)
{
    const struct mcp_row *row = &session->row;
    struct sandbox_spec spec = { row->tenant, .image = *row->image ? row->image : NULL };
    if (*row->named) {
        spec.name = row->named;
        int r = sandbox_find(call->engine, spec.tenant, spec.name, ret, err);
        return r == -ENOENT ? placement_create(call, &spec, ret, err) : r;
    }
    HOLD(&session->sandbox_lock);
    if (mcp_session_has_ended(session))
        return error_set(err, ECANCELED, "the session has ended");
    if (*row->own)
        return find_own(session, call->engine, ret, err);
    spec.timeout_s = MCP_IDLE_S + RENEWAL_S;
    cleanup(sandbox_discard) struct sandbox *made = NULL;
    int is_first = placement_create(call, &spec, &made, err)
                       ?: set_own(session, call->engine, sandbox_id(made), err);
    if (is_first <= 0)
        return is_first < 0 ? is_first : find_own(session, call->engine, ret, err);
    session->renewed_at = clock_ms();
    *ret = take_ptr(&made);
    return 0;
}

/* An id may be a string of any length. */
static uint64_t digest(const json_t *request_id)
{
    if (json_is_integer(request_id))
        return (uint64_t)json_integer_value(request_id);
    return hash_mix(HASH_START, json_string_value(request_id), json_string_length(request_id));
}

void mcp_session_cancel(struct mcp_session *session, const json_t *request_id)
{
    struct cancellation cancellation = { digest(request_id), clock_ms() };
    HOLD(&lock);
    session->cancellations[session->cancellation_count++ % CANCELLATIONS_KEPT] = cancellation;
}

bool mcp_session_cancelled(struct mcp_session *session, const json_t *request_id, int64_t began)
{
    uint64_t request = digest(request_id);
    HOLD(&lock);
    for (size_t i = 0; i < MIN(session->cancellation_count, CANCELLATIONS_KEPT); i++)
        if (session->cancellations[i].request == request &&
            session->cancellations[i].at >= began - OVERTAKE_MS)
            return true;
    return false;
}

static void mark_ended(struct mcp_session *session)
{
    HOLD(&lock);
    session->ended = true;
}

int mcp_session_end(struct mcp_session *session, struct engine *engine, struct error *err)
{
    mark_ended(session);
    HOLD(&session->sandbox_lock);
    const struct mcp_row *row = &session->row;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = *row->own ? sandbox_find(engine, row->tenant, row->own, &sandbox, err) : -ENOENT;
    if (r == 0)
        r = sandbox_delete(sandbox, err);
    if (r < 0 && r != -ENOENT && r != -EIDRM)
        return r;
    return cluster_is_shared() ? mcp_rows_remove(engine_catalog(engine), row->id, err) : 0;
}

void mcp_session_done(struct mcp_session **pointer)
{
    struct mcp_session *session = take_ptr(pointer);
    if (!session)
        return;
    HOLD(&lock);
    session->users--;
    session->used_at = clock_ms();
}
