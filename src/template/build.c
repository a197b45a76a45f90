#include "template/build.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/counters.h"
#include "image/recipe.h"
#include "metrics/drain.h"
#include "sandbox/usage/disk.h"
#include "template/uploads.h"

#define LINE_MAX_BYTES 2000
#define TURN_CHECK_MS 1000 /* for builds that end on other nodes */
#define OUTAGE_PAUSE_MS 1000
#define LINE_COST 64 /* what a line takes besides its text */

struct job {
    struct engine *engine;
    struct build_row row;
    json_t *tags, *plan;
    uint64_t bytes_max;
    char step[24];       /* as E2B names them: "base", a number, or "finalize" */
    struct buf lines[2]; /* unfinished, of standard output and of standard error */
    int64_t logged;
    size_t log_bytes;
    struct seat started, running;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_ended = PTHREAD_COND_INITIALIZER;

static int enlist(struct job *job, struct error *err)
{
    int r = seat_take(&job->started, BUILDS_STARTED_MAX, err, "builds:%s", job->row.tenant);
    if (r == 0)
        return error_set(err, EAGAIN, "a tenant may have %d builds under way", BUILDS_STARTED_MAX);
    return MIN(r, 0);
}

/* It waits out an outage too. */
static void await_turn(struct job *job)
{
    HOLD(&lock);
    struct error err;
    while (seat_take(&job->running, BUILDS_RUNNING_MAX, &err, "building:%s", job->row.tenant) <=
           0) {
        struct timespec until = deadline_timespec(clock_ms() + TURN_CHECK_MS);
        pthread_cond_clockwait(&job_ended, &lock, CLOCK_MONOTONIC, &until);
    }
}

static void job_done(struct job **pointer)
{
    cleanup(mem_done) struct job *job = take_ptr(pointer);
    if (!job)
        return;
    json_done(&job->tags);
    json_done(&job->plan);
    for (size_t i = 0; i < ARRAY_LEN(job->lines); i++)
        buf_done(&job->lines[i]);
    seat_leave(&job->running);
    seat_leave(&job->started);
    HOLD(&lock);
    pthread_cond_broadcast(&job_ended);
}

static int check_wanted(const struct job *job, struct error *err)
{
    int r = builds_exists(engine_catalog(job->engine), job->row.id, err);
    return r == 0 ? error_set(err, ECANCELED, "the template was deleted") : MIN(r, 0);
}

static int say(struct job *job, const char *level, const char *message, struct error *err)
{
    struct build_line line = { job->logged++, level, job->step, message };
    int r = build_logs_add(engine_catalog(job->engine), job->row.id, &line, err);
    return MIN(r, 0);
}

static int end_line(struct job *job, struct buf *line, struct error *err)
{
    int r = 0;
    if (line->len > 0 && job->log_bytes < BUILD_LOG_MAX) {
        job->log_bytes += line->len + LINE_COST;
        r = job->log_bytes < BUILD_LOG_MAX
                ? say(job, "info", buf_str(line), err)
                : say(job, "warn", "The log is full: the rest of the output is left out", err);
    }
    buf_clear(line);
    return r;
}

static int end_lines(struct job *job, struct error *err)
{
    return end_line(job, &job->lines[0], err) < 0 ? error_code(err)
                                                  : end_line(job, &job->lines[1], err);
}

static void enter_step(struct job *job, size_t number)
{
    if (number == 0 || number > json_array_size(json_object_get(job->plan, "steps")))
        text_copy(job->step, sizeof(job->step), number ? "finalize" : "base");
    else
        text_format(job->step, sizeof(job->step), "%zu", number);
}

static int on_step(void *context, const json_t *step, struct error *err)
{
    struct job *job = context;
    if (end_lines(job, err) < 0 || check_wanted(job, err) < 0)
        return error_code(err);
    enter_step(job, (size_t)json_int(step, "number"));
    char title[LINE_MAX_BYTES];
    text_format(title, sizeof(title), "%s[%s] %s", json_flag(step, "cached") ? "CACHED " : "",
                job->step, json_text(step, "instruction"));
    return say(job, "info", title, err);
}

static int on_output(void *context, bool is_stderr, const char *data, size_t len, struct error *err)
{
    struct job *job = context;
    struct buf *line = &job->lines[is_stderr];
    for (size_t i = 0; i < len && job->log_bytes < BUILD_LOG_MAX; i++) {
        bool ends = data[i] == '\n' || data[i] == '\r' || data[i] == '\0';
        if ((ends || line->len == LINE_MAX_BYTES) && end_line(job, line, err) < 0)
            return error_code(err);
        if (!ends)
            buf_addc(line, data[i]);
    }
    return check_wanted(job, err);
}

static int on_wait(void *job, int fd, int64_t deadline, struct error *err)
{
    return check_wanted(job, err) < 0 ? error_code(err) : fd_wait(fd, POLLIN, deadline, err);
}

static int open_files(void *context, const char *hash, struct error *err)
{
    return upload_open(((struct job *)context)->row.tenant, hash, err);
}

static int choose_base(const struct job *job, struct template_choice *ret, struct error *err)
{
    const char *image = json_text(job->plan, "fromImage");
    if (!*image)
        return template_choose(job->engine, job->row.tenant, json_text(job->plan, "fromTemplate"),
                               ret, err);
    int r = template_choose(job->engine, job->row.tenant, image, ret, err);
    if (r == -ENOENT && (streq(image, "e2bdev/base") || streq(image, "e2bdev/base:latest")))
        return template_choose(job->engine, job->row.tenant, "base", ret, err);
    if (r == -ENOENT)
        return error_set(err, ENOENT,
                         "there is no image %s here: fetch it with `bothy image pull %s`", image,
                         image);
    return r;
}

static const char *optional(const json_t *plan, const char *name)
{
    return *json_text(plan, name) ? json_text(plan, name) : NULL;
}

static int make_draft(struct job *job, const char *draft, struct error *err)
{
    struct template_choice base;
    enter_step(job, 0);
    if (check_wanted(job, err) < 0 || choose_base(job, &base, err) < 0)
        return error_code(err);
    struct image_order order = { job->engine, job->row.tenant, draft, .bytes_max = job->bytes_max };
    struct recipe recipe = {
        .base = base.image,
        .inherits_user = !optional(job->plan, "fromImage"),
        .steps = json_object_get(job->plan, "steps"),
        .start = optional(job->plan, "startCmd"),
        .ready = optional(job->plan, "readyCmd"),
        .instance_type = job->row.instance_type,
        .label = job->row.id,
        .no_cache = json_flag(job->plan, "force"),
        .open_files = open_files,
        .context = job,
    };
    size_t at = 0;
    int r = recipe_build(&order, &recipe,
                         &(struct build_watcher){ job, on_step, on_output, on_wait }, &at, err);
    struct error second;
    if (end_lines(job, &second) < 0)
        log_warn("build %s: %s", job->row.id, second.message);
    enter_step(job, at);
    return r;
}

/* A template whose commands fail must fail here, and not in each sandbox. */
static int try_out(struct job *job, const char *draft, const json_t *config, struct error *err)
{
    if (!json_object_get(config, "start") && !json_object_get(config, "ready"))
        return 0;
    struct sandbox_spec spec = {
        .tenant = job->row.tenant,
        .keeper = "build",
        .image = draft,
        .instance_type = job->row.instance_type,
        .ephemeral = true,
    };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (say(job, "info", "[finalize] Trying the start and ready commands", err) < 0)
        return error_code(err);
    return sandbox_create(job->engine, &spec, &sandbox, err);
}

static int publish(struct job *job, const char *draft, struct error *err)
{
    cleanup(layer_done) struct layer layer = { 0 };
    cleanup(json_done) json_t *config = NULL;
    if (image_hold(job->engine, job->row.tenant, draft, &layer, &config, err) < 0)
        return error_code(err);
    struct error second;
    int r = try_out(job, draft, config, err);
    if (image_remove(job->engine, job->row.tenant, draft, &second) < 0)
        log_warn("build %s: %s", job->row.id, second.message);
    HOLD(&template_naming);
    if (r < 0 || check_wanted(job, err) < 0 ||
        template_tag(&layer, job->row.template, job->tags, err) < 0)
        return error_code(err);
    return builds_end(engine_catalog(job->engine), job->row.id, layer.row.id, "", "", err);
}

static int record_failure(const struct job *job, const char *draft, const char *reason,
                          struct error *err)
{
    struct db *db = engine_catalog(job->engine);
    if (images_delete(db, job->row.tenant, draft, err) < 0)
        return error_code(err);
    return builds_end(db, job->row.id, "", job->step, reason, err);
}

static void perform(struct job *job)
{
    char draft[IMAGE_NAME_SIZE];
    text_format(draft, sizeof(draft), BUILD_DRAFT_PREFIX "%s", job->row.id);
    await_turn(job);
    struct error why, err;
    if (make_draft(job, draft, &why) >= 0 && publish(job, draft, &why) >= 0)
        return;
    if (say(job, "error", why.message, &err) < 0)
        log_warn("build %s: %s", job->row.id, err.message);
    /* Nobody else ends a build whose node lives, so this outlasts an outage. */
    int r;
    while ((r = record_failure(job, draft, why.message, &err)) == -ECOMM)
        sleep_ms(OUTAGE_PAUSE_MS);
    if (r < 0)
        log_warn("build %s: %s", job->row.id, err.message);
}

static void *run_job(void *context)
{
    cleanup(job_done) struct job *job = context;
    perform(job);
    work_end();
    return NULL;
}

int template_build_request(struct engine *engine, struct build_row *row, const json_t *tags,
                           struct error *err)
{
    uint8_t bytes[16];
    random_bytes(bytes, sizeof(bytes));
    build_id_format(bytes, row->id);
    cleanup(buf_done) struct buf text = { 0 };
    if (disk_check_room(engine, row->tenant, err) < 0 || db_json_text(&text, tags, err) < 0)
        return error_code(err);
    return builds_add(engine_catalog(engine), row, text.data, err);
}

int template_build_start(struct engine *engine, const struct build_row *row, const json_t *tags,
                         const json_t *plan, uint64_t bytes_max, struct error *err)
{
    if (!optional(plan, "fromImage") == !optional(plan, "fromTemplate"))
        return error_set(err, EINVAL, "a build takes either fromImage or fromTemplate");
    if (templates_claim(row->tenant, err) < 0)
        return error_code(err);
    cleanup(job_done) struct job *job = malloc(sizeof(*job));
    if (!job)
        return error_memory(err);
    *job = (struct job){ engine,
                         *row,
                         json_deep_copy(tags),
                         json_deep_copy(plan),
                         bytes_max,
                         .lines = { { .limit = LINE_MAX_BYTES }, { .limit = LINE_MAX_BYTES } } };
    if (!job->tags || !job->plan)
        return error_memory(err);
    if (recipe_check(json_object_get(plan, "steps"), err) < 0 || enlist(job, err) < 0)
        return error_code(err);
    struct db *db = engine_catalog(engine);
    int begun = builds_begin(db, row->id, err);
    if (begun <= 0)
        return begun < 0 ? begun : error_set(err, EALREADY, "the build has been started already");
    work_begin();
    if (thread_start_detached(run_job, job, err) == 0) {
        job = NULL;
        return 0; /* NOLINT(clang-analyzer-unix.Malloc): the thread has it */
    }
    work_end();
    struct error second;
    if (builds_end(db, row->id, "", "", err->message, &second) < 0)
        log_warn("build %s: %s", row->id, second.message);
    return error_code(err);
}
