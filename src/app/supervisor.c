/* Decides when each app has a turn: when its sandbox starts, its process ends, or a check or a
 * restart is due. One thread waits for all of that, and a turn has a thread only while it lasts.
 * An app whose sandbox sleeps has no timer, no descriptor and no memory. */
#include "app/internal.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/rest.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TURNS_MAX 256 /* at once; one with an app that hangs lasts seconds */
#define EVENTS_MAX 64
#define RETRY_MS 500

static struct app **bucket_of(struct supervisor *supervisor, const char *sandbox)
{
    return &supervisor->apps[hash_mix(HASH_START, sandbox, strlen(sandbox)) % APP_BUCKETS];
}

/* Needs the supervisor's lock. */
#define apps_of(app, supervisor, id)                                                               \
    for (struct app * (app) = *bucket_of(supervisor, id); (app); (app) = (app)->next)              \
        if (streq((app)->sandbox, id))

static void ring(const struct supervisor *supervisor)
{
    eventfd_write(supervisor->bell_fd, 1);
}

int app_hold(struct supervisor *supervisor, const char *sandbox, const char *name, struct app **ret,
             struct error *err)
{
    if (strlen(name) >= APP_NAME_SIZE)
        return error_set(err, ESRCH, "the sandbox has no such app");
    HOLD(&supervisor->lock);
    struct app **link = bucket_of(supervisor, sandbox);
    while (*link && !(streq((*link)->sandbox, sandbox) && streq((*link)->name, name)))
        link = &(*link)->next;
    if (!*link) {
        struct app *app = malloc(sizeof(*app));
        if (!app)
            return error_memory(err);
        *app = (struct app){ supervisor, .due_ms = NEVER, .exit_fd = -1 };
        text_copy(app->sandbox, sizeof(app->sandbox), sandbox);
        text_copy(app->name, sizeof(app->name), name);
        pthread_mutex_init(&app->lock, NULL);
        pthread_cond_init(&app->changed, NULL);
        *link = app;
    }
    (*link)->holds++;
    *ret = *link;
    return 0;
}

static bool is_needless(const struct app *app)
{
    return app->holds == 0 && app->due_ms == NEVER;
}

void app_done(struct app **pointer)
{
    struct app *app = take_ptr(pointer);
    if (!app)
        return;
    HOLD(&app->supervisor->lock);
    app->holds--;
    if (is_needless(app))
        ring(app->supervisor);
}

void app_prompt(struct app *app)
{
    HOLD(&app->supervisor->lock);
    app->due_ms = 0;
    ring(app->supervisor);
}

/* Needs the supervisor's lock. */
static void unsettle(struct app *app)
{
    app->up = false;
    app->doubts++;
    app->due_ms = 0;
    ring(app->supervisor);
}

void app_unsettle(struct app *app)
{
    HOLD(&app->supervisor->lock);
    unsettle(app);
}

bool app_is_up(struct supervisor *supervisor, const char *sandbox, uint16_t port)
{
    HOLD(&supervisor->lock);
    apps_of(app, supervisor, sandbox) if (app->port == port && app->up) return true;
    return false;
}

void app_doubt(struct supervisor *supervisor, const char *sandbox, uint16_t port)
{
    HOLD(&supervisor->lock);
    apps_of(app, supervisor, sandbox) if (app->port == port) unsettle(app);
}

/* Returns how many doubts there have been. */
static unsigned open_turn(struct turn *turn)
{
    HOLD(&turn->app->supervisor->lock);
    turn->up = turn->app->up;
    return turn->app->doubts;
}

static void close_turn(struct turn *turn, unsigned doubts)
{
    struct app *app = turn->app;
    HOLD(&app->supervisor->lock);
    bool up = turn->up && app->doubts == doubts;
    if (turn->changed || up != app->up) {
        app->changes++;
        pthread_cond_broadcast(&app->changed);
    }
    app->up = up;
    app->port = turn->row.port;
    app->due_ms = MIN(app->due_ms, turn->next_ms);
    fd_done(&app->exit_fd);
    app->exit_fd = take_fd(&turn->exit_fd);
    struct epoll_event event = { EPOLLIN | EPOLLONESHOT, { .ptr = app } };
    if (app->exit_fd >= 0) /* without it, the next check finds the exit */
        epoll_ctl(app->supervisor->epoll_fd, EPOLL_CTL_ADD, app->exit_fd, &event);
    ring(app->supervisor);
}

int app_take_turn(struct app *app, struct error *err)
{
    struct supervisor *supervisor = app->supervisor;
    cleanup(turn_done) struct turn turn = { app, .next_ms = NEVER, .exit_fd = -1 };
    unsigned doubts = open_turn(&turn);
    thread_tiptoe(true);
    int r = apps_get(supervisor->db, app->sandbox, app->name, 0, &turn.row, err);
    if (r == 0 && (r = sandbox_find_any(supervisor->engine, app->sandbox, &turn.sandbox, err)) == 0)
        r = app_turn_run(&turn, err);
    thread_tiptoe(false);

    bool at_rest = r == -ENOTCONN || r == -EIDRM || r == -EREMOTE ||
                   (r < 0 && !turn.row.spec && r == -ESRCH) || (r == -ENOENT && !turn.sandbox);
    if (r == -ECOMM) /* its sandbox may have been frozen meanwhile */
        app->sick = (struct sickness){ 0 };
    if (r < 0) {
        turn.up &= r == -ECOMM;
        turn.next_ms = at_rest ? NEVER : clock_ms() + RETRY_MS;
    }
    close_turn(&turn, doubts);
    return at_rest ? 0 : r;
}

