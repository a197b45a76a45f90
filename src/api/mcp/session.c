#include "api/mcp/session.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"

#define CANCELLATIONS_KEPT 64
#define OVERTAKE_MS 2000 /* a cancellation has its own connection, and may come first */
#define RENEWAL_S 60

struct mcp_session {
    char id[ID_SIZE];
    char *tenant, *named, *image;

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

    pthread_mutex_t sandbox_lock; /* for the rest, which is also safe to read with no users */
    char own[ID_SIZE];
    int64_t renewed_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mcp_session *sessions;

static void destroy(struct mcp_session *session)
{
    pthread_mutex_destroy(&session->sandbox_lock);
    free(session->tenant);
    free(session->named);
    free(session->image);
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

static bool make_room(const char *tenant)
{
    struct mcp_session *stalest = NULL;
    size_t count = 0;
    for (struct mcp_session *s = sessions; s; s = s->next) {
        if (!streq(s->tenant, tenant))
            continue;
        count++;
        if (!s->users && !*s->own && (!stalest || s->used_at <= stalest->used_at))
            stalest = s;
    }
    if (count >= MCP_SESSIONS_MAX && stalest)
        stalest->ended = true;
    return count < MCP_SESSIONS_MAX || stalest;
}

int mcp_session_begin(const char *tenant, const char *sandbox, const char *image,
                      struct mcp_session **ret, struct error *err)
{
    HOLD(&lock);
    sweep();
    if (!make_room(tenant))
        return error_set(err, EAGAIN, "there are %d MCP sessions already", MCP_SESSIONS_MAX);
    struct mcp_session *session = malloc(sizeof(*session));
    if (!session)
        return error_memory(err);
    *session = (struct mcp_session){
        .tenant = strdup(tenant),
        .named = strdup(sandbox),
        .image = strdup(image),
        .next = sessions,
        .users = 1,
        .sandbox_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!session->tenant || !session->named || !session->image) {
        destroy(session);
        return error_memory(err);
    }
    random_id(session->id);
    *ret = sessions = session;
    return 0;
}

struct mcp_session *mcp_session_find(const char *tenant, const char *id)
{
    HOLD(&lock);
    for (struct mcp_session *s = sessions; s; s = s->next)
        if (streq(s->tenant, tenant) && streq(s->id, id) && !is_over(s)) {
            s->users++;
            return s;
        }
    return NULL;
}

const char *mcp_session_id(const struct mcp_session *session)
{
    return session->id;
}

bool mcp_session_has_ended(const struct mcp_session *session)
{
    HOLD(&lock);
    return session->ended;
}

static int find_own(struct mcp_session *session, struct engine *engine, struct sandbox **ret,
                    struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = sandbox_find(engine, session->tenant, session->own, &sandbox, err);
    if (r == -ENOENT) {
        session->own[0] = '\0';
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

int mcp_session_sandbox(struct mcp_session *session, struct engine *engine, struct sandbox **ret,
                        struct error *err)
{
    struct sandbox_spec spec = { session->tenant,
                                 .image = *session->image ? session->image : NULL };
    if (*session->named) {
        spec.name = session->named;
        int r = sandbox_find(engine, spec.tenant, spec.name, ret, err);
        return r == -ENOENT ? sandbox_create(engine, &spec, ret, err) : r;
    }
    HOLD(&session->sandbox_lock);
    if (mcp_session_has_ended(session))
        return error_set(err, ECANCELED, "the session has ended");
    if (*session->own)
        return find_own(session, engine, ret, err);
    spec.timeout_s = MCP_IDLE_S + RENEWAL_S;
    if (sandbox_create(engine, &spec, ret, err) < 0)
        return error_code(err);
    text_copy(session->own, sizeof(session->own), sandbox_id(*ret));
    session->renewed_at = clock_ms();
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
    if (!*session->own)
        return 0;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = sandbox_find(engine, session->tenant, session->own, &sandbox, err);
    if (r == 0)
        r = sandbox_delete(sandbox, err);
    return r == -ENOENT || r == -EIDRM ? 0 : r;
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
