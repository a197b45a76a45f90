#include "guest/record.h"

#include "wire/fields.h"

#include <signal.h>

#define MEMENTO_OUTPUT_MAX (2 * MIB) /* in all; the latest processes' comes first */

static const uint32_t offset_tags[STREAMS] = { FIELD_STDOUT_AT, FIELD_STDERR_AT };
static const uint32_t output_tags[STREAMS] = { FIELD_STDOUT, FIELD_STDERR };
static const uint32_t sent_tags[STREAMS] = { FIELD_STDOUT_SENT, FIELD_STDERR_SENT };

void record_write(const struct process *process, struct buf *fields)
{
    field_add_text(fields, FIELD_ID, process->id);
    field_add_text(fields, FIELD_LABEL, process->label);
    field_add_number(fields, FIELD_PID, (uint64_t)process->pid);
    field_add_number(fields, FIELD_BACKGROUND, process->background);
    field_add_number(fields, FIELD_COLUMNS, process->terminal);
    field_add_number(fields, FIELD_STARTED_MS, (uint64_t)process->started_ms);
    field_add_number(fields, FIELD_REJOINABLE, process->rejoinable);
    field_add_number(fields, FIELD_SERIES, process->series);
    field_add_number(fields, FIELD_SLAIN, process->slain);
    for (int i = 0; i < STREAMS; i++) {
        field_add_number(fields, offset_tags[i], process->streams[i].ring.end);
        field_add_number(fields, sent_tags[i], process->streams[i].sent);
    }
    if (!process->ended_ms)
        return;
    field_add_number(fields, FIELD_ENDED_MS, (uint64_t)process->ended_ms);
    field_add_number(fields, FIELD_CODE, (uint64_t)process->code);
    field_add_number(fields, FIELD_SIGNAL, (uint64_t)process->signal);
    field_add_number(fields, FIELD_TIMED_OUT, process->timed_out);
    field_add_number(fields, FIELD_OUT_OF_MEMORY, process->out_of_memory);
    field_add_number(fields, FIELD_DISK_FULL, process->disk_full);
    field_add_number(fields, FIELD_KILLED, process->killed);
}

static void write_tail(const struct ring *ring, uint32_t tag, size_t *budget, struct buf *fields)
{
    cleanup(buf_done) struct buf tail = { .limit = MIN(ring->end - ring_start(ring), *budget) };
    for (uint64_t at = ring->end - tail.limit; at < ring->end;) {
        struct iovec piece = ring_peek(ring, at, RING_SIZE);
        buf_add(&tail, piece.iov_base, piece.iov_len);
        at += piece.iov_len;
    }
    *budget -= tail.limit;
    field_add_nested(fields, tag, &tail);
}

void memento_write(struct buf *fields)
{
    cleanup(buf_done) struct buf one = { .limit = GUEST_REPLY_MAX };
    for (const struct session *session = sessions; session; session = session->next) {
        session_describe(session, &one);
        field_add_nested(fields, FIELD_SESSION_STATE, &one);
    }
    size_t budget = MIN(MEMENTO_OUTPUT_MAX, (fields->limit - fields->len) / 2);
    for (const struct process *process = processes; process; process = process->next) {
        if (!process->background && !(process->rejoinable && !process->accounted))
            continue;
        struct process ended = *process;
        if (!ended.ended_ms) { /* as it is about to be */
            ended.ended_ms = clock_wall_ms();
            ended.killed = true;
            ended.signal = SIGKILL;
            ended.code = 128 + SIGKILL;
        }
        record_write(&ended, &one);
        for (int i = 0; i < STREAMS; i++)
            write_tail(&process->streams[i].ring, output_tags[i], &budget, &one);
        field_add_nested(fields, FIELD_PROCESS, &one);
    }
}

static int recall_process(const struct frame *record, struct error *err)
{
    struct process *process;
    if (process_add(field_get_text(record, FIELD_ID), field_get_text(record, FIELD_LABEL), &process,
                    err) < 0)
        return error_code(err);
    process->background = process->reaped = process->accounted = true;
    process->rejoinable = field_get_number(record, FIELD_REJOINABLE);
    process->series = field_get_number(record, FIELD_SERIES);
    process->terminal = process->rejoinable && field_get_number(record, FIELD_COLUMNS);
    process->pid = (pid_t)field_get_number(record, FIELD_PID);
    process->started_ms = (int64_t)field_get_number(record, FIELD_STARTED_MS);
    process->ended_ms = (int64_t)field_get_number(record, FIELD_ENDED_MS);
    process->code = (int)field_get_number(record, FIELD_CODE);
    process->signal = (int)field_get_number(record, FIELD_SIGNAL);
    process->timed_out = field_get_number(record, FIELD_TIMED_OUT);
    process->out_of_memory = field_get_number(record, FIELD_OUT_OF_MEMORY);
    process->disk_full = field_get_number(record, FIELD_DISK_FULL);
    process->killed = field_get_number(record, FIELD_KILLED);
    for (int i = 0; i < STREAMS; i++) {
        struct field tail = { 0 };
        field_next(record, output_tags[i], &tail);
        ring_restore(&process->streams[i].ring, tail.data, tail.len,
                     field_get_number(record, offset_tags[i]));
        process->streams[i].sent =
            MIN(field_get_number(record, sent_tags[i]), process->streams[i].ring.end);
    }
    return 0;
}

int memento_read(const struct frame *memento, struct error *err)
{
    fields_foreach(field, memento, FIELD_SESSION_STATE) {
        struct frame state = field_nested(&field);
        if (session_create(&state, err) < 0)
            return error_code(err);
    }
    /* From the oldest, which was written last. */
    cleanup(buf_done) struct buf list = { .limit = PROCESSES_MAX * sizeof(struct frame) };
    fields_foreach(field, memento, FIELD_PROCESS) {
        struct frame record = field_nested(&field);
        buf_add(&list, &record, sizeof(record));
    }
    for (size_t i = list.len / sizeof(struct frame); i-- > 0;)
        if (recall_process((struct frame *)(void *)list.data + i, err) < 0)
            return error_code(err);
    return buf_check(&list, err);
}
