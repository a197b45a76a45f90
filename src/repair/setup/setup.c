/* Runs the stages of a set-up, or finds them in the cache. */
#include "repair/setup/setup.h"

#include "base/text.h"
#include "repair/runners.h"
#include "repair/workspace.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/image.h"
#include "sandbox/process.h"
#include "wire/guest.h"

#include <inttypes.h>
#include <sodium.h>

#define CACHE_FORMAT "bothy set-up 1"
#define TEXT_MAX (2 * MIB)
#define TAIL_MAX 700 /* fits an error, with its context */
#define HEARTBEAT_MS 15000

/* An image's user may be root, but evaluations are always user 1000. */
static const char open_workspace[] =
    "mkdir -p " SANDBOX_WORKSPACE " " SETUP_HOME " " RUNNERS_DIR
    " && chown -R \"$1\" " SANDBOX_WORKSPACE " " SETUP_HOME " " RUNNERS_DIR;

struct setup {
    struct run run; /* with the deadline of the set-up */
    const struct task *task;
    int64_t limit_ms;
    struct setup_plan plan;
    json_t *env;
    struct layer image;
    json_t *config;    /* the image's */
    int status;        /* with which the last script exited, or else 0 */
    bool wants_source; /* the early stage failed, perhaps for lack of it */
};

struct stage {
    const char *script;
    const struct files *files;
    const char *basis; /* what the files are, for people */
    const struct stage *previous;
    char key[SETUP_KEY_SIZE];
};

static void setup_done(struct setup *s)
{
    setup_plan_done(&s->plan);
    layer_done(&s->image);
    json_done(&s->config);
}

static bool on_host_image(const struct setup *s)
{
    return !*s->image.row.id;
}

/* ---- Keys */

static void mix(crypto_generichash_state *state, const void *data, size_t len)
{
    crypto_generichash_update(state, (const uint8_t *)&len, sizeof(len));
    crypto_generichash_update(state, data, len);
}

static int stage_key(const struct setup *s, struct stage *stage, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
    buf_addf(&text, CACHE_FORMAT "\n%s\n%s\n", s->image.row.id,
             stage->previous ? stage->previous->key : "");
    if (s->image.row.on_host)
        setup_host_identify(&text);
    json_write(&text, s->env, JSON_SORT_KEYS);
    if (s->run.access) /* its checkpoint hands that down */
        json_write(&text, s->run.access, JSON_SORT_KEYS);
    buf_adds(&text, stage->script);
    if (buf_check(&text, err) < 0)
        return error_wrap(err, "the set-up");

    uint8_t hash[SETUP_KEY_SIZE / 2];
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof(hash));
    mix(&state, text.data, text.len);
    for (const struct embedded_file *runner = runner_files; runner->name; runner++)
        if (text_after(runner->name, "provision"))
            mix(&state, runner->data, runner->len);
    for (size_t i = 0; i < stage->files->count; i++) {
        const struct file *file = &stage->files->items[i];
        mode_t mode = file_mode(file);
        mix(&state, file->path, strlen(file->path));
        mix(&state, &mode, sizeof(mode));
        mix(&state, file->data, file->len);
    }
    crypto_generichash_final(&state, hash, sizeof(hash));
    sodium_bin2hex(stage->key, sizeof(stage->key), hash, sizeof(hash));
    return 0;
}

/* ---- Scripts */

/* From its first whole line, if it was cut. */
static int failure(const char *how, struct buf *tail, struct error *err)
{
    bool cut = tail->len == TAIL_MAX;
    while (tail->len && strchr(" \r\n", tail->data[tail->len - 1]))
        buf_truncate(tail, tail->len - 1);
    const char *text = buf_str(tail), *second = cut ? strchr(text, '\n') : NULL;
    return error_set(err, ENOEXEC, "the set-up %s%s%s", how, *text ? ". Its output ends:\n" : "",
                     second ? second + 1 : text);
}

static int judge_exit(struct setup *s, struct process_exit exit, struct buf *tail,
                      struct error *err)
{
    char how[64];
    text_format(how, sizeof(how), "failed with exit status %d", exit.code);
    s->status = exit.how == PROCESS_EXITED ? exit.code : 0;
    if (exit.how == PROCESS_EXITED && exit.code == 0)
        return 0;
    return failure(exit.how == PROCESS_OUT_OF_MEMORY ? "ran out of memory"
                   : exit.how == PROCESS_DISK_FULL   ? "ran out of disk space"
                                                     : how,
                   tail, err);
}

static int out_of_time(const struct setup *s, struct buf *tail, struct error *err)
{
    char how[96];
    text_format(how, sizeof(how), "passed its limit of %g s; --setup-timeout raises that",
                (double)s->limit_ms / 1000);
    return failure(how, tail, err);
}

