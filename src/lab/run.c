/* A participant's run: it waits for its turn, is paid for, repairs, and stores what it found. */
#include "lab/internal.h"

#include "base/text.h"
#include "repair/report.h"
#include "sandbox/checkpoint/checkpoint.h"

#include <sys/eventfd.h>

#define OUTAGE_WAIT_MS 60000
#define OUTAGE_RETRY_MS 250

struct lab_run {
    struct lab *lab;
    struct lab_visit visit;
    json_t *about, *settings;
    struct turn turn;
    pthread_t thread;
    bool has_thread;
    struct repair repair; /* the thread's own */

    int wake_fd;
    pthread_mutex_t lock;
    json_t *news;
    bool ended;
};

/* Takes `data`. */
static void tell(struct lab_run *run, const char *name, json_t *data)
{
    HOLD(&run->lock);
    json_array_append_new(run->news, json_pack("[so]", name, data));
    run->ended = streq(name, "done");
    eventfd_write(run->wake_fd, 1);
}

int lab_run_fd(const struct lab_run *run)
{
    return run->wake_fd;
}

bool lab_run_news(struct lab_run *run, json_t **ret)
{
    HOLD(&run->lock);
    eventfd_t count;
    eventfd_read(run->wake_fd, &count);
    *ret = run->news;
    run->news = json_array();
    return run->ended;
}

static bool is_stopped(void *context)
{
    const struct lab_run *run = context;
    return run->turn.stopped;
}

static void on_event(void *context, const char *type, json_t *data)
{
    struct lab_run *run = context;
    const struct repair *repair = &run->repair;
    if (streq(type, "baseline")) {
        tell(run, type, lab_baseline_json(repair));
    } else if (streq(type, "judged")) {
        tell(run, type, lab_attempt_json(repair, repair->attempt_count - 1));
    } else if (streq(type, "attempt")) {
        tell(run, type, json_pack("{sO}", "number", json_object_get(data, "number")));
        if (!streq(repair->options.model, SEARCH_MODEL))
            queue_idle(&run->lab->queue, &run->turn);
    }
}

static void on_progress(void *run, const char *message)
{
    tell(run, "progress", json_pack("{so}", "message", json_lossy(message, strlen(message))));
}

/* Brings the visit up to date. */
static int refresh(struct lab_run *run, struct error *err)
{
    struct lab_visit now = run->visit;
    if (labs_get(run->lab->db, run->visit.event.id, &now.event, err) < 0 ||
        participants_get(run->lab->db, run->visit.participant.id, &now.participant, err) < 0)
        return error_code(err);
    run->visit = now;
    return 0;
}

/* So that an outage costs neither a result nor a refund. Returns whether there was one. */
static bool await_catalog(struct lab_run *run)
{
    struct error err;
    bool waited = false;
    for (int64_t deadline = clock_ms() + OUTAGE_WAIT_MS;
         refresh(run, &err) == -ECOMM && clock_ms() < deadline; waited = true)
        sleep_ms(OUTAGE_RETRY_MS);
    return waited;
}

static int no_runs_left(struct error *err)
{
    return error_set(err, EDQUOT, "you have no runs left; the host can give you more");
}

static int check_allowed(struct lab_run *run, struct error *err)
{
    const struct lab_visit *visit = &run->visit;
    if (refresh(run, err) < 0 || lab_check_open(&visit->event, err) < 0)
        return error_code(err);
    if (visit->event.paused)
        return error_set(err, EBUSY, "the host has paused runs; your work is saved");
    return lab_runs_left(&visit->event, &visit->participant) ? 0 : no_runs_left(err);
}

static int await_turn(struct lab_run *run, struct error *err)
{
    for (size_t position = 0; (position = queue_wait(&run->lab->queue, &run->turn, position));)
        tell(run, "queued", json_pack("{sI}", "position", (json_int_t)position));
    if (is_stopped(run))
        return error_set(err, ECANCELED, "the run was stopped before its turn, and cost nothing");
    return check_allowed(run, err);
}

static json_t *runs_json(const struct lab_run *run)
{
    return lab_runs_json(&run->visit.event, &run->visit.participant);
}

static int pay(struct lab_run *run, struct error *err)
{
    int paid = participants_spend(run->lab->db, run->visit.participant.id, 1, err);
    if (paid <= 0)
        return paid < 0 ? paid : no_runs_left(err);
    run->visit.participant.used_runs++;
    tell(run, "started", json_pack("{so}", "runs", runs_json(run)));
    return 0;
}

static const char *status_of(const struct lab_run *run)
{
    return run->repair.status == REPAIR_ERROR && run->turn.stopped
               ? "stopped"
               : repair_status_name(run->repair.status);
}

/* A run that completed no evaluation leaves the last result alone. Its price comes back only if the
 * fault is surely not its module's, which could otherwise run for nothing. */
static int settle(struct lab_run *run, struct error *err)
{
    struct db *db = run->lab->db;
    const char *participant = run->visit.participant.id;
    bool outage = await_catalog(run);
    if (!run->repair.baseline.outcomes) {
        bool broken = outage || (!is_stopped(run) && lab_probe(run->lab, true, err) < 0);
        return broken ? participants_spend(db, participant, -1, err) : 0;
    }
    cleanup(json_done) json_t *result = lab_result_json(&run->repair, status_of(run));
    return lab_work_set(db, participant, json_text(run->about, "id"), LAB_WORK_RESULT, result, err);
}

