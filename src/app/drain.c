/* The end of a release's sandbox. The catalog says which have to go, so a crash loses none. */
#include "app/deploy_internal.h"
#include "base/log.h"
#include "sandbox/rest.h"

#define PERIOD_MS 50
#define RETRY_MS 5000

/* The app gets its SIGTERM. If it cannot, or its log cannot be had, the sandbox goes all the same.
 */
static int keep_last_words(struct deploys *deploys, const struct release_row *row,
                           struct sandbox *sandbox, struct error *err)
{
    cleanup(app_log_done) struct app_log log = { 0 };
    if (app_stop(deploys->supervisor, sandbox, RELEASE_APP, err) < 0 ||
        app_read_log(deploys->supervisor, sandbox, RELEASE_APP, &log, err) < 0)
        return 0;
    cleanup(json_done) json_t *kept = json_pack("{s:s, s:I, s:O}", "text", buf_str(&log.text),
                                                "end", (json_int_t)log.end, "errors", log.errors);
    return releases_put_log(deploys->db, row->id, kept, err);
}

/* Returns 1 while it still has requests. */
static int retire(struct deploys *deploys, const struct release_row *row, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    int r = release_find_sandbox(deploys, row, &sandbox, err);
    if (r < 0 && r != -ENOENT)
        return r == -EREMOTE ? 0 : r; /* its own node sees to it */
    pthread_rwlock_wrlock(&deploys->routing);
    pthread_rwlock_unlock(&deploys->routing);
    if (sandbox && clock_wall_ms() < row->drain_until_ms && sandbox_is_shared(sandbox))
        return 1;
    /* Without the sync, a power cut could bring back a live release without its files. */
    if (sandbox &&
        (db_sync(deploys->db, err) < 0 || keep_last_words(deploys, row, sandbox, err) < 0 ||
         sandbox_delete(sandbox, err) < 0))
        return error_code(err);
    return releases_settle(deploys->db, row, err) < 0 ? error_code(err) : 0;
}

/* Returns how long to wait before the next, or 0 if none is needed. */
static int sweep(struct deploys *deploys)
{
    HOLD(&deploys->sweeping);
    cleanup(release_row_done) struct release_row row = { 0 };
    struct error err;
    int found, wait_ms = 0;
    while ((found = releases_next_spent(deploys->db, row.id, &row, &err)) > 0) {
        int r = retire(deploys, &row, &err);
        if (r < 0 && r != -ECOMM)
            log_warn("release %s: %s", row.id, err.message);
        wait_ms = MAX(wait_ms, r < 0 ? RETRY_MS : r * PERIOD_MS);
    }
    return found < 0 ? RETRY_MS : wait_ms;
}

static void *keep_sweeping(void *context)
{
    struct deploys *deploys = context;
    unsigned seen;
    do {
        seen = deploys->sweeps_asked;
        for (int wait_ms; (wait_ms = sweep(deploys)) > 0;)
            sleep_ms(wait_ms);
    } while (!atomic_compare_exchange_strong(&deploys->sweeps_asked, &seen, 0));
    return NULL;
}

void drain_soon(struct deploys *deploys)
{
    struct error err;
    if (deploys->sweeps_asked++ == 0 && thread_start_detached(keep_sweeping, deploys, &err) < 0) {
        deploys->sweeps_asked = 0; /* the next deploy, or the next server, tries again */
        log_warn("remove old releases: %s", err.message);
    }
}

void drain_now(struct deploys *deploys)
{
    if (sweep(deploys) > 0)
        drain_soon(deploys);
}
