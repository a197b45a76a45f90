#include "repair/job.h"

#include "base/lock.h"
#include "base/text.h"
#include "metrics/drain.h"
#include "repair/report.h"

#include <stdatomic.h>

struct job {
    struct run run;
    struct repair repair;
    json_t *request, *about;
    char tenant[TENANT_SIZE];
};

static atomic_uint running;

const char *repair_default_model(void)
{
    const char *preset = getenv("BOTHY_MODEL");
    return preset && *preset ? preset : SEARCH_MODEL;
}

int repair_take_place(unsigned limit, struct error *err)
{
    if (++running <= limit)
        return 0;
    running--;
    return error_set(err, EAGAIN,
                     "the server has its limit of %u repairs at once (repair.max_running)", limit);
}

void repair_leave_place(void)
{
    running--;
}

static void job_done(struct job **pointer)
{
    cleanup(mem_done) struct job *job = take_ptr(pointer);
    if (!job)
        return;
    repair_done(&job->repair);
    task_done(&job->repair.full);
    json_done(&job->request);
    json_done(&job->about);
}

static bool is_cancelled(void *journal)
{
    return journal_stop_asked(journal);
}

static void on_event(void *journal, const char *type, json_t *data)
{
    journal_add(journal, type, data);
}

static void on_progress(void *journal, const char *message)
{
    cleanup(json_done) json_t *data =
        json_pack("{so}", "message", json_lossy(message, strlen(message)));
    journal_add(journal, "progress", data);
}

static void *work(void *context)
{
    cleanup(job_done) struct job *job = context;
    struct journal *journal = job->run.context;
    repair_run(&job->repair);
    cleanup(json_done) json_t *report = repair_report(&job->repair);
    if (json_object_set_new(report, "id", json_string(journal_id(journal))) < 0)
        json_done(&report);
    cleanup(json_done) json_t *about = take_ptr(&job->about);
    json_object_update_existing(about, report);
    bool cut_short = job->repair.status == REPAIR_ERROR;
    /* Its memory and its place go before anyone hears of the end, and asks for the next. */
    job_done(&job);
    repair_leave_place();
    journal_end(journal, cut_short, about, REPORT_EVENT, report);
    work_end();
    return NULL;
}

int repair_start(const struct repair_order *order, struct full_task **task,
                 char ret_id[static ID_SIZE], struct error *err)
{
    cleanup(job_done) struct job *job = calloc(1, sizeof(*job));
    if (!job)
        return error_memory(err);
    text_copy(job->tenant, sizeof(job->tenant), order->run.tenant);
    job->request = json_incref(order->request);
    job->about = json_pack("{sssnsn}", "model", order->options.model, "status", "message");
    struct journal *journal = NULL;
    if (journal_begin(order->journals, (struct run_shelf){ job->tenant, REPAIR_KIND }, job->about,
                      &journal, err) < 0)
        return error_code(err);
    text_copy(ret_id, ID_SIZE, journal_id(journal));

    job->run = order->run;
    job->run.tenant = job->tenant;
    job->run.context = journal;
    job->run.cancelled = is_cancelled;
    job->run.progress = on_progress;
    job->run.event = on_event;
    job->repair = (struct repair){ &job->run, take_ptr(task), order->options };
    job->repair.options.payer = (struct budget_scope){ job->tenant };
    work_begin();
    if (thread_start_detached(work, job, err) < 0) {
        work_end();
        journal_end(journal, true, job->about, REPORT_EVENT, NULL);
        return error_code(err);
    }
    job = NULL;
    return 0;
}
