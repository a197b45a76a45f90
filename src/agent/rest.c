/* Checkpoints and sleep, on a thread of their own, so that they take the model's time and not the
 * loop's. The turn's own thread leaves the sandbox alone meanwhile. */
#include "sandbox/rest.h"
#include "agent/internal.h"
#include "base/io.h"
#include "base/log.h"

#include <sys/eventfd.h>

#define NAP_AFTER_MS 8 /* a wait shorter than this is not worth a wake */
#define BRISK_MS 200   /* a model that last took less gets so long before the sandbox sleeps */
#define NAP_RETRY_MOST_MS 2000

int turn_keep_checkpoint(struct turn *turn, const char *id, struct error *err)
{
    return MIN(agent_checkpoints_add(turn_agents(turn)->db, turn->agent->id, id, err), 0);
}

static int claim(void *turn, const char *id, struct error *err)
{
    return turn_keep_checkpoint(turn, id, err);
}

struct checkpoint_label turn_label(struct turn *turn, const char *name)
{
    return (struct checkpoint_label){ name, .claim = claim, .context = turn };
}

int turn_mark_base(struct turn *turn, struct sandbox *sandbox, struct error *err)
{
    const struct checkpoint_label label = turn_label(turn, NULL);
    cleanup(checkpoint_done) struct checkpoint *base = NULL;
    if (checkpoint_create(sandbox, &label, &base, err) < 0)
        return error_code(err);
    return json_object_set_new(turn->memory, "base", json_string(base->row.id)) < 0
               ? error_memory(err)
               : 0;
}

static int save(struct turn *turn, struct error *err)
{
    struct agent_row row = agent_snapshot(turn->agent);
    const struct checkpoint_label label = turn_label(turn, NULL);
    cleanup(checkpoint_done) struct checkpoint *last = NULL, *made = NULL;
    int r = checkpoint_find(turn_config(turn)->kit.engine, row.tenant, NULL, row.checkpoint, &last,
                            err);
    if ((r < 0 && r != -ESRCH) ||
        checkpoint_create_if_changed(turn->sandbox, &label, last, &made, err) < 0)
        return error_code(err);
    if (!made)
        return 0;
    const char *id = made->row.id;
    json_int_t step = turn_totals(turn).steps;
    if (turn_record(turn, "checkpoint", "none", json_pack("{ss sI}", "id", id, "step", step),
                    json_pack("{ss}", "checkpoint", id), err) < 0)
        return error_code(err);
    return 0;
}

/* The work is worth more than the means to undo it, so the turn goes on. */
void turn_save_files(struct turn *turn)
{
    struct error err;
    if (!turn->sandbox || !turn->unsaved || turn_is_suspended(turn))
        return;
    turn->unsaved = false;
    turn->save_failed = save(turn, &err) < 0;
    if (!turn->save_failed || err.code == EIDRM || turn_is_suspended(turn))
        return;
    turn->unsaved = err.code == ECOMM;
    if (turn_report(turn, "checkpoint_failed", "none", json_pack("{so}", "error", error_show(&err)),
                    &err) < 0 &&
        !turn_is_suspended(turn))
        log_warn("agent %s: %s", turn->agent->id, err.message);
}

static void *rest(void *context)
{
    struct turn *turn = context;
    struct error err;
    bool brisk = turn->rest.saves && turn->thought_ms < BRISK_MS;
    int64_t next = clock_ms() + (brisk ? BRISK_MS : NAP_AFTER_MS);
    if (turn->rest.saves)
        turn_save_files(turn);
    for (int64_t wait_ms = NAP_AFTER_MS;
         fd_wait(turn->rest.end_fd, POLLIN, next, &err) == -ETIMEDOUT &&
         sandbox_nap(turn->sandbox, &err) == -EBUSY;
         wait_ms = MIN(2 * wait_ms, NAP_RETRY_MOST_MS))
        next = clock_ms() + wait_ms;
    return NULL;
}

void rest_begin(struct turn *turn, bool save)
{
    struct rest *state = &turn->rest;
    if (!turn->sandbox || state->under_way)
        return;
    *state = (struct rest){ .saves = save, .end_fd = eventfd(0, EFD_CLOEXEC) };
    state->under_way = state->end_fd >= 0 && pthread_create(&state->thread, NULL, rest, turn) == 0;
    if (state->under_way)
        return;
    fd_done(&state->end_fd);
    if (save)
        turn_save_files(turn);
}

void rest_end(struct turn *turn)
{
    struct rest *state = &turn->rest;
    if (!state->under_way)
        return;
    eventfd_write(state->end_fd, 1);
    pthread_join(state->thread, NULL);
    fd_done(&state->end_fd);
    state->under_way = false;
}
