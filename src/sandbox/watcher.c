/* Changes wait in the watch's socket, and behind that in the sandbox's kernel queue. */
#include "sandbox/watcher.h"

#include "base/lock.h"
#include "base/text.h"
#include "sandbox/files_internal.h"
#include "sandbox/guest_link_internal.h"

#define COLLECTED_MAX 20000 /* events in one call */

struct watcher {
    struct watcher *next;
    char sandbox[ID_SIZE], id[ID_SIZE];
    unsigned holders; /* the list, and each call that uses it */

    pthread_mutex_t turn; /* guards the rest */
    struct watch *watch;  /* NULL once the directory has gone */
    bool asked;           /* a "caught_up" is on its way */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct watcher *watchers;

static void release_locked(struct watcher *watcher)
{
    if (--watcher->holders > 0)
        return;
    watch_done(&watcher->watch);
    pthread_mutex_destroy(&watcher->turn);
    free(watcher);
}

static void watcher_done(struct watcher **watcher)
{
    HOLD(&lock);
    if (*watcher)
        release_locked(take_ptr(watcher));
}

static int unknown(const char *id, struct error *err)
{
    return error_set(err, ENOENT, "watcher with id %.64s not found", id);
}

static int enlist(struct watcher *watcher, struct error *err)
{
    HOLD(&lock);
    size_t count = 0;
    for (const struct watcher *other = watchers; other; other = other->next)
        count += streq(other->sandbox, watcher->sandbox);
    if (count >= WATCHERS_MAX)
        return error_set(err, EOVERFLOW, "the sandbox has %d watchers: stop one", WATCHERS_MAX);
    watcher->holders++;
    watcher->next = watchers;
    watchers = watcher;
    return 0;
}

/* All of the sandbox's, for a NULL `id`. Returns whether there were any. */
static bool unlist(const char *sandbox, const char *id)
{
    HOLD(&lock);
    bool found = false;
    for (struct watcher **link = &watchers, *watcher; (watcher = *link);) {
        if (!streq(watcher->sandbox, sandbox) || (id && !streq(watcher->id, id))) {
            link = &watcher->next;
            continue;
        }
        *link = watcher->next;
        release_locked(watcher);
        found = true;
    }
    return found;
}

static struct watcher *find(const char *sandbox, const char *id)
{
    HOLD(&lock);
    for (struct watcher *watcher = watchers; watcher; watcher = watcher->next)
        if (streq(watcher->sandbox, sandbox) && streq(watcher->id, id)) {
            watcher->holders++;
            return watcher;
        }
    return NULL;
}

int watcher_create(const struct behalf *who, const json_t *request, char ret_id[static ID_SIZE],
                   struct error *err)
{
    cleanup(watcher_done) struct watcher *watcher = malloc(sizeof(*watcher));
    if (!watcher)
        return error_memory(err);
    *watcher = (struct watcher){ .holders = 1, .turn = PTHREAD_MUTEX_INITIALIZER };
    text_copy(watcher->sandbox, ID_SIZE, sandbox_id(who->sandbox));
    random_id(watcher->id);
    if (files_watch(who, request, &watcher->watch, err) < 0)
        return error_code(err);
    /* Under the sandbox's lock, so that watchers_drop() either has come or will find it. */
    HOLD(&who->sandbox->lock);
    if (!who->sandbox->awake)
        return error_set(err, who->sandbox->deleted ? EIDRM : ECONNRESET,
                         "the sandbox has stopped");
    text_copy(ret_id, ID_SIZE, watcher->id);
    return enlist(watcher, err);
}

static int collect(struct watcher *watcher, struct sandbox *sandbox, watcher_visitor *visit,
                   void *context, struct error *err)
{
    HOLD(&watcher->turn);
    if (watcher->watch)
        watch_adopt(watcher->watch, sandbox);
    int64_t deadline = clock_ms() + GUEST_ANSWER_MS;
    bool is_fresh = false; /* the question is this call's, not one that an earlier left open */
    for (size_t count = 0; watcher->watch && count < COLLECTED_MAX; count++) {
        if (!watcher->asked) {
            if (watch_catch_up(watcher->watch, err) < 0)
                return error_code(err);
            watcher->asked = is_fresh = true;
        }
        const char *name;
        cleanup(json_done) json_t *event = NULL;
        int r = watch_next(watcher->watch, deadline, &name, &event, err);
        if (r == -ENOENT) {
            watch_done(&watcher->watch);
            return visit(context, "gone", NULL, err);
        }
        if (r < 0)
            return r;
        watcher->asked = !streq(name, "caught_up");
        if (!watcher->asked && is_fresh)
            break;
        if ((streq(name, "change") || streq(name, "overflow")) &&
            visit(context, name, event, err) < 0)
            return error_code(err);
    }
    return 0;
}

int watcher_collect(struct sandbox *sandbox, const char *id, watcher_visitor *visit, void *context,
                    struct error *err)
{
    cleanup(watcher_done) struct watcher *watcher = find(sandbox_id(sandbox), id);
    return watcher ? collect(watcher, sandbox, visit, context, err) : unknown(id, err);
}

int watcher_remove(struct sandbox *sandbox, const char *id, struct error *err)
{
    return unlist(sandbox_id(sandbox), id) ? 0 : unknown(id, err);
}

void watchers_drop(const char *sandbox)
{
    unlist(sandbox, NULL);
}
