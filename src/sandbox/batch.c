#include "sandbox/batch.h"

#include "sandbox/internal.h"

struct batch {
    void (*work)(size_t index, void *context);
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *work_through(void *context)
{
    struct batch *batch = context;
    for (size_t i; (i = batch->next++) < batch->count;)
        batch->work(i, batch->context);
    return NULL;
}

void batch_run(size_t count, size_t threads, void (*work)(size_t index, void *context),
               void *context)
{
    struct batch batch = { work, context, count };
    threads_run(MIN(MIN(threads, BATCH_THREADS), count), work_through, &batch);
}

struct errand {
    struct engine *engine;
    const char *ids;
    sandbox_chore *chore;
    struct error *err; /* written by whoever sets `failed` */
    atomic_bool failed, cut_off;
};

static int do_chore(const struct errand *errand, const char *id, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    int r = sandbox_find_any(errand->engine, id, &sandbox, err);
    if (r < 0)
        return r == -ENOENT || r == -EREMOTE ? 0 : r;
    sandbox->chores++;
    r = errand->chore(sandbox, err);
    sandbox->chores--;
    return sandbox->deleted ? 0 : r;
}

static void run_errand(size_t index, void *context)
{
    struct errand *errand = context;
    const char *id = errand->ids + index * ID_SIZE;
    struct error err;
    if (errand->cut_off || do_chore(errand, id, &err) >= 0)
        return;
    errand->cut_off |= err.code == ECOMM;
    if (!atomic_exchange(&errand->failed, true))
        error_format(errand->err, err.code, "sandbox %s: %s", id, err.message);
}

int batch_each(struct engine *engine, const struct buf *ids, sandbox_chore *chore, size_t threads,
               struct error *err)
{
    struct errand errand = { engine, ids->data, chore, err };
    batch_run(ids->len / ID_SIZE, threads, run_errand, &errand);
    return errand.failed ? error_code(err) : 0;
}
