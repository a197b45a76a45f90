/* A repair runs on a thread of its own, while the request's thread relays its progress and watches
 * for the client to leave. */
#include "api/fields.h"
#include "api/route.h"
#include "base/base64.h"
#include "base/text.h"
#include "http/sse.h"
#include "repair/report.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct job {
    struct repair repair;
    int wake_fd; /* counts new messages, and the end */
    atomic_bool cancelled, finished;
    pthread_mutex_t lock;
    json_t *messages; /* not yet sent */
};

static void job_done(struct job *job)
{
    repair_done(&job->repair);
    fd_done(&job->wake_fd);
    json_done(&job->messages);
}

static int read_file(const json_t *item, struct files *files, size_t *total, struct error *err)
{
    const char *name = NULL, *encoding = "utf-8";
    const void *content = NULL;
    size_t len = 0;
    bool executable = false;
    if (field_text(item, "path", &name, err) < 0 ||
        field_text(item, "encoding", &encoding, err) < 0 ||
        field_bytes(item, "content", &content, &len, err) < 0 ||
        field_bool(item, "executable", &executable, err) < 0)
        return error_code(err);
    char path[PATH_MAX];
    if (!name || !content)
        return error_set(err, EINVAL, "a file needs a path and content");
    if (!path_tidy(name, path))
        return error_set(err, EINVAL, "\"%.200s\" is not a relative path without \"..\"", name);
    if (files_find(files, path))
        return error_set(err, EINVAL, "%s is given twice", path);

    cleanup(buf_done) struct buf decoded = { .limit = len + 3 };
    if (streq(encoding, "base64")) {
        if (base64_decode(&decoded, content, len, err) < 0)
            return error_code(err);
        content = decoded.data;
        len = decoded.len;
    } else if (!streq(encoding, "utf-8")) {
        return error_set(err, EINVAL, "encoding must be utf-8 or base64");
    }
    if ((*total += len) > TASK_SIZE_MAX)
        return error_set(err, EMSGSIZE, "the files are over %zu MiB in all", TASK_SIZE_MAX / MIB);
    if (files_put(files, path, content, len, err) < 0)
        return error_code(err);
    files->items[files->count - 1].executable = executable;
    return 0;
}

static int read_task(const json_t *body, struct full_task **ret, struct error *err)
{
    const json_t *list = json_object_get(body, "files");
    if (!json_is_array(list) || json_array_size(list) > TASK_FILES_MAX)
        return error_set(err, EINVAL, "files must be a list of at most %d files", TASK_FILES_MAX);
    cleanup(files_done) struct files files = { 0 };
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (read_file(json_array_get(list, i), &files, &total, err) < 0)
            return error_wrap(err, "files[%zu]", i);
    return task_load(&files, ret, err);
}

static int read_options(const json_t *body, struct repair_options *ret, struct error *err)
{
    const char *preset = getenv("BOTHY_MODEL");
    uint64_t attempts = ATTEMPTS_DEFAULT;
    *ret = (struct repair_options){ .model = preset && *preset ? preset : SEARCH_MODEL };
    if (field_text(body, "model", &ret->model, err) < 0 ||
        field_bool(body, "check", &ret->check_only, err) < 0)
        return error_code(err);
    if (field_count(body, "attempts", ATTEMPTS_MAX, &attempts, err) < 0 || attempts == 0)
        return error_set(err, EINVAL, "attempts must be a number from 1 to %d", ATTEMPTS_MAX);
    ret->attempts = attempts;
    return repair_check_options(ret, err);
}

static bool is_cancelled(void *context)
{
    struct job *job = context;
    return job->cancelled;
}

static void on_progress(void *context, const char *message)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    json_array_append_new(job->messages,
                          json_pack("{so}", "message", json_lossy(message, strlen(message))));
    pthread_mutex_unlock(&job->lock);
    eventfd_write(job->wake_fd, 1);
}

static void *work(void *context)
{
    struct job *job = context;
    repair_run(&job->repair);
    job->finished = true;
    eventfd_write(job->wake_fd, 1);
    return NULL;
}

/* Until the job ends or the client goes. `sse` is NULL for a client that wants only the report. */
static int follow(struct job *job, struct http_request *request, struct sse *sse, struct error *err)
{
    for (bool finished = false; !finished;) {
        if ((sse ? sse_wait(sse, job->wake_fd, NEVER, err)
                 : http_wait(request, job->wake_fd, NEVER, err)) < 0)
            return error_code(err);
        eventfd_t count;
        eventfd_read(job->wake_fd, &count);
        finished = job->finished;
        pthread_mutex_lock(&job->lock);
        for (size_t i = 0; sse && i < json_array_size(job->messages); i++)
            sse_add_json(sse, "progress", json_array_get(job->messages, i));
        json_array_clear(job->messages);
        pthread_mutex_unlock(&job->lock);
    }
    return 0;
}

static int serve(struct job *job, struct http_request *request, struct error *err)
{
    pthread_t worker;
    if ((errno = pthread_create(&worker, NULL, work, job)))
        return error_sys(err, "start a thread");
    const char *accept = http_header(request, "Accept");
    bool streaming = accept && strcasestr(accept, "text/event-stream");
    cleanup(sse_done) struct sse sse = streaming ? sse_begin(request) : (struct sse){ 0 };
    int result = follow(job, request, streaming ? &sse : NULL, err);
    job->cancelled = true;
    pthread_join(worker, NULL);
    if (result < 0)
        return result;

    cleanup(json_done) json_t *report = repair_report(&job->repair);
    if (!streaming) {
        http_respond_json(request, 200, take_ptr(&report));
        return 0;
    }
    sse_add_json(&sse, "report", report);
    return sse_end(&sse, err);
}

static int create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(task_done) struct full_task *task = NULL;
    struct repair_options options;
    if (call_read_object(call, &body, err) < 0 || read_options(body, &options, err) < 0 ||
        read_task(body, &task, err) < 0)
        return error_code(err);
    json_object_del(body, "files"); /* the task has its own copy */

    struct run run = {
        .engine = call->engine,
        .tenant = call->tenant,
        .deadline = clock_ms() + call->settings->repair.run_timeout_ms,
        .evaluation_ms = call->settings->repair.evaluation_timeout_ms,
        .cancelled = is_cancelled,
        .progress = on_progress,
    };
    cleanup(job_done) struct job job = {
        .repair = { &run, task, options },
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    run.context = &job;
    if (job.wake_fd < 0)
        return error_sys(err, "make an eventfd");
    job.messages = json_array();
    return job.messages ? serve(&job, call->request, err) : error_memory(err);
}

int handle_repair_create(struct call *call, struct error *err)
{
    static atomic_uint running;
    unsigned limit = call->settings->repair.max_running;
    int result = ++running <= limit ? create(call, err)
                                    : error_set(err, EAGAIN,
                                                "the server has its limit of %u repairs at once "
                                                "(repair.max_running)",
                                                limit);
    running--;
    return result;
}
