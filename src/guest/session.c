#include "guest/session.h"

#include "base/text.h"
#include "guest/room.h"
#include "wire/fields.h"

#include <fcntl.h>
#include <sys/mman.h>

struct session *sessions;
static size_t session_count;

static struct session **link_to(const char *id)
{
    struct session **link = &sessions;
    while (*link && !(id && streq((*link)->id, id)))
        link = &(*link)->next;
    return link;
}

int session_get(const char *id, struct session **ret, struct error *err)
{
    if (!id || strlen(id) >= GUEST_NAME_SIZE)
        return error_set(err, EINVAL, "the session's id is missing or too long");
    struct session **link = link_to(id);
    if (!*link) {
        if (session_count == SESSIONS_MAX)
            return error_set(err, E2BIG, "the sandbox has its limit of %d sessions", SESSIONS_MAX);
        if (!(*link = malloc(sizeof(**link))))
            return error_memory(err);
        **link = (struct session){ .changes.limit = SESSION_ENV_MAX };
        text_copy((*link)->id, sizeof((*link)->id), id);
        session_count++;
    }
    *ret = *link;
    return 0;
}

static void set_cwd(struct session *session, const char *cwd)
{
    free(session->cwd);
    session->cwd = cwd ? strdup(cwd) : NULL;
}

int session_create(const struct frame *fields, struct error *err)
{
    const char *id = field_get_text(fields, FIELD_SESSION);
    if (*link_to(id))
        return error_set(err, EEXIST, "the session \"%s\" exists already", id);
    cleanup(buf_done) struct buf changes = { .limit = SESSION_ENV_MAX };
    fields_foreach(field, fields, FIELD_ENV)
        buf_add(&changes, field.data, field.len + 1);
    if (buf_check(&changes, err) < 0)
        return error_set(err, E2BIG, "the session's environment is %s", err->message);
    struct session *session;
    if (session_get(id, &session, err) < 0)
        return error_code(err);
    set_cwd(session, field_get_text(fields, FIELD_PATH));
    session->changes = buf_take(&changes);
    return 0;
}

int session_delete(const char *id, struct error *err)
{
    struct session **link = link_to(id), *session = *link;
    if (!session)
        return error_set(err, ESRCH, "there is no such session");
    *link = session->next;
    session_count--;
    buf_done(&session->changes);
    free(session->cwd);
    free(session);
    return 0;
}

void session_describe(const struct session *session, struct buf *fields)
{
    field_add_text(fields, FIELD_SESSION, session->id);
    field_add_text(fields, FIELD_PATH, session->cwd);
    packed_foreach(item, buf_str(&session->changes), session->changes.len)
        field_add_text(fields, FIELD_ENV, item);
}

static void pack(struct buf *out, const struct environment *env)
{
    for (size_t i = 0; i < env->count; i++)
        buf_add(out, env->items[i], strlen(env->items[i]) + 1);
}

/* A barred sandbox can write to no file, even in memory, and `cd` must work for it to be cleaned.
 */
static int open_report(struct capture *capture)
{
    int ends[2];
    if (!room_is_barred())
        return capture->fd = memfd_create("session", MFD_CLOEXEC);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    fcntl(ends[0], F_SETPIPE_SZ, (int)SESSION_ENV_MAX);
    capture->pipe = ends[0];
    return capture->fd = ends[1];
}

static int read_report(const struct capture *capture, struct buf *out, struct error *err)
{
    if (capture->pipe < 0)
        return lseek(capture->fd, 0, SEEK_SET) < 0 ? -errno : buf_read_all(out, capture->fd, err);
    int r = buf_read_all(out, capture->pipe, err);
    return r == -EAGAIN ? 0 : r;
}

int capture_begin(const struct session *session, const char *cwd, const struct environment *env,
                  struct capture **ret, struct error *err)
{
    cleanup(capture_done) struct capture *capture = malloc(sizeof(*capture));
    if (!capture)
        return error_memory(err);
    *capture = (struct capture){
        .before.limit = GUEST_REQUEST_MAX,
        .fd = -1,
        .pipe = -1,
    };
    if (open_report(capture) < 0)
        return error_sys(err, "make a file for the session's state");
    text_copy(capture->session, sizeof(capture->session), session->id);
    buf_add(&capture->before, cwd, strlen(cwd) + 1);
    pack(&capture->before, env);
    if (buf_check(&capture->before, err) < 0)
        return error_code(err);
    *ret = take_ptr(&capture);
    return 0;
}

/* The variables of a state, less those that every shell sets for itself. */
static struct environment variables_of(const struct buf *state)
{
    static const char *const the_shells_own[] = { "PWD", "SHLVL", "_" };
    struct environment env = environment_make();
    if (!env.items)
        return env;
    packed_foreach(item, state->data, state->len)
        if (item != state->data && strchr(item, '='))
            environment_put(&env, item);
    for (size_t i = 0; i < ARRAY_LEN(the_shells_own); i++)
        environment_apply(&env, the_shells_own[i]);
    return env;
}

/* Only what this command changed, so that another's changes meanwhile stand. */
static void carry_variables(struct session *session, const struct buf *old, const struct buf *new)
{
    cleanup(environment_done) struct environment before = variables_of(old);
    cleanup(environment_done) struct environment after = variables_of(new);
    cleanup(environment_done) struct environment changes = environment_make();
    if (!before.items || !after.items || !changes.items)
        return;
    packed_foreach(item, buf_str(&session->changes), session->changes.len)
        environment_put(&changes, item);
    for (size_t i = 0; i < after.count; i++) {
        const char *was = environment_find(&before, after.items[i]);
        if (!was || !streq(was, after.items[i]))
            environment_put(&changes, after.items[i]);
    }

    cleanup(buf_done) struct buf unset = { .limit = old->len };
    for (size_t i = 0; i < before.count; i++)
        if (!environment_find(&after, before.items[i]))
            buf_addf(&unset, "%.*s%c", (int)strcspn(before.items[i], "="), before.items[i], '\0');
    packed_foreach(name, buf_str(&unset), unset.len)
        environment_put(&changes, name);

    cleanup(buf_done) struct buf packed = { .limit = SESSION_ENV_MAX };
    pack(&packed, &changes);
    if (packed.error || changes.overflowed)
        return;
    buf_done(&session->changes);
    session->changes = buf_take(&packed);
}

void capture_apply(const struct capture *capture)
{
    struct session *session = *link_to(capture->session);
    cleanup(buf_done) struct buf after = { .limit = GUEST_REQUEST_MAX };
    struct error ignored;
    if (!session || read_report(capture, &after, &ignored) < 0 || after.len < 2 ||
        memcmp(after.data + after.len - 2, "\0", 2) != 0)
        return;
    if (after.data[0] == '/' && !streq(after.data, capture->before.data))
        set_cwd(session, after.data);
    carry_variables(session, &capture->before, &after);
}

void capture_done(struct capture **capture)
{
    if (*capture) {
        buf_done(&(*capture)->before);
        fd_done(&(*capture)->fd);
        fd_done(&(*capture)->pipe);
    }
    mem_done(capture);
}
