#include "repair/caller.h"

#include "base/random.h"
#include "base/text.h"
#include "repair/runners.h"
#include "repair/value.h"
#include "sandbox/transfer.h"

#define ANSWER_MAX (4 * VALUE_TEXT_MAX) /* runners count characters, not bytes */
#define GRACE_MS 100                    /* for a runner to report a timeout itself */
#define FINISH_MS 2000
#define EXITED "crashed exited with status "
#define REDIRECT "exec \"$@\" 3>&1 4<&0 1>&2 </dev/null"

static const struct interpreter {
    const char *program, *option, *script, *package;
} interpreters[] = {
    [LANGUAGE_JAVASCRIPT] = { "node", "--experimental-vm-modules", RUNNERS_DIR "/evaluate.cjs",
                              "nodejs" },
    [LANGUAGE_PYTHON] = { "python3", "-Bs", RUNNERS_DIR "/evaluate.py", "python3" },
};

static void stop(struct caller *c)
{
    process_done(&c->process);
    transfer_done(&c->requests);
    buf_done(&c->answers);
    c->interrupted = false;
}

void caller_done(struct caller *caller)
{
    stop(caller);
    outcome_done(&caller->broken);
}

/* Moves the first whole answer with this mark to `ret`, dropping all before it. */
static bool take_answer(struct buf *answers, const char *mark, struct buf *ret)
{
    const char *start = memmem(buf_str(answers), answers->len, mark, ID_SIZE - 1);
    if (!start) {
        buf_drop(answers, answers->len - MIN(answers->len, ID_SIZE));
        return false;
    }
    buf_drop(answers, (size_t)(start - answers->data));
    const char *end = memchr(answers->data, '\n', answers->len);
    if (!end)
        return false;
    size_t len = (size_t)(end - answers->data), skip = MIN(len, ID_SIZE);
    buf_add(ret, answers->data + skip, len - skip);
    buf_drop(answers, len + 1);
    return true;
}

static void describe_exit(const struct process_exit *exit, struct buf *ret)
{
    if (exit->how == PROCESS_TIMED_OUT)
        buf_adds(ret, "timed_out");
    else if (exit->how == PROCESS_OUT_OF_MEMORY)
        buf_adds(ret, "crashed out of memory");
    else if (exit->how == PROCESS_SIGNALED)
        buf_addf(ret, "crashed ended by signal %d", exit->signal);
    else
        buf_addf(ret, EXITED "%d", exit->code);
}

/* Puts the answer in `ret`. If none comes, stops the runner, puts there a result that says why,
 * and returns the runner's exit status if it had one. */
static int await(struct caller *c, const char *mark, int64_t deadline, struct buf *ret,
                 struct error *err)
{
    buf_clear(ret);
    int status = 0;
    while (!ret->len) {
        if (take_answer(&c->answers, mark, ret))
            return 0;
        if (run_check_timing(c->run, err) < 0)
            return error_code(err);
        int64_t now = clock_ms();
        struct process_event event;
        int result = process_next(c->process, MIN(deadline, now + RUN_POLL_MS), &event, err);
        if (result < 0 && result != -ETIMEDOUT)
            return result;

        if (result >= 0 && event.kind == PROCESS_EXIT) {
            describe_exit(&event.exit, ret);
            status = event.exit.code;
            if (event.exit.how == PROCESS_EXITED)
                exit_code_note(c->exit, status);
        } else if (result >= 0 && event.kind == PROCESS_STDERR) {
            buf_add(c->output, event.data, MIN(event.len, c->output->limit - c->output->len));
        } else if (result >= 0) {
            buf_add(&c->answers, event.data, event.len);
            if (take_answer(&c->answers, mark, ret))
                return 0;
        }
        if (!ret->len && (now >= deadline || c->answers.error))
            buf_adds(ret, c->answers.error ? "unreadable the result is too large" : "timed_out");
    }
    stop(c);
    return status;
}

static int spawn(struct caller *c, const char *mark, struct error *err)
{
    const struct interpreter *with = &interpreters[c->task->language];
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", REDIRECT, "sh", with->program, with->option,
                                  with->script, mark, c->task->module, c->task->function, NULL },
        .env = (const char *[]){ "PYTHONHASHSEED=0", "PYTHONUTF8=1", "NODE_NO_WARNINGS=1", NULL },
        .timeout_ms = (uint64_t)MAX(deadline_left(c->deadline), 1),
        .keep_stdin = true,
        .kill_on_close = true,
    };
    c->answers = (struct buf){ .limit = ANSWER_MAX + PROCESS_CHUNK_MAX };
    return process_start(c->sandbox, &spec, &c->process, err);
}