/* `user` and `argument` may be NULL. */
static int run_script(struct setup *s, struct sandbox *sandbox, const char *user,
                      const char *script, const char *argument, struct error *err)
{
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", script, "sh", argument, NULL },
        .cwd = user ? "/" : SANDBOX_WORKSPACE,
        .user = user,
        .kill_on_close = true,
    };
    cleanup(process_done) struct process *process = NULL;
    cleanup(buf_done) struct buf tail = { .limit = TAIL_MAX };
    s->status = 0;
    if (process_start(sandbox, &spec, &process, err) < 0)
        return error_wrap(err, "start the set-up");
    for (int64_t start = clock_ms(), told = start; run_check_timing(&s->run, err) == 0;) {
        struct process_event event;
        int result = process_next(process, clock_ms() + RUN_POLL_MS, &event, err);
        if (result < 0 && result != -ETIMEDOUT)
            return error_wrap(err, "the set-up");
        if (result >= 0 && event.kind == PROCESS_EXIT)
            return judge_exit(s, event.exit, &tail, err);
        if (result >= 0)
            buf_add_tail(&tail, event.data, event.len, TAIL_MAX);
        if (clock_ms() - told >= HEARTBEAT_MS) {
            told = clock_ms();
            run_progress(&s->run, "set-up: still running after %" PRId64 " s",
                         (told - start) / 1000);
        }
    }
    return err->code == ETIME ? out_of_time(s, &tail, err) : error_code(err);
}

/* ---- Stages */

static int give_workspace(struct setup *s, struct sandbox *sandbox, const char *owner,
                          struct error *err)
{
    if (on_host_image(s))
        return 0;
    return run_script(s, sandbox, sandbox_account(sandbox, "0"), open_workspace,
                      sandbox_account(sandbox, *owner ? owner : "0"), err);
}

static int create(struct setup *s, const struct checkpoint *from, bool offline,
                  struct sandbox **ret, struct error *err)
{
    struct sandbox_spec spec = {
        .from = from,
        .image = from ? NULL : s->task->image,
        .offline = offline,
        .env = s->env,
        .access = s->run.access,
    };
    return workspace_create(&s->run, spec, ret, err);
}

static int build(struct setup *s, const struct stage *stage, const struct checkpoint *from,
                 struct checkpoint **ret, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (create(s, from, false, &sandbox, err) < 0 ||
        give_workspace(s, sandbox, json_text(s->config, "user"), err) < 0 ||
        workspace_fill(&s->run, sandbox, stage->files, err) < 0 ||
        run_script(s, sandbox, NULL, stage->script, NULL, err) < 0 ||
        give_workspace(s, sandbox, "1000", err) < 0)
        return error_code(err);
    return checkpoint_create_hidden(sandbox, !setup_host_offer(), ret, err);
}

/* A start reads it from the store, and so finds any damage while the set-up can still be run. */
static struct checkpoint *find_sound(struct setup *s, const struct stage *stage)
{
    cleanup(checkpoint_done) struct checkpoint *found =
        s->task->uncached ? NULL : setup_cache_get(&s->run, stage->key);
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    struct error err;
    if (!found)
        return NULL;
    if ((create(s, found, true, &sandbox, &err) < 0 || sandbox_ping(sandbox, &err) < 0) &&
        err.code == EUCLEAN) {
        run_progress(&s->run, "set-up: the cached one cannot be used: %s", err.message);
        setup_cache_drop(&s->run, stage->key);
        return NULL;
    }
    run_progress(&s->run, "set-up: cached, for the same %s", stage->basis);
    return take_ptr(&found);
}

/* NOLINTNEXTLINE(misc-no-recursion): there are two stages at most */
static int reach(struct setup *s, const struct stage *stage, struct checkpoint **ret,
                 struct error *err)
{
    cleanup(fd_done) int lock = -1;
    if (!s->task->uncached && (lock = setup_cache_lock(&s->run, stage->key, err)) < 0)
        return lock == -ETIME ? out_of_time(s, &(struct buf){ 0 }, err) : lock;
    if ((*ret = find_sound(s, stage)))
        return 0;
    cleanup(checkpoint_done) struct checkpoint *from = NULL;
    if (stage->previous && reach(s, stage->previous, &from, err) < 0)
        return error_code(err);
    int64_t start = clock_ms();
    if (build(s, stage, from, ret, err) < 0) {
        s->wants_source =
            stage->files != &s->task->files && s->status && s->status != EXIT_NOT_FOUND;
        return error_code(err);
    }
    if (!s->task->uncached)
        setup_cache_put(&s->run, stage->key, *ret);
    run_progress(&s->run, "set-up: ran on the %s in %.1f s", stage->basis,
                 (double)(clock_ms() - start) / 1000);
    return 0;
}

