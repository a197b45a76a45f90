/* RUN. */
#include "base/text.h"
#include "image/build.h"
#include "image/config.h"
#include "sandbox/process.h"

#define RUN_MAX_HOURS 4
#define RUN_MAX_MS (RUN_MAX_HOURS * 3600000L)
#define LOOK_PERIOD_MS 500
#define STEP_ID "build-step"

struct run {
    struct build *build;
    json_t *argv, *env;
    struct buf input;
};

static void run_done(struct run *run)
{
    json_done(&run->argv);
    json_done(&run->env);
    buf_done(&run->input);
}

/* "#!PROGRAM ARGUMENT" as the kernel reads it. The script comes on standard input, so that no file
 * is left in the image. */
static json_t *interpreter_of(const char *script)
{
    const char *program = script + strspn(script, "#! \t");
    size_t len = strcspn(program, " \t\n");
    const char *argument = program + len + strspn(program + len, " \t");
    size_t argument_len = strcspn(argument, "\n");
    return argument_len ? json_pack("[s% s% s]", program, len, argument, argument_len, "/dev/stdin")
                        : json_pack("[s% s]", program, len, "/dev/stdin");
}

static int compose_command(struct run *run, struct error *err)
{
    const struct instruction *in = run->build->current;
    cleanup(buf_done) struct buf script = { .limit = 2 * DOCKERFILE_MAX };
    struct delimiter end;
    const char *rest = in->documents ? delimiter_parse(in->arguments, &end) : NULL;
    if (rest && !*rest) /* the document is the script */
        buf_add(&script, in->documents, strlen(in->documents) - end.len - 1);
    else
        buf_addf(&script, in->documents ? "%s\n%s" : "%s%s", in->arguments,
                 in->documents ? in->documents : "");
    if (buf_check(&script, err) < 0)
        return error_code(err);
    if (in->documents && text_after(buf_str(&script), "#!")) {
        run->argv = interpreter_of(script.data);
        run->input = buf_take(&script);
    } else {
        run->argv = config_command(run->build->stack.config, buf_str(&script));
    }
    if (!run->argv)
        return error_memory(err);
    return json_array_size(run->argv) > 0 ? 0 : error_set(err, EINVAL, "RUN needs a command");
}

static int compose_env(struct run *run, struct error *err)
{
    const char *name;
    const json_t *value;
    run->env = json_array();
    json_object_foreach(run->build->variables, name, value)
        if (json_array_append_new(run->env, json_sprintf("%s=%s", name, json_string_value(value))) <
            0)
            return error_memory(err);
    return 0;
}

static int judge(const struct process_exit *exit, struct error *err)
{
    if (exit->how == PROCESS_OUT_OF_MEMORY)
        return error_set(err, ECANCELED, "the command ran out of memory");
    if (exit->how == PROCESS_DISK_FULL)
        return error_set(err, ECANCELED, "the command ran out of disk space");
    return exit->code ? error_set(err, ECANCELED, "the command exited with %d", exit->code) : 0;
}

/* A step ends with its command, though what that left in the background still holds the output. */
static int end_leftovers(struct sandbox *sandbox, struct error *err)
{
    struct process_record record;
    int r = process_signal(sandbox, STEP_ID, 0, &record, err);
    if (r == -ECHILD)
        r = process_kill(sandbox, STEP_ID, &record, err);
    return r == -ESRCH ? 0 : r;
}

static int relay(struct sandbox *sandbox, struct process *process,
                 const struct build_watcher *watcher, struct error *err)
{
    int64_t deadline = clock_ms() + RUN_MAX_MS, look_at = clock_ms() + LOOK_PERIOD_MS;
    while (clock_ms() < deadline) {
        struct process_event event;
        int r = process_next(process, 0, &event, err);
        if (r == 0 && event.kind == PROCESS_EXIT)
            return judge(&event.exit, err);
        if (r == 0)
            r = watcher->output(watcher->context, event.kind == PROCESS_STDERR, event.data,
                                event.len, err);
        else if (r == -ETIMEDOUT && clock_ms() < look_at)
            r = watcher->wait(watcher->context, process_fd(process), look_at, err);
        else if (r == -ETIMEDOUT && (r = end_leftovers(sandbox, err)) == 0)
            look_at = clock_ms() + LOOK_PERIOD_MS;
        if (r < 0 && r != -ETIMEDOUT)
            return r;
    }
    return error_set(err, ECANCELED, "the command did not end in %d hours", RUN_MAX_HOURS);
}

static int perform(void *context, struct sandbox *sandbox, struct error *err)
{
    struct run *run = context;
    cleanup(mem_done) const char **argv = json_texts(run->argv), **env = json_texts(run->env);
    if (!argv || !env)
        return error_memory(err);
    struct process_spec spec = {
        .argv = argv,
        .env = env,
        .cwd = build_workdir(run->build),
        .user = sandbox_account(sandbox, json_text(run->build->stack.config, "user")),
        .id = STEP_ID,
        .input = run->input.data,
        .input_len = run->input.len,
    };
    cleanup(process_done) struct process *process = NULL;
    if (process_start(sandbox, &spec, &process, err) < 0)
        return error_code(err);
    return relay(sandbox, process, run->build->watcher, err);
}

static int announce(void *context, bool cached, struct error *err)
{
    return build_announce(((struct run *)context)->build, cached, err);
}

int build_run(struct build *build, struct error *err)
{
    cleanup(run_done) struct run run = { build };
    if (compose_command(&run, err) < 0 || compose_env(&run, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *identity =
        json_pack("[sOsOss]", "RUN", run.argv, buf_str(&run.input), build->variables,
                  build_workdir(build), json_text(build->stack.config, "user"));
    return stack_step(&build->stack, &(struct step){ identity, &run, announce, perform }, err);
}
