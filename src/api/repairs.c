/* A repair runs on a thread of its own, while the request's thread relays its progress and watches
 * for the client to leave. */
#include "api/fields.h"
#include "api/repair_upload.h"
#include "api/route.h"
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
    if (repair_upload_read(call, &body, &task, err) < 0 || read_options(body, &options, err) < 0)
        return error_code(err);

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
