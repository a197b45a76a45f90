/* A guest keeps only the latest process of a name, and nothing across a reboot. So its output is
 * copied to the catalog, and searched for errors on the way. */
#include "app/errors.h"
#include "app/internal.h"
#include "base/text.h"

#define OUTPUT_MAX (4 * MIB) /* of a stream at one time; a guest keeps less */
#define UNSCANNED_MAX (APP_LOG_MAX / 2)
#define ANSWER_MS 10000

const char *app_process_id(const struct app_row *row, char ret[static APP_PROCESS_ID_SIZE])
{
    text_format(ret, APP_PROCESS_ID_SIZE, APP_PROCESS_PREFIX "%s", row->name);
    return ret;
}

static int copy_record(const struct process_record *record, void *ret,
                       maybe_unused struct error *err)
{
    *(struct process_record *)ret = *record;
    return 0;
}

/* Both streams go to `out`. The second has only what came before the shell joined them. */
static int read_output(struct sandbox *sandbox, const char *id, struct app_log *log,
                       struct buf *out, struct error *err)
{
    const struct process_watch watch = { { (uint64_t)log->read[0], (uint64_t)log->read[1] } };
    cleanup(process_done) struct process *process = NULL;
    if (process_watch(sandbox, id, &watch, &process, err) < 0)
        return error_code(err);
    int64_t deadline = clock_ms() + ANSWER_MS;
    for (struct process_event event;;) {
        if (process_next(process, deadline, &event, err) < 0)
            return error_code(err);
        if (event.kind == PROCESS_CAUGHT_UP || event.kind == PROCESS_EXIT)
            return 0;
        for (int i = 0; i < PROCESS_STREAMS; i++)
            log->read[i] +=
                (int64_t)((int)event.kind == i ? event.len : event.dropped[i] & INT32_MAX);
        if (event.len > 0)
            buf_add(out, event.data, event.len);
        if (buf_check(out, err) < 0)
            return error_code(err);
    }
}

static int append(struct app_log *log, struct buf *output, bool ended, struct error *err)
{
    size_t unfinished = ended ? 0 : utf8_unfinished(buf_str(output), output->len);
    log->read[PROCESS_STDOUT] -= MIN((int64_t)unfinished, log->read[PROCESS_STDOUT]);
    for (size_t i = 0; i < output->len; i++)
        if (!output->data[i])
            output->data[i] = ' ';

    struct buf *text = &log->text;
    size_t old_len = text->len, from = old_len - MIN((size_t)log->unscanned, old_len);
    text->limit = APP_LOG_MAX + 3 * OUTPUT_MAX + 1;
    utf8_add_lossy(text, buf_str(output), output->len - unfinished);
    if (ended && text->len > 0 && text->data[text->len - 1] != '\n')
        buf_addc(text, '\n');
    if (buf_check(text, err) < 0)
        return error_code(err);
    ssize_t done = errors_gather(log->errors, buf_str(text) + from, text->len - from, ended, err);
    if (done < 0)
        return (int)done;
    size_t left = text->len - from - (size_t)done;
    log->unscanned = left > UNSCANNED_MAX ? 0 : (int64_t)left;
    log->end += (int64_t)(text->len - old_len);

    size_t excess = text->len - MIN(text->len, APP_LOG_MAX);
    while (excess < text->len && (text->data[excess] & 0xc0) == 0x80)
        excess++;
    buf_drop(text, excess);
    return 0;
}

static bool has_news(const struct app_log *log, const struct process_record *record)
{
    return record->written[PROCESS_STDOUT] > (uint64_t)log->read[PROCESS_STDOUT] ||
           record->written[PROCESS_STDERR] > (uint64_t)log->read[PROCESS_STDERR] ||
           (record->ended_ms && log->unscanned);
}

int log_catch_up(struct db *db, struct sandbox *sandbox, const struct app_row *row,
                 struct process_record *ret, struct error *err)
{
    char id[APP_PROCESS_ID_SIZE];
    *ret = (struct process_record){ 0 };
    int r = process_list(sandbox, app_process_id(row, id), copy_record, ret, err);
    if (r < 0)
        return r == -ESRCH ? 0 : r;
    if (ret->started_ms != row->run_ms && ret->started_ms < row->created_ms)
        return 0; /* of an earlier app of that name */

    cleanup(app_log_done) struct app_log log = { 0 };
    if (apps_get_log(db, row, &log, err) < 0)
        return error_code(err);
    if (log.run_ms != ret->started_ms)
        log =
            (struct app_log){ log.text, log.end, .run_ms = ret->started_ms, .errors = log.errors };
    cleanup(buf_done) struct buf output = { .limit = OUTPUT_MAX };
    if (has_news(&log, ret) &&
        (read_output(sandbox, id, &log, &output, err) < 0 ||
         append(&log, &output, ret->ended_ms, err) < 0 || apps_put_log(db, row, &log, err) < 0))
        return error_code(err);
    return 1;
}

json_t *log_last_error(struct db *db, const struct app_row *row)
{
    cleanup(app_log_done) struct app_log log = { 0 };
    struct error ignored; /* the failure is told without it */
    if (apps_get_log(db, row, &log, &ignored) < 0)
        return NULL;
    json_t *last = json_array_get(log.errors, json_array_size(log.errors) - 1);
    int64_t seen_ms;
    bool is_recent = timestamp_parse(json_text(last, "last_at"), &seen_ms) && seen_ms > row->run_ms;
    return is_recent ? json_incref(last) : NULL;
}
