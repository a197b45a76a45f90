#include "repair/suite/run.h"

#include "base/random.h"
#include "base/text.h"
#include "repair/suite/suite.h"
#include "sandbox/process.h"
#include "sandbox/transfer.h"

#include <pthread.h>

#define OUTPUT_MAX (16 * MIB) /* past it the older half goes */
#define CHANNEL_MAX (64 * MIB)
#define VARIABLE_MAX (120 * KIB) /* Linux takes 128 */
#define DRAIN_MS 200             /* for the last output, if a stray process holds the pipe open */
#define EXIT_KILLED 137

#define NODE_GUARD "--require=" RUNNERS_DIR "/suite_guard.cjs"
#define NODE_REPORTER                                                                              \
    " --test-reporter=" RUNNERS_DIR "/suite_reporter.cjs --test-reporter-destination=stdout"

/* Node wants a destination for every reporter as soon as it has two. */
static const char *const node_options[SUITE_REPORTER_WAYS] = {
    NODE_GUARD NODE_REPORTER " --test-reporter=spec --test-reporter-destination=stdout",
    NODE_GUARD NODE_REPORTER " --test-reporter-destination=stdout", /* for the command's own */
    "",
};

struct job {
    const struct suite_plan *plan;
    unsigned round;
    int64_t limit_ms;
    struct suite_run *run;
    char mark[ID_SIZE + 2]; /* with a line break before it and a space after */
    struct buf channel;
    pthread_t thread;
    int result;
    struct error err;
};

static int lay_files(struct sandbox *sandbox, const struct files *files, struct error *err)
{
    for (size_t i = 0; files && i < files->count; i++) {
        const struct file *file = &files->items[i];
        char path[PATH_MAX + sizeof(SANDBOX_WORKSPACE)];
        text_format(path, sizeof(path), SANDBOX_WORKSPACE "/%s", file->path);
        if (sandbox_write_file(sandbox, path, file->data, file->len, file->executable ? 0755 : 0644,
                               err) < 0)
            return error_wrap(err, "lay in the hidden tests");
    }
    return 0;
}

/* `PYTHONPATH=src pytest` would lose the reporter. */
static void add_command(struct buf *out, const char *command)
{
    static const char assignment[] = "PYTHONPATH=";
    for (const char *at; (at = strstr(command, assignment)); command = at + strlen(assignment)) {
        buf_add(out, command, (size_t)(at - command) + strlen(assignment));
        if (at == command || strchr(" \t\n;&(", at[-1]))
            buf_adds(out, RUNNERS_DIR "/python:");
    }
    buf_adds(out, command);
}

static int start(const struct job *job, struct sandbox *sandbox, struct process **ret,
                 struct error *err)
{
    const struct suite_plan *plan = job->plan;
    const struct suite *suite = plan->suite;
    struct buf empty = { .limit = VARIABLE_MAX };
    cleanup(buf_done) struct buf command = empty, first = empty, changed = empty;
    size_t count = plan->changes ? plan->changes->count : 0;
    cleanup(mem_done) const char **argv = calloc(count + 5, sizeof(*argv));
    if (!argv)
        return error_memory(err);
    add_command(&command, plan->task->command);
    buf_addf(&first, "BOTHY_FIRST=%s", plan->first ? plan->first : "");
    buf_adds(&changed, "BOTHY_CHANGED=");
    for (size_t i = 0; i < count; i++)
        buf_addf(&changed, "%s\n", argv[4 + i] = plan->changes->items[i].path);
    if (buf_check(&command, err) < 0 || buf_check(&first, err) < 0 || buf_check(&changed, err) < 0)
        return error_wrap(err, "start the test command");
    argv[0] = "/bin/sh";
    argv[1] = RUNNERS_DIR "/suite.sh";
    argv[2] = buf_str(&command);
    argv[3] = suite->source == SOURCE_RUNNER || suite->source == SOURCE_TAP ? "" : "junit";

    char hash_seed[32], order[64], node[512], input[ID_SIZE + 1];
    text_format(hash_seed, sizeof(hash_seed), "PYTHONHASHSEED=%u", job->round);
    text_format(order, sizeof(order), "BOTHY_ORDER=%s",
                !round_reorders(suite, job->round) ? ""
                : job->round == 2                  ? "reverse"
                                                   : suite->shuffle);
    text_format(node, sizeof(node), "BOTHY_NODE_OPTIONS=%s", node_options[suite->reporters]);
    text_format(input, sizeof(input), "%.*s\n", ID_SIZE - 1, job->mark + 1);
    struct process_spec spec = {
        .argv = argv,
        .env = (const char *[]){ hash_seed, order, node, first.data, changed.data,
                                 plan->hasty ? "BOTHY_HASTY=1" : "BOTHY_HASTY=", "CI=1",
                                 "NO_COLOR=1", NULL },
        .cwd = SANDBOX_WORKSPACE,
        .input = input,
        .input_len = strlen(input),
    };
    return process_start(sandbox, &spec, ret, err);
}