static void *run_turn(void *context)
{
    cleanup(app_done) struct app *app = context;
    struct error err;
    pthread_mutex_lock(&app->lock);
    int r = app_take_turn(app, &err);
    pthread_mutex_unlock(&app->lock);
    if (r < 0 && r != -ECONNRESET && r != -ECOMM)
        log_warn("sandbox %s: app %s: %s", app->sandbox, app->name, err.message);

    HOLD(&app->supervisor->lock);
    app->in_turn = false;
    app->supervisor->turns--;
    ring(app->supervisor);
    return NULL;
}

static void begin_turn(struct app *app)
{
    struct error err;
    if (thread_start_detached(run_turn, app, &err) < 0) {
        app->due_ms = clock_ms() + RETRY_MS;
        return;
    }
    app->due_ms = NEVER;
    app->in_turn = true;
    app->holds++;
    app->supervisor->turns++;
}

static void forget(struct app **link)
{
    struct app *app = *link;
    *link = app->next;
    fd_done(&app->exit_fd);
    pthread_mutex_destroy(&app->lock);
    pthread_cond_destroy(&app->changed);
    free(app);
}

/* Returns when to call it next. Only this frees apps, so no event is about one that has gone. */
static int64_t dispatch(struct supervisor *supervisor, const struct epoll_event *events, int count)
{
    HOLD(&supervisor->lock);
    for (int i = 0; i < count; i++) {
        struct app *ended = events[i].data.ptr;
        if (ended)
            ended->due_ms = 0;
    }
    int64_t now = clock_ms(), next = NEVER;
    for (size_t i = 0; i < APP_BUCKETS; i++) {
        for (struct app **link = &supervisor->apps[i], *app; (app = *link);) {
            if (is_needless(app)) {
                forget(link);
                continue;
            }
            bool may_begin = !app->in_turn && supervisor->turns < TURNS_MAX;
            if (may_begin && app->due_ms <= now)
                begin_turn(app);
            if (may_begin)
                next = MIN(next, app->due_ms);
            link = &app->next;
        }
    }
    return next;
}

static void *supervise(void *context)
{
    struct supervisor *supervisor = context;
    for (int64_t next = NEVER;;) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(supervisor->epoll_fd, events, EVENTS_MAX, deadline_left(next));
        eventfd_read(supervisor->bell_fd, &(eventfd_t){ 0 });
        next = dispatch(supervisor, events, count);
    }
    return NULL;
}

static int enlist(const struct app_row *row, void *supervisor, struct error *err)
{
    cleanup(app_done) struct app *app = NULL;
    if (app_hold(supervisor, row->sandbox, row->name, &app, err) < 0)
        return error_code(err);
    app_prompt(app);
    return 0;
}

static int on_started(void *context, struct sandbox *sandbox, struct error *err)
{
    struct supervisor *supervisor = context;
    int count = apps_list(supervisor->db, sandbox_id(sandbox), enlist, supervisor, err);
    return MIN(count, 0);
}

/* It has resumed, or a new server has found it running. */
static void on_wired(void *context, struct sandbox *sandbox, maybe_unused struct packet_fds *wires)
{
    struct error err;
    if (on_started(context, sandbox, &err) < 0)
        log_warn("sandbox %s: its apps: %s", sandbox_id(sandbox), err.message);
}

/* Returns whether it had any. */
static bool unsettle_all(struct supervisor *supervisor, const char *id)
{
    HOLD(&supervisor->lock);
    bool any = false;
    apps_of(app, supervisor, id)
    {
        unsettle(app);
        any = true;
    }
    return any;
}

/* Apps that a drain stops are to go on elsewhere. */
static void on_stopped(void *context, const char *id)
{
    struct supervisor *supervisor = context;
    struct error err;
    if (unsettle_all(supervisor, id) && cluster_is_shared() && cluster_may_take(&err) < 0 &&
        revivals_add(supervisor->db, id, &err) < 0)
        log_warn("sandbox %s: its apps will wait for a request: %s", id, err.message);
}

int supervisor_start(struct engine *engine, struct supervisor **ret, struct error *err)
{
    static struct supervisor only = {
        .observer = { &only, .started = on_started, .wired = on_wired, .stopped = on_stopped },
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    only.engine = engine;
    only.db = engine_catalog(engine);
    only.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    only.bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (only.epoll_fd < 0 || only.bell_fd < 0 ||
        epoll_ctl(only.epoll_fd, EPOLL_CTL_ADD, only.bell_fd, &(struct epoll_event){ EPOLLIN }) < 0)
        return error_sys(err, "prepare to supervise apps");
    if (thread_start_detached(supervise, &only, err) < 0)
        return error_code(err);
    engine_observe(engine, &only.observer);
    *ret = &only;
    return 0;
}
