/* Restoring a backup. As in a server, the file is read without privilege, and the jail makes the
 * files. Nothing is undone here: after a failure the whole directory goes. */
#include "base/io.h"
#include "base/text.h"
#include "catalog/backup.h"
#include "sandbox/backup/backup.h"
#include "sandbox/backup/format.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/jail_link_internal.h"

#include <fcntl.h>

/* Each of these takes the records of its kind, and leaves the reader at the next. */

static int read_head(const struct engine *engine, struct backup_reader *in, struct error *err)
{
    cleanup(json_done) json_t *head = json_loadb(buf_str(&in->data), in->data.len, 0, NULL);
    const json_t *root = json_object_get(head, "root");
    if (in->kind != BACKUP_HEAD || !json_is_boolean(root))
        return error_set(err, EINVAL, "the backup is damaged: it has no head");
    if (json_is_true(root) == engine->single_id)
        return error_set(err, EINVAL, "the backup is of %s server, and only %s can restore it",
                         engine->single_id ? "root's" : "an ordinary user's",
                         engine->single_id ? "root" : "an ordinary user");
    return backup_read(in, err);
}

static int read_catalog(struct backup_reader *in, struct error *err)
{
    if (in->kind != BACKUP_CATALOG)
        return error_set(err, EINVAL, "the backup is damaged: it has no catalog");
    cleanup(fd_done) int fd = open(CATALOG_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "make the catalog");
    while (in->kind == BACKUP_CATALOG)
        if (fd_write_all(fd, in->data.data, in->data.len, err) < 0 || backup_read(in, err) < 0)
            return error_code(err);
    fd_done(&fd);
    return snapshot_revive(CATALOG_FILE, err);
}

static int read_notes(struct backup_reader *in, struct buf *notes, struct error *err)
{
    notes->limit = BACKUP_NOTES_MAX;
    while (in->kind == BACKUP_NOTES) {
        buf_add(notes, in->data.data, in->data.len);
        if (buf_check(notes, err) < 0 || backup_read(in, err) < 0)
            return error_code(err);
    }
    return 0;
}

struct objects {
    struct backup_reader *in;
    bool given; /* the reader's record has been */
};

static ssize_t next_objects(void *context, const char **ret, struct error *err)
{
    struct objects *objects = context;
    if (objects->given && backup_read(objects->in, err) < 0)
        return error_code(err);
    objects->given = true;
    *ret = objects->in->data.data;
    return objects->in->kind == BACKUP_OBJECTS ? (ssize_t)objects->in->data.len : 0;
}

static int read_objects(struct engine *engine, struct backup_reader *in, struct error *err)
{
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    if (jail_stream_open(engine, &(struct jail_request){ JAIL_LOAD }, NULL, &stream, err) < 0 ||
        jail_pump(stream.channel.fd, next_objects, &(struct objects){ in }, err) < 0)
        return error_code(err);
    channel_done(&stream.channel);
    return jail_await(stream.reply, NULL, err);
}

static bool is_id(const char id[static ID_SIZE])
{
    return !id[ID_SIZE - 1] && id_valid(id);
}

static int read_part(struct engine *engine, struct backup_reader *in, struct error *err)
{
    static const enum jail_op ops[BACKUP_END] = {
        [BACKUP_LAYER] = JAIL_EXTRACT,
        [BACKUP_SANDBOX] = JAIL_PLACE_SANDBOX,
        [BACKUP_VOLUME] = JAIL_PLACE_VOLUME,
    };
    const struct backup_part *part = (const void *)in->data.data;
    if (in->kind < BACKUP_LAYER || in->data.len != sizeof(*part) || !is_id(part->id) ||
        !is_id(part->files) || (*part->base && !is_id(part->base)))
        return error_set(err, EINVAL, "the backup is damaged: a record is malformed");
    struct jail_request place = jail_request_for(ops[in->kind], part->files);
    place.flags = part->on_host ? 0 : JAIL_NO_HOST;
    text_copy(place.target, sizeof(place.target), part->id);
    if (*part->base)
        text_copy(place.base, sizeof(place.base), part->base);
    const struct jail_request commit = jail_request_for(JAIL_COMMIT, part->id);
    const struct jail_request forget = jail_request_for(JAIL_FORGET, part->files);
    if (jail_call(engine, &place, -1, err) < 0 ||
        (in->kind == BACKUP_LAYER && jail_call(engine, &commit, -1, err) < 0) ||
        jail_call(engine, &forget, -1, err) < 0)
        return error_wrap(err, "restore the files of %s", part->id);
    return backup_read(in, err);
}

int backup_restore(int data_fd, int fd, struct buf *notes, struct error *err)
{
    static struct engine engine; /* only ever a way to the jail */
    engine.single_id = geteuid() != 0;
    engine.jail = jail_launch(data_fd, &(struct engine_config){ .private_fd = -1 }, NULL, err);
    cleanup(backup_reader_done) struct backup_reader in = { fd };
    if (engine.jail < 0 || data_dir_enter(data_fd, err) < 0 || backup_read(&in, err) < 0 ||
        read_head(&engine, &in, err) < 0 || read_catalog(&in, err) < 0 ||
        read_notes(&in, notes, err) < 0 || read_objects(&engine, &in, err) < 0)
        return error_code(err);
    while (in.kind != BACKUP_END)
        if (read_part(&engine, &in, err) < 0)
            return error_code(err);
    return jail_call(&engine, &(struct jail_request){ JAIL_COLLECT }, -1, err);
}
