/* Checkpoints on their way out and in: as an export, or as an image.
 *
 * An export is two lines and then the jail's bytes, which have a version of their own:
 *
 *   bothy checkpoint 1
 *   {"name", "image", "on_host", "config"} */
#include "base/text.h"
#include "sandbox/cache/internal.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/image.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/usage/disk.h"
#include "wire/checkpoint.h"

#include <sys/socket.h>

#define EXPORT_MAGIC "bothy checkpoint "
#define EXPORT_VERSION "1"
#define HEADER_MAX (IMAGE_CONFIG_MAX + 4 * KIB)
#define PIECE_SIZE (256 * KIB)

/* The top layer of its image, or the base that stands for one, and that image's config. */
static int hold_image(const struct checkpoint *checkpoint, struct layer *ret, json_t **ret_config,
                      struct error *err)
{
    const struct checkpoint_row *row = &checkpoint->row;
    struct engine *engine = checkpoint->engine;
    if (!*row->layer)
        return image_hold(engine, row->tenant, row->image, ret, ret_config, err);
    if (layer_hold(engine, row->layer, ret, err) < 0)
        return error_code(err);
    return layers_get_config(engine->db, row->layer, ret_config, err);
}

int checkpoint_to_image(const struct checkpoint *checkpoint, const char *name, struct error *err)
{
    cleanup(layer_done) struct layer below = { 0 }, draft = { 0 };
    cleanup(json_done) json_t *config = NULL;
    if (hold_image(checkpoint, &below, &config, err) < 0 || layer_begin(&below, &draft, err) < 0)
        return error_code(err);
    /* A named image's commands run as root unless it says otherwise, and the host's do not. */
    if (streq(checkpoint->row.image, IMAGE_HOST) &&
        json_object_set_new(config, "user", json_string("user")) < 0)
        return error_memory(err);
    struct jail_request request = jail_request_for(JAIL_EXTRACT, checkpoint->row.id);
    text_copy(request.target, sizeof(request.target), draft.row.id);
    if (cache_fill(checkpoint->engine, "", checkpoint->row.id, err) < 0 ||
        checkpoint_expected(jail_call(checkpoint->engine, &request, -1, err), err) < 0 ||
        layer_commit(&draft, NULL, config, err) < 0)
        return error_code(err);
    return image_put(&draft, name, err);
}

/* A draft that has the files of the image's layers too, and is never listed. */
static int flatten(const struct checkpoint *checkpoint, struct checkpoint **ret, struct error *err)
{
    struct jail_request request;
    if (checkpoint_begin(checkpoint->engine, &checkpoint->row, ret, err) < 0 ||
        checkpoint_request(checkpoint, JAIL_FLATTEN, &request, err) < 0)
        return error_code(err);
    request.flags |= JAIL_VOLATILE;
    text_copy(request.target, sizeof(request.target), (*ret)->row.id);
    return checkpoint_expected(jail_call(checkpoint->engine, &request, -1, err), err);
}

