/* Runs repository.sh in a remote's sandbox. */
#include "base/embedded.h"
#include "remote/internal.h"

#define JOB_TIMEOUT_MS (INT64_C(60) * 60 * 1000)
#define GRACE_MS 60000 /* for a guest that does not enforce that */
#define COMPLAINT_MAX 600

extern const struct embedded_file remote_scripts[];

static int judge(const struct process_exit *exit, struct buf *complaint, struct error *err)
{
    while (complaint->len > 0 && complaint->data[complaint->len - 1] == '\n')
        buf_truncate(complaint, complaint->len - 1);
    const char *text = buf_str(complaint);
    if (exit->how == PROCESS_TIMED_OUT)
        return error_set(err, EREMOTEIO, "git did not finish within an hour");
    if (exit->how == PROCESS_OUT_OF_MEMORY)
        return error_set(err, EREMOTEIO, "git ran out of memory: %s", text);
    if (exit->how == PROCESS_DISK_FULL)
        return error_set(err, EDQUOT, "the remote is out of disk space: %s", text);
    if (exit->code == EXIT_NOT_FOUND)
        return error_set(err, ENOPKG,
                         "remotes need git and flock installed on the server's host: %s", text);
    return exit->code ? error_set(err, EREMOTEIO, "git failed with status %d: %s", exit->code, text)
                      : 0;
}

static int next_event(struct process *process, struct http_request *client, int64_t deadline,
                      struct process_event *ret, struct error *err)
{
    int r;
    while ((r = process_next(process, client ? 0 : deadline, ret, err)) == -ETIMEDOUT && client)
        if (http_wait(client, process_fd(process), deadline, err) < 0)
            return error_code(err);
    return r;
}

int repository_run(struct sandbox *remote, const struct job *job, struct error *err)
{
    const struct process_spec spec = {
        .argv = (const char *[]){ "sh", "-c", remote_scripts->data, "remote", job->args[0],
                                  job->args[1], job->args[2], NULL },
        .env = (const char *[]){ job->version_2 ? "GIT_PROTOCOL=version=2" : NULL, NULL },
        .timeout_ms = JOB_TIMEOUT_MS,
        .input = job->input ? job->input->data : NULL,
        .input_len = job->input ? job->input->len : 0,
        .kill_on_close = !job->writes,
    };
    cleanup(process_done) struct process *process = NULL;
    if (process_start(remote, &spec, &process, err) < 0)
        return error_code(err);

    cleanup(buf_done) struct buf complaint = { .limit = COMPLAINT_MAX };
    for (int64_t deadline = clock_ms() + JOB_TIMEOUT_MS + GRACE_MS;;) {
        struct process_event event = { 0 };
        if (next_event(process, job->client, deadline, &event, err) < 0)
            return error_code(err);
        if (event.kind == PROCESS_EXIT)
            return judge(&event.exit, &complaint, err);
        if (event.kind == PROCESS_STDERR)
            buf_add(&complaint, event.data, MIN(event.len, COMPLAINT_MAX - complaint.len));
        else if (job->output && job->output(job->context, event.data, event.len, err) < 0)
            return error_code(err);
    }
}
