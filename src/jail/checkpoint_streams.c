/* The checkpoint requests that answer in frames; see wire/checkpoint.h. */
#include "jail/checkpoint.h"

#include "base/fs.h"
#include "base/text.h"
#include "jail/cache.h"
#include "store/changes.h"
#include "store/trail.h"
#include "store/upkeep.h"
#include "wire/checkpoint.h"
#include "wire/fields.h"

#include <inttypes.h>
#include <limits.h>

#define ASK_WAIT_MS 60000

struct talk {
    struct job *job;
    struct channel channel; /* borrows the job's stream */
    char path[PATH_MAX];
    uint64_t content_max;
    struct buf fields, content;
    uint64_t sent; /* of a file */
};

static struct talk talk_make(struct job *job)
{
    return (struct talk){
        .job = job,
        .channel = channel_make(job->stream, 2 * sizeof(char) * PATH_MAX),
        .fields.limit = CHECKPOINT_FRAME_MAX,
        .content.limit = CHECKPOINT_CONTENT_MAX,
    };
}

static void talk_done(struct talk *talk)
{
    buf_done(&talk->channel.in);
    buf_done(&talk->fields);
    buf_done(&talk->content);
}

static int hear_question(struct talk *talk, int64_t deadline, struct error *err)
{
    struct frame ask;
    if (channel_receive(&talk->channel, deadline, &ask, err) < 0)
        return error_code(err);
    const char *path = field_get_text(&ask, CHANGE_PATH);
    if (!text_copy(talk->path, sizeof(talk->path), path ? path : ""))
        return error_set(err, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    talk->content_max = field_get_number(&ask, CHANGE_CONTENT_MAX);
    return 0;
}

static int send_fields(struct talk *talk, uint32_t type, struct error *err)
{
    int r = buf_check(&talk->fields, err);
    if (r == 0)
        r = channel_send(&talk->channel, type, talk->fields.data, talk->fields.len, NEVER, err);
    buf_clear(&talk->fields);
    return r;
}

/* `first` is CHANGE_OLD_MODE or CHANGE_NEW_MODE; the other tags follow it in one order. */
static int add_side(struct talk *talk, uint32_t first, const struct side *side, bool with_content,
                    struct error *err)
{
    const struct meta *meta = &side->entry.meta;
    if (!side->exists)
        return 0;
    uint64_t values[] = { meta->mode, meta->uid, meta->gid, S_ISDIR(meta->mode) ? 0 : meta->size };
    for (uint32_t i = 0; i < ARRAY_LEN(values); i++)
        field_add_number(&talk->fields, first + i, values[i]);
    bool fits = meta->size <= MIN(talk->content_max, CHECKPOINT_CONTENT_MAX);
    if (!S_ISLNK(meta->mode) && !(with_content && S_ISREG(meta->mode) && fits))
        return 0;
    if (place_read_all(&talk->job->view, side->place, &side->entry, &talk->content, err) < 0)
        return error_code(err);
    field_add_nested(&talk->fields, first + ARRAY_LEN(values), &talk->content);
    return 0;
}

static int send_change(const struct change *change, void *context, struct error *err)
{
    struct talk *talk = context;
    field_add_text(&talk->fields, CHANGE_PATH, change->path);
    field_add_number(&talk->fields, CHANGE_SAME_CONTENT, change->same_content);
    if (add_side(talk, CHANGE_OLD_MODE, &change->old, !change->same_content, err) < 0 ||
        add_side(talk, CHANGE_NEW_MODE, &change->new, !change->same_content, err) < 0)
        return error_code(err);
    return send_fields(talk, CHECKPOINT_CHANGE, err);
}

int job_changes(struct job *job, struct error *err)
{
    cleanup(talk_done) struct talk talk = talk_make(job);
    struct hash old, new;
    if (hear_question(&talk, clock_ms() + ASK_WAIT_MS, err) < 0 ||
        job_tree(job, job->request->base, &old, err) < 0 ||
        job_tree(job, job->request->id, &new, err) < 0 || job_open_image(job, true, err) < 0)
        return error_code(err);
    return changes_visit(&job->view, &old, &new, talk.path, send_change, &talk, err);
}

static int send_data(struct talk *talk, const char *data, size_t len, struct error *err)
{
    talk->sent += len;
    return len ? channel_send(&talk->channel, CHECKPOINT_DATA, data, len, NEVER, err) : 0;
}

static int send_piece(void *context, uint64_t offset, const char *data, size_t len,
                      struct error *err)
{
    static char zeros[256 * KIB];
    struct talk *talk = context;
    while (talk->sent < offset)
        if (send_data(talk, zeros, MIN(offset - talk->sent, sizeof(zeros)), err) < 0)
            return error_code(err);
    return send_data(talk, data, len, err);
}

static int send_file(struct talk *talk, struct trail *trail, struct error *err)
{
    struct found file;
    if (trail_follow(trail, talk->path, &file, err) < 0)
        return error_code(err);
    uint64_t size = file.entry.meta.size;
    if (size > talk->content_max)
        return error_set(err, EFBIG, "%s is over the limit of %" PRIu64 " bytes", talk->path,
                         talk->content_max);
    talk->sent = 0;
    field_add_number(&talk->fields, CHANGE_NEW_SIZE, size);
    if (send_fields(talk, CHECKPOINT_FILE, err) < 0)
        return error_code(err);
    if (place_read(&talk->job->view, file.place, &file.entry, send_piece, talk, err) < 0)
        return error_wrap(err, "%s", talk->path);
    return send_piece(talk, size, NULL, 0, err);
}

/* Goes on until the daemon hangs up. It holds no lock, so a long wait hinders nothing. */
int job_read(struct job *job, struct error *err)
{
    cleanup(talk_done) struct talk talk = talk_make(job);
    cleanup(trail_done) struct trail trail = { 0 };
    struct hash tree;
    if (job_tree(job, job->request->id, &tree, err) < 0 || job_open_image(job, true, err) < 0 ||
        trail_begin(&job->view, &tree, &trail, err) < 0)
        return error_code(err);
    while (hear_question(&talk, NEVER, err) == 0) {
        if (send_file(&talk, &trail, err) < 0) {
            field_add_number(&talk.fields, CHANGE_ERRNO, (uint64_t)err->code);
            field_add_text(&talk.fields, CHANGE_MESSAGE, err->message);
        }
        if (send_fields(&talk, CHECKPOINT_END, err) < 0)
            break;
    }
    return err->code == ECONNRESET ? 0 : error_code(err);
}

static int send_damage(const char *id, const char *path, const char *message, void *context,
                       struct error *err)
{
    struct talk *talk = context;
    field_add_text(&talk->fields, CHANGE_MESSAGE, message);
    field_add_text(&talk->fields, CHANGE_ID, id);
    field_add_text(&talk->fields, CHANGE_PATH, path);
    return send_fields(talk, CHECKPOINT_DAMAGE, err);
}

static int send_holding(struct talk *talk, const char *id, enum jail_holding what,
                        struct error *err)
{
    field_add_text(&talk->fields, CHANGE_ID, id);
    field_add_number(&talk->fields, CHANGE_HOLDING, what);
    return send_fields(talk, CHECKPOINT_PRESENT, err);
}

/* A list that cannot be read to its end is damage, which is for store_verify() to report. */
static int send_present(struct talk *talk, struct error *err)
{
    for (struct root root = { 0 }; root_next(talk->job->view.store, &root, err) > 0;)
        if (send_holding(talk, root.id, HOLDING_ROOT, err) < 0)
            return error_code(err);
    return 0;
}

static int send_directory(struct talk *talk, const char *path, enum jail_holding what,
                          struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, path);
    if (!dir)
        return error_sys(err, "open %s", path);
    dir_foreach(entry, dir)
        if (id_valid(entry->d_name) && send_holding(talk, entry->d_name, what, err) < 0)
            return error_code(err);
    return errno ? error_sys(err, "list %s", path) : 0;
}

int job_survey(struct job *job, struct error *err)
{
    cleanup(talk_done) struct talk talk = talk_make(job);
    if (send_present(&talk, err) < 0 || send_directory(&talk, "drafts", HOLDING_SCRAPS, err) < 0)
        return error_code(err);
    return send_directory(&talk, "layers", HOLDING_LAYER, err);
}

/* Layers are not verified but dropped, so that the next start builds them from what was. */
int job_verify(struct job *job, struct error *err)
{
    cleanup(talk_done) struct talk talk = talk_make(job);
    struct tally checked;
    if (store_verify(job->view.store, send_damage, &talk, &checked, err) < 0 ||
        send_present(&talk, err) < 0 || cache_evict(job->view.store, INT64_MIN, err) < 0)
        return error_code(err);
    job->reply->amount = (struct jail_amount){ checked.bytes, checked.objects };
    return 0;
}