static bool is_done(const struct job *job)
{
    char last[sizeof(job->mark) + 8];
    text_format(last, sizeof(last), "%sdone\n", job->mark);
    size_t len = strlen(last);
    return job->channel.len >= len && streq(job->channel.data + job->channel.len - len, last);
}

static int collect(struct job *job, struct process *process, struct error *err)
{
    struct buf *output = &job->run->output;
    int64_t deadline = clock_ms() + job->limit_ms;
    for (bool done = false; !job->channel.error;) {
        if (run_check_timing(job->plan->run, err) < 0)
            return error_code(err);
        if (!deadline_left(deadline)) {
            job->run->timed_out = !done;
            break;
        }
        struct process_event event;
        int result = process_next(process, MIN(deadline, clock_ms() + RUN_POLL_MS), &event, err);
        if (result == -ETIMEDOUT)
            continue;
        if (result < 0 || event.kind == PROCESS_EXIT)
            return result < 0 ? result : 0;
        if (event.kind == PROCESS_STDERR) {
            if (output->len + event.len > OUTPUT_MAX)
                buf_drop(output, output->len / 2);
            buf_add(output, event.data, event.len);
        } else if (!done) {
            buf_add(&job->channel, event.data, event.len);
            if ((done = is_done(job)))
                deadline = clock_ms() + DRAIN_MS;
        }
    }
    return 0;
}

/* Where the next line with the mark begins, or the channel's end. */
static const char *next_marked(const struct job *job, const char *from)
{
    const char *end = buf_str(&job->channel) + job->channel.len;
    const char *at = memmem(from, (size_t)(end - from), job->mark, strlen(job->mark));
    return at ? at : end;
}

static const char *marked_text(const struct job *job, const char *line, const char *word)
{
    const char *text = text_after(line, job->mark);
    return text ? text_after(text, word) : NULL;
}

/* Once the baseline has found a source no other is heard, so that printing one achieves nothing. */
static void read_results(const struct job *job, const char *exit_line, struct results *results)
{
    enum results_source known = job->plan->suite->source;
    const char *records = buf_str(&job->channel);
    if (!known || known == SOURCE_RUNNER)
        results_read_records(results, records, (size_t)(exit_line - records));
    if (results->source || known == SOURCE_RUNNER)
        return;
    for (const char *line = exit_line, *next; *line; line = next) {
        next = next_marked(job, line + 1);
        const char *xml = marked_text(job, line, "junit\n");
        if (xml && xml <= next)
            results_read_junit(results, xml, (size_t)(next - xml));
    }
    if (!results->source && known != SOURCE_JUNIT)
        results_read_tap(results, buf_str(&job->run->output), job->run->output.len);
}

static void describe_ending(const struct job *job, const char *exit_line)
{
    struct suite_run *run = job->run;
    const char *exited = marked_text(job, exit_line, "exit ");
    long status = exited ? strtol(exited, NULL, 10) : 0;
    run->exit = (struct exit_code){ exited && !run->timed_out, (int)status };
    size_t size = sizeof(run->ending);
    if (run->timed_out)
        text_format(run->ending, size, "it had not ended after %.1f s",
                    (double)job->limit_ms / 1000);
    else if (job->channel.error || run->results.error)
        text_copy(run->ending, size, "it gave more results than can be read");
    else if (!exited || !is_done(job) || status == EXIT_KILLED)
        text_copy(run->ending, size, "it was killed, as happens when memory runs out");
    else if (status)
        text_format(run->ending, size, "it exited with status %ld", status);
    else if (run->results.unfinished)
        text_copy(run->ending, size, "it ended before its tests had finished");
}

static int conclude(const struct job *job, struct error *err)
{
    struct suite_run *run = job->run;
    struct results *results = &run->results;
    const char *exit_line = next_marked(job, buf_str(&job->channel));
    read_results(job, exit_line, results);
    describe_ending(job, exit_line);
    if (results->error == EFBIG) {
        results_done(results);
        text_copy(results->doubt, sizeof(results->doubt), "there are too many results to read");
    }
    bool accounted = false;
    for (size_t i = 0; i < results->count; i++)
        accounted |= results->items[i].status >= TEST_STARTED;
    if (!results->count || (*run->ending && !accounted))
        results_add(results, WHOLE_COMMAND, *run->ending ? TEST_FAILED : TEST_PASSED, run->ending);
    return results->error ? error_memory(err) : 0;
}