/* The set-up has a network, so it sees only the host's starter. That also lets all share one. */
static int prepare(const struct run *steps, struct task *task, const json_t *settings,
                   struct checkpoint **ret, struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *starter = NULL;
    if (evaluation_prepare(steps, task, &starter, err) < 0 ||
        lab_app_adopt(task, settings, err) < 0)
        return error_code(err);
    struct run from = *steps;
    from.prepared = starter;
    from.deadline = MAX(from.deadline, clock_ms() + steps->evaluation_ms); /* after a long set-up */
    struct file module = *task->patchable[0];
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (evaluation_sandbox(&from, task, &(struct files){ &module, 1 }, &sandbox, err) < 0)
        return error_code(err);
    return checkpoint_create_hidden(sandbox, false, ret, err);
}

static int perform(struct lab_run *run, struct error *err)
{
    const struct lab_config *config = &run->lab->config;
    const struct lab_row *event = &run->visit.event;
    cleanup(task_done) struct full_task *full = NULL;
    if (await_turn(run, err) < 0 || lab_app_task(run->lab, event->id, run->about, &full, err) < 0 ||
        pay(run, err) < 0)
        return error_code(err);
    struct run steps = {
        .engine = config->engine,
        .tenant = DEFAULT_TENANT,
        .deadline = clock_ms() + config->run_ms,
        .evaluation_ms = config->evaluation_ms,
        .watched = true,
        .context = run,
        .cancelled = is_stopped,
        .progress = on_progress,
        .event = on_event,
    };
    cleanup(checkpoint_done) struct checkpoint *prepared = NULL;
    if (prepare(&steps, &full->task, run->settings, &prepared, err) < 0) {
        struct error second; /* the first says more */
        await_catalog(run);
        maybe_unused int undone =
            participants_spend(run->lab->db, run->visit.participant.id, -1, &second);
        return error_code(err);
    }
    steps.prepared = prepared;
    steps.deadline = clock_ms() + config->run_ms;
    run->repair.run = &steps;
    run->repair.full = full;
    full->task.candidates = 1; /* whatever the host's task file says */
    /* A test command's limit would grow with the baseline, which here is a participant's code. */
    full->task.run_ms = full->task.run_ms ?: config->run_ms;
    run->repair.options = (struct repair_options){
        .model = lab_model(event),
        .attempts = (size_t)json_int(run->settings, "attempts"),
        .check_only = !json_flag(run->settings, "repair"),
        .budgets = config->budgets,
        .payer = lab_scope(event),
    };
    repair_run(&run->repair);
    int result = settle(run, err);
    repair_done(&run->repair);
    run->repair.run = NULL;
    return result;
}

static void *work(void *context)
{
    struct lab_run *run = context;
    struct lab *lab = run->lab;
    struct error err;
    cleanup(json_done) json_t *stored = NULL;
    int result = perform(run, &err);
    queue_leave(&lab->queue, &run->turn);
    if (result < 0) {
        run->repair.status = REPAIR_ERROR;
        text_copy(run->repair.message, sizeof(run->repair.message), err.message);
    }
    if (db_sync(lab->db, &err) < 0 || refresh(run, &err) < 0 ||
        lab_work_get(lab->db, run->visit.participant.id, json_text(run->about, "id"),
                     LAB_WORK_RESULT, &stored, &err) < 0) {
        run->repair.status = REPAIR_ERROR;
        text_copy(run->repair.message, sizeof(run->repair.message), err.message);
    }
    const char *message = run->repair.message;
    tell(run, "done",
         json_pack("{ss so so sO?}", "status", status_of(run), "message",
                   json_lossy(message, strlen(message)), "runs", runs_json(run), "result", stored));
    return NULL;
}

int lab_run_start(struct lab *lab, const struct lab_visit *visit, const char *app, json_t *settings,
                  struct lab_run **ret, struct error *err)
{
    cleanup(lab_run_done) struct lab_run *run = calloc(1, sizeof(*run));
    if (!run)
        return error_memory(err);
    run->lab = lab;
    run->visit = *visit;
    text_copy(run->turn.participant, sizeof(run->turn.participant), visit->participant.id);
    text_copy(run->turn.event, sizeof(run->turn.event), visit->event.id);
    pthread_mutex_init(&run->lock, NULL);
    run->news = json_array();
    run->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (run->wake_fd < 0)
        return error_sys(err, "make an eventfd");
    if (lab_check_here(visit->event.id, err) < 0 ||
        lab_settings_save(lab, visit, app, settings, err) < 0 ||
        lab_app_find(lab, visit->event.id, app, &run->about, err) < 0 ||
        lab_settings(lab, visit->participant.id, run->about, &run->settings, err) < 0)
        return error_code(err);
    /* Again, since another browser may have saved in between. */
    if (json_object_update(run->settings, settings) < 0)
        return error_memory(err);
    if (check_allowed(run, err) < 0 || lab_probe(lab, false, err) < 0 ||
        queue_join(&lab->queue, &run->turn, err) < 0)
        return error_code(err);
    if ((errno = pthread_create(&run->thread, NULL, work, run)))
        return error_sys(err, "start a thread");
    run->has_thread = true;
    *ret = take_ptr(&run);
    return 0;
}

void lab_run_done(struct lab_run **pointer)
{
    cleanup(mem_done) struct lab_run *run = take_ptr(pointer);
    if (!run)
        return;
    if (run->has_thread) {
        queue_stop(&run->lab->queue, &run->turn);
        pthread_join(run->thread, NULL);
    }
    queue_leave(&run->lab->queue, &run->turn);
    json_decref(run->about);
    json_decref(run->settings);
    json_decref(run->news);
    fd_done(&run->wake_fd);
}

int lab_run_stop(struct lab *lab, const struct lab_visit *visit, struct error *err)
{
    if (lab_check_here(visit->event.id, err) < 0)
        return error_code(err);
    queue_stop_all(&lab->queue, visit->participant.id);
    queue_has(&lab->queue, visit->participant.id);
    return 0;
}