static int no_interpreter(const struct caller *c, int status, const char *why, struct error *err)
{
    const struct interpreter *with = &interpreters[c->task->language];
    if (status == EXIT_NOT_FOUND)
        return error_set(err, ENOEXEC,
                         "sandboxes have no %s, which %s needs: install it under /usr on the "
                         "server (apt install %s)",
                         with->program, c->task->module, with->package);
    return error_set(err, ENOEXEC, "%s did not start in a sandbox (%s): %s", with->program, why,
                     buf_str(c->output));
}

int caller_prepare(struct caller *c, struct error *err)
{
    if (c->process || c->broken.detail)
        return 0;
    char mark[ID_SIZE];
    random_id(mark);
    cleanup(buf_done) struct buf answer = { .limit = ANSWER_MAX };
    int result = spawn(c, mark, err);
    if (result == -EAGAIN && c->has_started) {
        c->broken = outcome_of(OUTCOME_LOST, "the sandbox is full of processes");
        return 0;
    }
    if (result < 0 || (result = await(c, mark, c->deadline, &answer, err)) < 0)
        return result;
    /* Only before the program has run is a failure surely not its own, and the output not its. */
    if (!c->process && !c->has_started)
        return no_interpreter(c, result, buf_str(&answer), err);
    c->has_started = true;
    if (c->process && await(c, mark, c->deadline, &answer, err) < 0)
        return error_code(err);
    if (c->process && streq(buf_str(&answer), "ready"))
        return 0;

    cleanup(outcome_done) struct outcome why = outcome_parse(buf_str(&answer), answer.len);
    c->broken = why.kind == OUTCOME_TIMED_OUT
                    ? outcome_of(why.kind, "while loading the module")
                    : outcome_of(OUTCOME_NOT_LOADED, why.detail ? why.detail : "no reason given");
    if (caller_finish(c, err) < 0)
        return error_code(err);
    stop(c);
    return c->broken.detail ? 0 : error_memory(err);
}

static int send_request(struct caller *c, const struct buf *request, struct error *err)
{
    int result = 0;
    if (!c->requests)
        result =
            transfer_to_stdin(c->sandbox, process_record(c->process)->id, true, &c->requests, err);
    if (result >= 0 && request->len)
        result = transfer_write(c->requests, request->data, request->len, err);
    /* A runner that has gone is found out by waiting for its answer. */
    return result == -EPIPE || result == -ESRCH ? 0 : result;
}

static int call(struct caller *c, const char *args, int64_t limit_ms, struct outcome *ret,
                struct error *err)
{
    if (!c->process) {
        *ret = outcome_of(c->broken.kind, c->broken.detail ? c->broken.detail : "");
        return 0;
    }
    char mark[ID_SIZE];
    random_id(mark);
    cleanup(buf_done) struct buf request = { .limit = 3 * CHECK_FILE_MAX };
    cleanup(buf_done) struct buf answer = { .limit = ANSWER_MAX };
    buf_addf(&request, "%s %lld %s\n", mark, (long long)limit_ms, args);
    if (buf_check(&request, err) < 0 || send_request(c, &request, err) < 0 ||
        await(c, mark, MIN(c->deadline, clock_ms() + limit_ms + GRACE_MS), &answer, err) < 0)
        return error_code(err);
    const char *exited = text_after(buf_str(&answer), EXITED);
    uint64_t status;
    if (exited && text_to_u64(exited, UINT8_MAX, &status))
        exit_code_note(c->exit, (int)status);
    *ret = outcome_parse(buf_str(&answer), answer.len);
    c->interrupted |= c->process && ret->kind == OUTCOME_TIMED_OUT;
    return 0;
}

int caller_call(struct caller *c, const char *args, int64_t limit_ms, struct outcome *ret,
                struct error *err)
{
    bool suspect = c->interrupted;
    if (call(c, args, limit_ms, ret, err) < 0)
        return error_code(err);
    if (!suspect || ret->kind != OUTCOME_CRASHED)
        return 0;
    /* A case that was cut short never tidied up, so the crash may be its doing. */
    outcome_done(ret);
    stop(c);
    return caller_prepare(c, err) ?: call(c, args, limit_ms, ret, err);
}

int caller_finish(struct caller *c, struct error *err)
{
    if (!c->run->watched || !c->process)
        return 0;
    char mark[ID_SIZE]; /* which no answer will have */
    random_id(mark);
    cleanup(buf_done) struct buf why = { .limit = KIB };
    int result = send_request(c, &why, err);
    if (result >= 0 && c->requests)
        result = transfer_finish(c->requests, err);
    if (result < 0 && result != -EPIPE && result != -ESRCH)
        return result;
    return await(c, mark, clock_ms() + FINISH_MS, &why, err) < 0 ? error_code(err) : 0;
}
