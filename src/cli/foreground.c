/* Three threads: the main one copies output, one copies input, and one waits for a signal. The
 * first that has cause to end the run takes `lock` for good, and cleans up. */
#include "cli/foreground.h"

#include "base/lock.h"
#include "base/text.h"
#include "cli/output.h"

#define TIMEOUT_SECONDS_MAX (365 * 24 * 3600)
#define GATHERED_MAX (64 * MIB) /* of each stream, under --json */

void foreground_leave(struct foreground *run, const char *failure)
{
    pthread_mutex_lock(&run->lock);
    if (failure)
        command_failed(EXIT_RUN_FAILED, failure);
    struct error err;
    if (run->throwaway && run->connection.pid == 0 && remote_delete(&run->sandbox, &err) < 0)
        complain("%s", err.message);
    connection_done(&run->connection); /* a private server deletes its own */
}

_Noreturn void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    _exit(128 + number);
}

static void *watch_signals(void *context)
{
    struct foreground *run = context;
    int number;
    if (sigwait(&run->signals, &number) != 0)
        return NULL;
    pthread_sigmask(SIG_UNBLOCK, &run->signals, NULL);
    foreground_leave(run, NULL);
    die_of(number);
}

static void *copy_input(void *context)
{
    struct foreground *run = context;
    struct error err;
    if (remote_feed(&run->sandbox, run->process_id, STDIN_FILENO, &err) == 0)
        return NULL;
    foreground_leave(run, err.message);
    _exit(EXIT_RUN_FAILED);
}

static int catch_signals(struct foreground *run, struct error *err)
{
    static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
    sigemptyset(&run->signals);
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        struct sigaction inherited;
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&run->signals, endings[i]);
    }
    pthread_sigmask(SIG_BLOCK, &run->signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN); /* in the background we take no input, rather than stop */
    return thread_start_detached(watch_signals, run, err);
}

struct foreground *foreground_begin(struct error *err)
{
    static struct foreground run = { .lock = PTHREAD_MUTEX_INITIALIZER }; /* threads outlive us */
    return catch_signals(&run, err) < 0 ? NULL : &run;
}

static int gather(void *both, const char *stream, const struct buf *data, struct error *err)
{
    struct buf *kept = (struct buf *)both + streq(stream, "stderr");
    buf_add(kept, buf_str(data), data->len);
    return buf_check(kept, err);
}

static int follow_as_json(struct call *exec, struct ending *ret, json_t **ret_result,
                          struct error *err)
{
    struct buf kept[] = { { .limit = GATHERED_MAX }, { .limit = GATHERED_MAX } };
    int r = remote_watch(exec, gather, kept, ret, err);
    cleanup(buf_done) struct buf out = kept[0], errors = kept[1];
    if (r < 0)
        return r;
    cleanup(json_done) json_t *result = ending_json(ret);
    if (json_object_set_new(result, "stdout", json_lossy(buf_str(&out), out.len)) < 0 ||
        json_object_set_new(result, "stderr", json_lossy(buf_str(&errors), errors.len)) < 0)
        return error_memory(err);
    *ret_result = take_ptr(&result);
    return 0;
}

/* With `ret_result`, the output goes there. */
static int execute(struct foreground *run, json_t *request, struct ending *ret, json_t **ret_result,
                   struct error *err)
{
    if (json_object_set_new(request, "keep_stdin", json_true()) < 0 ||
        json_object_set_new(request, "kill_on_close", json_true()) < 0)
        return error_memory(err);
    cleanup(call_done) struct call *exec = NULL;
    if (remote_exec(&run->sandbox, request, &exec, err) < 0)
        return error_code(err);
    /* There is no id if the command could not start: the stream then says why. */
    if (remote_process_id(exec, run->process_id, err) == 0 &&
        thread_start_detached(copy_input, run, err) < 0)
        return error_code(err);
    return ret_result ? follow_as_json(exec, ret, ret_result, err)
                      : remote_follow(exec, STDOUT_FILENO, STDERR_FILENO, ret, err);
}

int foreground_run(struct foreground *run, json_t *request, bool as_json)
{
    struct error err;
    struct ending ending = { 0 };
    cleanup(json_done) json_t *result = NULL;
    int r = execute(run, request, &ending, as_json ? &result : NULL, &err);
    foreground_leave(run, r < 0 && r != -EPIPE ? err.message : NULL);
    if (r == -EPIPE)
        die_of(SIGPIPE);
    if (r < 0)
        return EXIT_RUN_FAILED;
    /* The server has already announced a timeout or a lack of memory, on the command's stderr. */
    if (ending.signal[0])
        complain("the command was killed by %s", ending.signal);
    if (result)
        print_json(result);
    return output_finish(ending.exit_code);
}

static int add_timeout(json_t *request, const char *text, struct error *err)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || text[strspn(text, DIGITS ".")] || seconds < 0.001 || seconds > TIMEOUT_SECONDS_MAX)
        return error_set(err, EINVAL, "--timeout takes seconds from 0.001 to %d, not %s",
                         TIMEOUT_SECONDS_MAX, text);
    json_t *ms = json_integer((json_int_t)(seconds * 1000 + 0.5));
    return json_object_set_new(request, "timeout_ms", ms) < 0 ? error_memory(err) : 0;
}

int command_request(const struct invocation *in, char **argv, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *request = json_pack("{s:[]}", "argv");
    for (char **arg = argv; *arg; arg++) {
        if (!utf8_valid(*arg, strlen(*arg)))
            return error_set(err, EINVAL, "word %td of the command is not UTF-8", arg - argv + 1);
        if (json_array_append_new(json_object_get(request, "argv"), json_string(*arg)) < 0)
            return error_memory(err);
    }
    const char *timeout = flag_value(in, "--timeout");
    if (timeout && add_timeout(request, timeout, err) < 0)
        return error_code(err);
    *ret = take_ptr(&request);
    return 0;
}