static int run_stages(struct setup *s, struct checkpoint **ret, bool *ret_has_files,
                      struct error *err)
{
    const struct setup_plan *plan = &s->plan;
    cleanup(files_done) struct files manifests = { 0 };
    cleanup(buf_done) struct buf both = { .limit = TEXT_MAX };
    buf_addf(&both, "%s%s%s", buf_str(&plan->early),
             plan->early.len && plan->late.len ? " && " : "", buf_str(&plan->late));
    struct stage early = { buf_str(&plan->early), &manifests, "manifests and lock files" };
    struct stage late = { buf_str(&plan->late), &s->task->files, "source", &early };
    struct stage whole = { buf_str(&both), &s->task->files, "source" };
    *ret_has_files = true;
    if (buf_check(&both, err) < 0 || stage_key(s, &whole, err) < 0)
        return error_code(err);
    if (!plan->early.len)
        return reach(s, &whole, ret, err);
    if ((*ret = find_sound(s, &whole)))
        return 0;

    if (setup_manifests(s->task, &manifests, err) < 0 || stage_key(s, &early, err) < 0 ||
        (plan->late.len && stage_key(s, &late, err) < 0))
        return error_code(err);
    int result = reach(s, plan->late.len ? &late : &early, ret, err);
    if (result < 0 && s->wants_source) {
        run_progress(&s->run, "set-up: it failed on the manifests alone; trying with the source");
        return reach(s, &whole, ret, err);
    }
    *ret_has_files = plan->late.len > 0;
    return result;
}

/* Returns 1 if the image has what the plan would install. */
static int is_needless(struct setup *s, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (!s->plan.needless)
        return 0;
    if (create(s, NULL, true, &sandbox, err) < 0)
        return error_code(err);
    int result =
        run_script(s, sandbox, sandbox_account(sandbox, "1000"), s->plan.needless, NULL, err);
    return result == 0 ? 1 : s->status ? 0 : result;
}

/* An image with nothing to install still needs a workspace that evaluations can write in. */
static int furnish_image(struct setup *s, struct checkpoint **ret, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (on_host_image(s))
        return 0;
    /* Not offline, which its checkpoint would hand down for good. Nothing of the task's runs. */
    if (create(s, NULL, false, &sandbox, err) < 0 || give_workspace(s, sandbox, "1000", err) < 0)
        return error_code(err);
    return checkpoint_create_hidden(sandbox, false, ret, err);
}

/* `first` is directories for the front of PATH. Toolchains come next, and then the image's own. */
static int set_variables(struct setup *s, const char *first, json_t *more, struct error *err)
{
    const json_t *offer = setup_host_offer();
    const char *toolchains = json_text(offer, "path");
    const char *own = json_text(json_object_get(s->config, "env"), "PATH");
    json_t *theirs = json_object_get(offer, "env");
    if (!*first && !*toolchains && on_host_image(s))
        return 0;
    json_t *path = json_sprintf("%s" SETUP_HOME "/.local/bin:%s%s", first, toolchains,
                                *own ? own : GUEST_DEFAULT_PATH);
    if (json_object_set_new(s->env, "PATH", path) < 0 ||
        json_object_set_new(s->env, "HOME", json_string(SETUP_HOME)) < 0 ||
        (theirs && json_object_update(s->env, theirs) < 0) ||
        (more && json_object_update(s->env, more) < 0))
        return error_memory(err);
    return 0;
}

int setup_run(const struct run *run, const struct task *task, json_t *env, struct checkpoint **ret,
              bool *ret_has_files, struct error *err)
{
    cleanup(setup_done) struct setup s = { *run, task, task->setup_ms ?: SETUP_DEFAULT_MS,
                                           .env = env };
    s.run.deadline = clock_ms() + s.limit_ms;
    const char *image = task->image ?: IMAGE_HOST;
    if (image_hold(run->engine, run->tenant, image, &s.image, &s.config, err) < 0 ||
        setup_plan(task, &s.plan, err) < 0 || set_variables(&s, "", NULL, err) < 0)
        return error_code(err);
    int needless = s.plan.shown.len ? is_needless(&s, err) : 1;
    if (needless)
        return needless < 0 ? needless : furnish_image(&s, ret, err);

    run_progress(run, "set-up%s: %s", task->setup ? "" : " (inferred; --setup replaces it)",
                 buf_str(&s.plan.shown));
    if (set_variables(&s, buf_str(&s.plan.path), s.plan.env, err) < 0 ||
        run_stages(&s, ret, ret_has_files, err) < 0)
        return error_code(err);
    return json_object_update(env, s.plan.offline_env) < 0 ? error_memory(err) : 0;
}
