/* One look at an app: its row against the guest's record of its process. A turn can be cut short
 * anywhere, even by the server's death, and the next goes on from what it finds. */
#include "app/internal.h"
#include "cluster/cluster.h"
#include "metrics/figures.h"

#include <fcntl.h>

#define BACK_OFF_MS 250 /* doubled for each try */
#define PROBE_MIN_MS 5
#define PROBE_MAX_MS 250
#define PROBES_PER_AGE 10 /* so a start is noticed within a tenth of what it took */
#define FAILED_CHECKS_MAX 3

static bool may_run(const struct app_row *row)
{
    return row->state == APP_STARTING || row->state == APP_RUNNING;
}

static int enter(struct turn *turn, enum app_state state, struct error *err)
{
    turn->row.state = state;
    turn->up = state == APP_RUNNING;
    turn->changed = true;
    return apps_update(turn->app->supervisor->db, &turn->row, err);
}

/* Takes over `failure`. */
static int fail(struct turn *turn, json_t *failure, struct error *err)
{
    struct app_row *row = &turn->row;
    if (!failure)
        return error_memory(err);
    json_decref(row->failure);
    row->failure = failure;
    row->crashes += may_run(row);
    figure_add(FIGURE_APP_CRASHES, may_run(row));
    if (row->tries == APP_RESTARTS_MAX)
        return enter(turn, APP_FAILED, err);
    row->retry_ms = clock_wall_ms() + (BACK_OFF_MS << row->tries++);
    row->restarts++;
    figure_add(FIGURE_APP_RESTARTS, 1);
    return enter(turn, APP_WAITING, err);
}

/* Returns whether that changed the row. */
static bool forgive(struct app_row *row, int64_t healthy_until_ms)
{
    if (!row->tries || !row->healthy_ms ||
        healthy_until_ms - row->healthy_ms < spec_number(row->spec, "stable_s") * 1000)
        return false;
    row->tries = 0;
    return true;
}

static int look(struct turn *turn, struct error *err)
{
    int found =
        log_catch_up(turn->app->supervisor->db, turn->sandbox, &turn->row, &turn->process, err);
    turn->has_process = found > 0;
    return found;
}

static int adopt(struct turn *turn, struct error *err)
{
    turn->row.run_ms = turn->process.started_ms;
    turn->row.healthy_ms = 0;
    turn->row.starts++;
    turn->app->sick = (struct sickness){ 0 };
    return enter(turn, APP_STARTING, err);
}

static int judge_end(struct turn *turn, struct error *err)
{
    struct app_row *row = &turn->row;
    if (turn->has_process)
        forgive(row, turn->app->sick.checks ? turn->app->sick.since_ms : turn->process.ended_ms);
    if (!turn->has_process || turn->process.killed) { /* by sleep, a restore or a reboot */
        row->retry_ms = 0;
        return enter(turn, APP_WAITING, err);
    }
    cleanup(json_done) json_t *error = log_last_error(turn->app->supervisor->db, row);
    return fail(turn, failure_by_exit(row, &turn->process.exit, error), err);
}

static int note_health(struct turn *turn, struct error *err)
{
    struct app_row *row = &turn->row;
    turn->app->sick = (struct sickness){ 0 };
    turn->up = true;
    if (row->state == APP_RUNNING && !forgive(row, clock_wall_ms()))
        return 0;
    if (!row->healthy_ms) {
        row->healthy_ms = clock_wall_ms();
        figure_observe(FIGURE_APP_START, (row->healthy_ms - row->run_ms) * 1000);
    }
    return enter(turn, APP_RUNNING, err);
}

/* Checks come faster while requests wait, which must not hasten its end. */
static bool is_past_hope(struct turn *turn)
{
    const struct app_row *row = &turn->row;
    struct sickness *sick = &turn->app->sick;
    int64_t now = clock_wall_ms();
    if (sick->checks++ == 0)
        sick->since_ms = now;
    if (row->state == APP_STARTING)
        return now - row->run_ms >= spec_number(row->spec, "start_timeout_s") * 1000;
    return sick->checks >= FAILED_CHECKS_MAX &&
           now - sick->since_ms >=
               (FAILED_CHECKS_MAX - 1) * spec_number(row->spec, "health_interval_ms");
}

static int examine(struct turn *turn, struct error *err)
{
    struct app_row *row = &turn->row;
    int health = health_check(turn->sandbox, row->port, json_text(row->spec, "health"), err);
    if (health < 0)
        return health;
    if (health_is_good(health))
        return note_health(turn, err);
    if (cluster_check(err) < 0)
        return error_code(err);
    if (!is_past_hope(turn))
        return 0;
    if (look(turn, err) < 0) /* the check itself may have caused an error */
        return error_code(err);
    forgive(row, turn->app->sick.since_ms);
    cleanup(json_done) json_t *error = log_last_error(turn->app->supervisor->db, row);
    return fail(turn, failure_by_health(row, health, error), err);
}

