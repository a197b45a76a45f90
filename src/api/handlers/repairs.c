/* A repair is always a run of its own. A client that waits for it is one more reader of its
 * journal, who stops it by leaving. */
#include "agent/proposer.h"
#include "api/api.h"
#include "api/fields.h"
#include "api/handlers/repair_upload.h"
#include "api/handlers/runs.h"
#include "api/route.h"
#include "base/text.h"
#include "repair/job.h"
#include "repair/model/context.h"

#define AGENT_RUN_MS (30U * 60 * 1000) /* it asks the model many times */
#define RUN_TOKENS_MAX UINT64_C(1000000000000)

static int read_options(const struct call *call, const json_t *body, struct repair_options *ret,
                        struct error *err)
{
    uint64_t attempts = ATTEMPTS_DEFAULT, tokens = 0, context_kb = 0;
    bool agent = false;
    *ret = (struct repair_options){ .model = repair_default_model() };
    if (field_bool(body, "agent", &agent, err) < 0 ||
        field_text(body, "model", &ret->model, err) < 0 ||
        field_bool(body, "check", &ret->check_only, err) < 0 ||
        field_count(body, "max_tokens", RUN_TOKENS_MAX, &tokens, err) < 0 ||
        field_count(body, "context_kb", CONTEXT_SIZE_MAX / KIB, &context_kb, err) < 0)
        return error_code(err);
    if (field_count(body, "attempts", ATTEMPTS_MAX, &attempts, err) < 0 || attempts == 0)
        return error_set(err, EINVAL, "attempts must be a number from 1 to %d", ATTEMPTS_MAX);
    if (agent && streq(ret->model, SEARCH_MODEL))
        return error_set(err, EINVAL, "an agent needs a model, and " SEARCH_MODEL " is none");
    ret->proposer = agent ? &agent_proposer : NULL;
    ret->proposer_context = call->api->agents;
    ret->attempts = attempts;
    ret->max_tokens = (int64_t)tokens;
    ret->context_size = context_kb * KIB;
    return repair_check_options(ret, err);
}

static int check_limits(const struct task *task, int64_t max_ms, struct error *err)
{
    int64_t asked_ms = MAX(task->run_ms, MAX(task->setup_ms, task->evaluation_ms));
    if (asked_ms <= max_ms)
        return 0;
    return error_set(err, EINVAL,
                     "a time limit of %g s is over the server's most, %g s (repair.max_time_s)",
                     (double)asked_ms / 1000, (double)max_ms / 1000);
}

static int keep_report(const struct run_entry *entry, void *ret, struct error *err)
{
    if (streq(entry->type, REPORT_EVENT))
        buf_adds(ret, entry->data);
    return buf_check(ret, err);
}

static int respond_run(struct call *call, struct journal_reader *reader, int status,
                       struct error *err)
{
    cleanup(json_done) json_t *run = NULL, *report = NULL;
    cleanup(buf_done) struct buf text = { .limit = JOURNAL_LAST_MAX };
    if (journal_describe(reader, &run, err) < 0)
        return error_code(err);
    reader->after = json_int(run, "events") - 1;
    if (!streq(json_text(run, "state"), RUN_RUNNING) &&
        journal_read(reader, keep_report, &text, err) < 0)
        return error_code(err);
    if (text.len && json_parse(text.data, text.len, &report, err) < 0)
        return error_code(err);
    if (json_object_set(run, "report", report ? report : json_null()) < 0)
        return error_memory(err);
    http_respond_json(call->request, status, take_ptr(&run));
    return 0;
}

static int await_report(struct call *call, struct journal_reader *reader, struct error *err)
{
    cleanup(buf_done) struct buf report = { .limit = JOURNAL_LAST_MAX };
    int more;
    while ((more = journal_read(reader, keep_report, &report, err)) > 0)
        if (http_wait(call->request, reader->fd, NEVER, err) < 0)
            return error_code(err);
    if (more < 0)
        return more;
    if (!report.len)
        return error_set(err, EIO, "the run was deleted, or its report could not be recorded");
    http_respond(call->request, 200, "application/json", report.data, report.len);
    return 0;
}

static int start(struct call *call, bool *background, char ret_id[static ID_SIZE],
                 struct error *err)
{
    const struct repair_settings *settings = &call->settings->repair;
    cleanup(json_done) json_t *body = NULL;
    cleanup(task_done) struct full_task *task = NULL;
    struct repair_order order = { call->api->journals };
    if (repair_upload_read(call, &body, &task, err) < 0 ||
        check_limits(&task->task, settings->max_time_ms, err) < 0 ||
        read_options(call, body, &order.options, err) < 0 ||
        field_bool(body, "background", background, err) < 0)
        return error_code(err);
    order.request = body;
    order.options.budgets = call->api->budgets;
    order.run = (struct run){
        .engine = call->engine,
        .tenant = call->tenant,
        .deadline =
            clock_ms() + MAX(settings->run_timeout_ms, order.options.proposer ? AGENT_RUN_MS : 0),
        .ceiling = clock_ms() + settings->max_time_ms,
        .evaluation_ms = settings->evaluation_timeout_ms,
    };
    return repair_start(&order, &task, ret_id, err);
}

/* A task is held in memory from its first byte, so it takes its place before it is read. */
static int start_if_room(struct call *call, bool *background, char ret_id[static ID_SIZE],
                         struct error *err)
{
    if (repair_take_place(call->settings->repair.max_running, err) < 0)
        return error_code(err);
    int result = start(call, background, ret_id, err);
    if (result < 0)
        repair_leave_place();
    return result;
}

int handle_repair_create(struct call *call, struct error *err)
{
    bool background = call_header_has(call, "Prefer", "respond-async");
    char id[ID_SIZE], location[64];
    cleanup(journal_close) struct journal_reader reader = { 0 };
    if (start_if_room(call, &background, id, err) < 0 ||
        journal_open(call->api->journals, (struct run_shelf){ call->tenant, REPAIR_KIND }, id,
                     &reader, err) < 0)
        return error_code(err);
    call_note(call, "%s", id);
    http_add_header(call->request, "Bothy-Run", id);
    if (background) {
        text_format(location, sizeof(location), "/v1/repairs/%s", id);
        http_add_header(call->request, "Location", location);
        return respond_run(call, &reader, 202, err);
    }
    int result = call_header_has(call, "Accept", "text/event-stream")
                     ? runs_stream(call, &reader, err)
                     : await_report(call, &reader, err);
    if (result < 0)
        journal_stop(&reader, clock_ms() + RUN_STOP_WAIT_MS);
    return result;
}

int handle_repair_get(struct call *call, struct error *err)
{
    cleanup(journal_close) struct journal_reader reader = { 0 };
    if (runs_open(call, REPAIR_KIND, &reader, err) < 0)
        return error_code(err);
    return respond_run(call, &reader, 200, err);
}

int handle_repair_stop(struct call *call, struct error *err)
{
    cleanup(journal_close) struct journal_reader reader = { 0 };
    if (runs_open(call, REPAIR_KIND, &reader, err) < 0)
        return error_code(err);
    journal_stop(&reader, clock_ms() + RUN_STOP_WAIT_MS);
    return respond_run(call, &reader, 200, err);
}

int handle_repair_list(struct call *call, struct error *err)
{
    return runs_handle_list(call, REPAIR_KIND, "repairs", err);
}

int handle_repair_events(struct call *call, struct error *err)
{
    return runs_handle_events(call, REPAIR_KIND, err);
}

int handle_repair_delete(struct call *call, struct error *err)
{
    return runs_handle_delete(call, REPAIR_KIND, err);
}