static int run_job(struct job *job, struct error *err)
{
    const struct suite_plan *plan = job->plan;
    char id[ID_SIZE];
    random_id(id);
    text_format(job->mark, sizeof(job->mark), "\n%s ", id);
    job->channel.limit = CHANNEL_MAX;
    *job->run = (struct suite_run){ .output.limit = OUTPUT_MAX };

    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    cleanup(process_done) struct process *process = NULL;
    if (evaluation_sandbox(plan->run, plan->task, plan->changes, &sandbox, err) < 0 ||
        lay_files(sandbox, plan->suite->laid, err) < 0)
        return error_code(err);
    int64_t began = clock_ms();
    if (start(job, sandbox, &process, err) < 0 || collect(job, process, err) < 0)
        return error_code(err);
    job->run->took_ms = clock_ms() - began;
    return conclude(job, err);
}

static void *work(void *context)
{
    struct job *job = context;
    job->result = run_job(job, &job->err);
    buf_done(&job->channel);
    return NULL;
}

static void suite_run_done(struct suite_run *run)
{
    results_done(&run->results);
    buf_done(&run->output);
}

int suite_run_rounds(const struct suite_plan *plan, unsigned from, unsigned to,
                     struct suite_run *runs, struct error *err)
{
    struct job jobs[SUITE_ROUNDS_MAX];
    int result = 0;
    unsigned next = from;
    for (; next < to; next++) {
        suite_run_done(&runs[next]);
        /* They may have to share one core. */
        jobs[next] = (struct job){ plan, next, plan->limit_ms * (to - from), &runs[next] };
        if ((errno = pthread_create(&jobs[next].thread, NULL, work, &jobs[next]))) {
            result = error_sys(err, "start a thread");
            break;
        }
    }
    for (unsigned i = from; i < next; i++) {
        pthread_join(jobs[i].thread, NULL);
        if (result >= 0 && (result = jobs[i].result) < 0)
            *err = jobs[i].err;
    }
    return result;
}

void suite_runs_done(struct suite_run (*runs)[SUITE_ROUNDS_MAX])
{
    for (size_t i = 0; i < SUITE_ROUNDS_MAX; i++)
        suite_run_done(&(*runs)[i]);
}

struct outcome suite_outcome(const struct suite_run *run, const struct test_result *test)
{
    static const enum outcome_kind kinds[] = {
        [TEST_PASSED] = OUTCOME_PASSED,     [TEST_SKIPPED] = OUTCOME_SKIPPED,
        [TEST_STARTED] = OUTCOME_CRASHED,   [TEST_FAILED] = OUTCOME_FAILED,
        [TEST_BROKEN] = OUTCOME_NOT_LOADED,
    };
    char why[sizeof(run->ending) + 64];
    text_format(why, sizeof(why), "the test did not %s%s%s", test ? "end" : "run",
                *run->ending ? "; as for the command, " : "", run->ending);
    if (!test)
        return outcome_of(OUTCOME_LOST, why);
    bool cut_off = test->status == TEST_STARTED;
    bool late = run->timed_out && (cut_off || streq(test->id, WHOLE_COMMAND));
    return outcome_of(late ? OUTCOME_TIMED_OUT : kinds[test->status], cut_off ? why : test->detail);
}

int suite_evaluation(const struct suite_run *run, size_t count, struct evaluation *ret,
                     struct error *err)
{
    static const char gap[] = "\n[...]\n";
    *ret = (struct evaluation){ .output.limit = EVALUATION_OUTPUT_MAX,
                                .spent_ms = run->took_ms,
                                .exit = run->exit };
    if (!(ret->outcomes = calloc(count + 1, sizeof(*ret->outcomes))))
        return error_memory(err);
    ret->total = count;

    const char *text = buf_str(&run->output);
    size_t len = run->output.len, head = EVALUATION_OUTPUT_MAX / 4;
    if (len > EVALUATION_OUTPUT_MAX) {
        buf_add(&ret->output, text, head);
        buf_adds(&ret->output, gap);
        size_t tail = EVALUATION_OUTPUT_MAX - ret->output.len;
        text += len - tail;
        len = tail;
    }
    buf_add(&ret->output, text, len);
    return 0;
}