/* Also after an exit: what is left of its tree may have the port. */
static int clear_away(struct turn *turn, struct error *err)
{
    char id[APP_PROCESS_ID_SIZE];
    int r = process_kill(turn->sandbox, app_process_id(&turn->row, id), &turn->process, err);
    return r < 0 && r != -ESRCH ? r : look(turn, err);
}

static int write_env(const struct app_row *row, json_t *items, struct error *err)
{
    /* Python would keep its output from a pipe for thousands of bytes. */
    int failed = json_array_append_new(items, json_string("PYTHONUNBUFFERED=1"));
    const char *name;
    const json_t *value;
    json_object_foreach(json_object_get(row->spec, "env"), name, value)
        failed |=
            json_array_append_new(items, json_sprintf("%s=%s", name, json_string_value(value)));
    failed |= json_array_append_new(items, json_sprintf("PORT=%u", row->port));
    return failed ? error_memory(err) : 0;
}

static int start_process(struct turn *turn, struct error *err)
{
    const struct app_row *row = &turn->row;
    int health = health_check(turn->sandbox, row->port, "", err);
    if (health != HEALTH_CLOSED) /* it would pass for healthy */
        return health < 0
                   ? health
                   : error_set(err, EADDRINUSE, "another process listens on port %u", row->port);
    cleanup(json_done) json_t *items = json_array();
    if (write_env(row, items, err) < 0)
        return error_code(err);
    cleanup(mem_done) const char **env = json_texts(items);
    if (!env)
        return error_memory(err);

    char id[APP_PROCESS_ID_SIZE];
    const char *command = json_text(row->spec, "command");
    const struct process_spec spec = {
        .argv = (const char *[]){ "eval", "exec 2>&1\n", command, NULL },
        .env = env,
        .cwd = json_string_value(json_object_get(row->spec, "cwd")),
        .id = app_process_id(row, id),
        .label = command,
        .background = true,
        .dispensable = true,
    };
    cleanup(process_done) struct process *process = NULL;
    if (process_start(turn->sandbox, &spec, &process, err) < 0)
        return error_code(err);
    turn->process = *process_record(process);
    return 0;
}

static int launch(struct turn *turn, struct error *err)
{
    int r = start_process(turn, err);
    if (r == -ENOTCONN || r == -ECONNRESET || r == -EIDRM ||
        r == -ECOMM) /* no fault of the app's */
        return r;
    return r < 0 ? fail(turn, failure_to_launch(err), err) : adopt(turn, err);
}

/* Only the connection is kept, since a handle would keep the sandbox awake. */
static int watch_for_exit(struct turn *turn, struct error *err)
{
    char id[APP_PROCESS_ID_SIZE];
    cleanup(process_done) struct process *process = NULL;
    if (process_watch(turn->sandbox, app_process_id(&turn->row, id),
                      &(struct process_watch){ .quiet = true }, &process, err) < 0)
        return error_code(err);
    turn->exit_fd = fcntl(process_fd(process), F_DUPFD_CLOEXEC, 0);
    return turn->exit_fd < 0 ? error_sys(err, "watch the process") : 0;
}

static int64_t next_turn(const struct turn *turn)
{
    const struct app_row *row = &turn->row;
    int64_t now = clock_wall_ms();
    if (row->state == APP_WAITING)
        return clock_ms() + MIN(row->retry_ms - now, BACK_OFF_MS << APP_RESTARTS_MAX);
    if (!may_run(row))
        return NEVER;
    if (turn->up)
        return clock_ms() + spec_number(row->spec, "health_interval_ms");
    int64_t age = now - (row->state == APP_RUNNING ? turn->app->sick.since_ms : row->run_ms);
    return clock_ms() + MAX(MIN(age / PROBES_PER_AGE, PROBE_MAX_MS), PROBE_MIN_MS);
}

int app_turn_run(struct turn *turn, struct error *err)
{
    struct app_row *row = &turn->row;
    if (look(turn, err) < 0)
        return error_code(err);
    bool unrecorded = turn->has_process && turn->process.started_ms != row->run_ms;
    if (unrecorded && row->state == APP_WAITING && adopt(turn, err) < 0)
        return error_code(err);
    bool lives = turn->has_process && !turn->process.ended_ms;
    if (may_run(row) && (lives ? examine : judge_end)(turn, err) < 0)
        return error_code(err);
    if (!may_run(row) && turn->has_process && clear_away(turn, err) < 0)
        return error_code(err);
    if (row->state == APP_WAITING && row->retry_ms <= clock_wall_ms() && launch(turn, err) < 0)
        return error_code(err);
    if (may_run(row) && watch_for_exit(turn, err) < 0)
        return error_code(err);
    turn->up &= row->state == APP_RUNNING;
    turn->next_ms = next_turn(turn);
    return 0;
}

void turn_done(struct turn *turn)
{
    /* A first start is given its time. Nothing else here counts as activity. */
    bool starting = turn->row.state == APP_STARTING && turn->row.tries == 0;
    (starting ? sandbox_done : sandbox_leave)(&turn->sandbox);
    app_row_done(&turn->row);
    fd_done(&turn->exit_fd);
}
