/* Single files out of a checkpoint. A reader keeps one of the jail's workers for all of them. */
#include "sandbox/checkpoint/internal.h"
#include "wire/checkpoint.h"
#include "wire/fields.h"

#include <limits.h>
#include <string.h>

struct checkpoint_reader {
    const struct checkpoint *checkpoint;
    struct jail_stream stream; /* open from the first file on, unless one is left half read */
};

int checkpoint_reader_make(const struct checkpoint *checkpoint, struct checkpoint_reader **ret,
                           struct error *err)
{
    struct checkpoint_reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return error_memory(err);
    *reader = (struct checkpoint_reader){ checkpoint, JAIL_STREAM_NONE };
    *ret = reader;
    return 0;
}

void checkpoint_reader_done(struct checkpoint_reader **pointer)
{
    cleanup(mem_done) struct checkpoint_reader *reader = take_ptr(pointer);
    if (reader)
        jail_stream_done(&reader->stream);
}

static int ask(struct checkpoint_reader *reader, const char *path, uint64_t max, struct error *err)
{
    if (strlen(path) >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    cleanup(buf_done) struct buf question = { .limit = (size_t)2 * PATH_MAX };
    field_add_text(&question, CHANGE_PATH, path);
    field_add_number(&question, CHANGE_CONTENT_MAX, max);
    if (reader->stream.reply >= 0)
        return jail_stream_ask(&reader->stream, &question, err);
    struct jail_request request;
    if (checkpoint_request(reader->checkpoint, JAIL_READ, &request, err) < 0)
        return error_code(err);
    return jail_stream_open(reader->checkpoint->engine, &request, &question, &reader->stream, err);
}

/* Returns 0 once the file's END has come, whatever that says. */
static int receive(struct jail_stream *stream, const struct checkpoint_sink *sink,
                   struct frame *ret_end, struct error *err)
{
    uint64_t size = 0;
    for (bool begun = false;;) {
        struct frame frame;
        int more = jail_stream_next(stream, &frame, NULL, err);
        if (more <= 0)
            return more < 0 ? more : error_set(err, EPROTO, "bothy-jail left a file unfinished");
        if (frame.type == CHECKPOINT_FILE) {
            size = field_get_number(&frame, CHANGE_NEW_SIZE);
            continue;
        }
        bool ends = frame.type == CHECKPOINT_END;
        if (!begun && !(ends && field_get_number(&frame, CHANGE_ERRNO)))
            sink->begin(sink->context, size);
        begun = true;
        if (ends) {
            *ret_end = frame;
            return 0;
        }
        if (sink->write(sink->context, frame.data, frame.len, err) < 0)
            return error_code(err);
    }
}

static int read_file(struct checkpoint_reader *reader, const char *path, uint64_t max,
                     const struct checkpoint_sink *sink, struct error *err)
{
    struct frame end = { 0 };
    if (ask(reader, path, max, err) < 0 || receive(&reader->stream, sink, &end, err) < 0) {
        jail_stream_done(&reader->stream);
        return error_code(err);
    }
    int code = (int)field_get_number(&end, CHANGE_ERRNO);
    return code ? error_set(err, code, "%s", field_get_text(&end, CHANGE_MESSAGE) ?: "") : 0;
}

int checkpoint_read(const struct checkpoint *checkpoint, const char *path,
                    const struct checkpoint_sink *sink, struct error *err)
{
    cleanup(checkpoint_reader_done) struct checkpoint_reader *reader = NULL;
    if (checkpoint_reader_make(checkpoint, &reader, err) < 0)
        return error_code(err);
    return read_file(reader, path, UINT64_MAX, sink, err);
}

static void begin_nothing(maybe_unused void *context, maybe_unused uint64_t size)
{
}

static int append(void *out, const char *data, size_t len, struct error *err)
{
    buf_add(out, data, len);
    return buf_check(out, err);
}

int checkpoint_read_all(struct checkpoint_reader *reader, const char *path, struct buf *out,
                        struct error *err)
{
    return read_file(reader, path, out->limit - out->len,
                     &(struct checkpoint_sink){ begin_nothing, append, out }, err);
}