static int write_header(const struct checkpoint *checkpoint, struct buf *out, struct error *err)
{
    const struct checkpoint_row *row = &checkpoint->row;
    cleanup(layer_done) struct layer image = { 0 };
    cleanup(json_done) json_t *config = NULL;
    if (hold_image(checkpoint, &image, &config, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *header =
        json_pack("{s:o, s:s, s:b, s:O}", "name", json_optional(row->name), "image", row->image,
                  "on_host", image.row.on_host, "config", config);
    buf_adds(out, EXPORT_MAGIC EXPORT_VERSION "\n");
    json_write(out, header, 0);
    buf_addc(out, '\n');
    return buf_check(out, err);
}

int checkpoint_export(const struct checkpoint *checkpoint, const struct checkpoint_sink *sink,
                      struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *flat = NULL;
    cleanup(buf_done) struct buf out = { .limit = HEADER_MAX + PIECE_SIZE };
    if (cache_fill(checkpoint->engine, "", checkpoint->row.id, err) < 0 ||
        (*checkpoint->row.layer && flatten(checkpoint, &flat, err) < 0) ||
        write_header(checkpoint, &out, err) < 0)
        return error_code(err);
    struct jail_request request = jail_request_for(JAIL_EXPORT, (flat ? flat : checkpoint)->row.id);
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    if (jail_stream_open(checkpoint->engine, &request, NULL, &stream, err) < 0)
        return error_code(err);
    for (bool first = true;; first = false, buf_clear(&out)) {
        char *room = buf_reserve(&out, PIECE_SIZE);
        ssize_t n = room ? recv(stream.channel.fd, room, PIECE_SIZE, MSG_WAITALL) : -1;
        if (n < 0)
            return room ? error_sys(err, "read from bothy-jail") : error_memory(err);
        if (n == 0)
            return checkpoint_expected(jail_await(stream.reply, NULL, err), err);
        buf_commit(&out, (size_t)n);
        if (first)
            sink->begin(sink->context, UINT64_MAX);
        if (sink->write(sink->context, out.data, out.len, err) < 0)
            return error_code(err);
    }
}

/* A source from which lines can be taken first. */
struct reader {
    tar_source *source;
    void *context;
    const char *rest;
    size_t rest_len;
};

static ssize_t read_rest(void *context, const char **ret, struct error *err)
{
    struct reader *reader = context;
    size_t len = reader->rest_len;
    if (len == 0)
        return reader->source(reader->context, ret, err);
    *ret = reader->rest;
    reader->rest_len = 0;
    return (ssize_t)len;
}

static int not_an_export(struct error *err)
{
    return error_set(err, EINVAL, "the file is not an exported checkpoint, or is damaged");
}

/* Without its newline. */
static int read_line(struct reader *reader, struct buf *line, struct error *err)
{
    for (const char *end = NULL; !end;) {
        const char *piece = NULL;
        ssize_t len = read_rest(reader, &piece, err);
        if (len <= 0)
            return len < 0 ? (int)len : not_an_export(err);
        end = memchr(piece, '\n', (size_t)len);
        buf_add(line, piece, (size_t)(end ? end - piece : len));
        if (line->error)
            return not_an_export(err);
        if (end) {
            reader->rest = end + 1;
            reader->rest_len = (size_t)(piece + len - reader->rest);
        }
    }
    return 0;
}

/* The members that the server acts on. It only shows the others. */
static int check_config(const json_t *config, struct error *err)
{
    static const struct {
        const char *name;
        json_type type;
    } members[] = {
        { "env", JSON_OBJECT },       { "labels", JSON_OBJECT },
        { "workdir", JSON_STRING },   { "user", JSON_STRING },
        { "start", JSON_ARRAY },      { "ready", JSON_ARRAY },
        { "shell", JSON_ARRAY },      { "cmd", JSON_ARRAY },
        { "entrypoint", JSON_ARRAY }, { "ready_timeout_s", JSON_INTEGER },
    };
    for (size_t i = 0; i < ARRAY_LEN(members); i++) {
        const json_t *value = json_object_get(config, members[i].name);
        json_int_t seconds = json_integer_value(value);
        if (value && (json_typeof(value) != members[i].type || !json_all_strings(value) ||
                      seconds < 0 || seconds > IMAGE_READY_MAX_S))
            return error_set(err, EINVAL, "the file's image has a malformed %s", members[i].name);
    }
    return 0;
}

static int read_header(struct reader *reader, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf first = { .limit = 32 }, second = { .limit = HEADER_MAX };
    if (read_line(reader, &first, err) < 0)
        return error_code(err);
    const char *version = text_after(buf_str(&first), EXPORT_MAGIC);
    if (!version)
        return not_an_export(err);
    if (!streq(version, EXPORT_VERSION))
        return error_set(err, EINVAL, "the file is from a newer bothy: upgrade this one");
    if (read_line(reader, &second, err) < 0)
        return error_code(err);
    *ret = json_loadb(buf_str(&second), second.len, 0, NULL);
    const json_t *config = json_object_get(*ret, "config");
    if (!json_is_object(config) || !json_is_boolean(json_object_get(*ret, "on_host")))
        return not_an_export(err);
    return check_config(config, err);
}

static ssize_t read_nothing(maybe_unused void *context, maybe_unused const char **ret,
                            maybe_unused struct error *err)
{
    return 0;
}

/* Any image but the host's becomes a layer that has only its config, and that no name leads to. */
static int make_image(struct engine *engine, const json_t *header, struct checkpoint_row *row,
                      struct layer *ret, struct error *err)
{
    bool on_host = json_flag(header, "on_host");
    const char *name = json_text(header, "image");
    if (on_host && streq(name, IMAGE_HOST))
        return image_name_parse(name, false, row->image, err);
    struct layer base = { engine, { .on_host = on_host } };
    text_copy(base.row.tenant, sizeof(base.row.tenant), row->tenant);
    static const char end_of_archive[1024];
    struct reader empty = { read_nothing, NULL, end_of_archive, sizeof(end_of_archive) };
    struct tar_limits allowed = { 1, 1 };
    if (image_name_parse(name, true, row->image, err) < 0 || layer_begin(&base, ret, err) < 0 ||
        layer_unpack(ret, false, &allowed, read_rest, &empty, err) < 0 ||
        layer_commit(ret, NULL, json_object_get(header, "config"), err) < 0)
        return error_code(err);
    text_copy(row->layer, sizeof(row->layer), ret->row.id);
    return 0;
}

static int store_bytes(struct checkpoint *draft, const struct tar_limits *allowed,
                       struct reader *reader, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_IMPORT, draft->row.id);
    request.allowed = (struct jail_amount){ allowed->bytes, allowed->entries };
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    if (jail_stream_open(draft->engine, &request, NULL, &stream, err) < 0)
        return error_code(err);
    int pumped = jail_pump(stream.channel.fd, read_rest, reader, err);
    channel_done(&stream.channel);
    struct error later; /* the worker must be over before the draft can be forgotten */
    if (checkpoint_await(stream.reply, draft, pumped < 0 ? &later : err) < 0 || pumped < 0)
        return error_code(err);
    return 0;
}

int checkpoint_import(struct engine *engine, const struct checkpoint_upload *upload,
                      struct checkpoint **ret, struct error *err)
{
    struct reader reader = { upload->source, upload->context };
    struct checkpoint_row row = { 0 };
    text_copy(row.tenant, sizeof(row.tenant), upload->tenant);
    cleanup(json_done) json_t *header = NULL;
    cleanup(layer_done) struct layer image = { 0 };
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (disk_check_room(engine, upload->tenant, err) < 0 ||
        checkpoint_check_room(engine, upload->tenant, "", err) < 0 ||
        read_header(&reader, &header, err) < 0 ||
        make_image(engine, header, &row, &image, err) < 0 ||
        checkpoint_begin(engine, &row, &checkpoint, err) < 0 ||
        store_bytes(checkpoint, &upload->allowed, &reader, err) < 0 ||
        cache_put(checkpoint, "", err) < 0)
        return error_code(err);
    const char *name = json_text(header, "name");
    struct checkpoint_label label = { sandbox_name_valid(name) ? name : NULL, upload->expires_s };
    if (checkpoint_publish(checkpoint, &label, err) < 0)
        return error_code(err);
    *ret = take_ptr(&checkpoint);
    return 0;
}
