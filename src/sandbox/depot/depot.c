/* Under the prefix, the bucket has DEPOT/mark and DEPOT/packs/PACK, where both are random ids. */
#include "base/log.h"
#include "base/text.h"
#include "s3/client.h"
#include "sandbox/depot/internal.h"
#include "sandbox/jail_link_internal.h"

#include <sys/socket.h>

#define MARK "bothy depot 1\n"
#define KEY_SIZE 64

static struct {
    struct s3 *s3;
    pthread_mutex_t lock;
    char id[ID_SIZE]; /* set before `ready`, and never changed after */
    atomic_bool ready;
} depot = { .lock = PTHREAD_MUTEX_INITIALIZER };

int depot_open(const char *url, struct error *err)
{
    static const char *const secrets[] = {
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    };
    if (s3_open(url, &depot.s3, err) < 0)
        return error_wrap(err, "objects");
    for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
        unsetenv(secrets[i]);
    return 0;
}

static const char *mark_of(const char *id, char ret[static KEY_SIZE])
{
    text_format(ret, KEY_SIZE, "%s/mark", id);
    return ret;
}

/* The mark comes first, so that whoever learns the id can look for it. */
static int propose_id(struct engine *engine, struct error *err)
{
    char id[ID_SIZE], key[KEY_SIZE];
    random_id(id);
    if (s3_put(depot.s3, mark_of(id, key), &(struct buf){ MARK, strlen(MARK) }, err) < 0)
        return error_code(err);
    int chosen = depot_id_propose(engine->db, id, err);
    return chosen == 0 ? s3_delete(depot.s3, key, err) : chosen;
}

/* A node with another bucket would upload what no other can find, and take every pack for lost. */
static int check_mark(const char *key, struct error *err)
{
    cleanup(buf_done) struct buf found = { .limit = sizeof(MARK) };
    int r = s3_get(depot.s3, key, 0, strlen(MARK), &found, err);
    if (r == -ENOENT)
        return error_set(err, EACCES,
                         "the bucket lacks this cluster's %s: `objects` and AWS_ENDPOINT_URL must "
                         "lead to the same place on every node",
                         key);
    if (r == 0 && !streq(found.data, MARK))
        return error_set(err, EACCES, "the bucket's %s is damaged, or from a newer bothy", key);
    return r;
}

/* Takes no lock while it waits for the bucket, so that in an outage callers do not queue. */
static int connect_depot(struct engine *engine, struct error *err)
{
    if (!depot.s3)
        return error_set(err, ENOTSUP, "no bucket is set");
    char id[ID_SIZE], key[KEY_SIZE];
    int found = depot_id_get(engine->db, id, err);
    if (found == 0 && (found = propose_id(engine, err)) >= 0)
        found = depot_id_get(engine->db, id, err);
    if (found < 0 || check_mark(mark_of(id, key), err) < 0)
        return error_code(err);
    HOLD(&depot.lock);
    if (!depot.ready)
        memcpy(depot.id, id, ID_SIZE);
    depot.ready = true;
    return 0;
}

static int as_outage(int result, struct error *err)
{
    return result == -EACCES ? error_set(err, ECOMM, "%s", err->message) : result;
}

int depot_ready(struct engine *engine, struct error *err)
{
    return depot.ready ? 0 : as_outage(connect_depot(engine, err), err);
}

int depot_start(struct engine *engine, struct error *err)
{
    if (depot_trash_put(engine->db, NULL, err) < 0)
        return error_code(err);
    int r = connect_depot(engine, err);
    if (r == -ECOMM)
        log_warn("%s", err->message);
    return r == -ECOMM ? 0 : r;
}

static const char *key_of(const char *pack, char ret[static KEY_SIZE])
{
    text_format(ret, KEY_SIZE, "%s/packs/%s", depot.id, pack);
    return ret;
}

int pack_upload(const char *id, const struct buf *bytes, struct error *err)
{
    char key[KEY_SIZE];
    return as_outage(s3_put(depot.s3, key_of(id, key), bytes, err), err);
}

int pack_delete(const char *id, struct error *err)
{
    char key[KEY_SIZE];
    return as_outage(s3_delete(depot.s3, key_of(id, key), err), err);
}

int pack_download(const char *id, uint64_t offset, size_t len, struct buf *ret, struct error *err)
{
    char key[KEY_SIZE];
    int r = s3_get(depot.s3, key_of(id, key), offset, len, ret, err);
    return r == -ENOENT ? error_set(err, EUCLEAN, "%s", err->message) : as_outage(r, err);
}

int pack_blame(struct engine *engine, const struct pack_row *pack, int result, struct error *err)
{
    if (result != -EUCLEAN)
        return result;
    if (!pack->damaged && depot_packs_set_damaged(engine->db, pack->id, true, err) < 0)
        return error_code(err);
    return error_wrap(err, "pack %s", pack->id);
}

int ferry_open(struct engine *engine, enum jail_op op, const char *id, struct jail_stream *ret,
               struct error *err)
{
    if (!id_valid(id)) /* the jail would take that for treachery */
        return error_set(err, ENOENT, "there is no such checkpoint");
    const struct jail_request request = jail_request_for(op, id);
    if (jail_stream_open(engine, &request, NULL, ret, err) < 0)
        return error_code(err);
    ret->channel = channel_make(ret->channel.fd, FERRY_FRAME_MAX);
    return 0;
}

int ferry_conclude(struct jail_stream *stream, int result, struct error *err)
{
    shutdown(stream->channel.fd, result < 0 ? SHUT_RDWR : SHUT_WR);
    bool is_ours = result < 0 && result != -ECONNRESET && result != -EPIPE;
    struct error echo;
    int theirs = jail_await(stream->reply, NULL, is_ours ? &echo : err);
    if (is_ours)
        return result;
    return theirs == 0 && result < 0 ? error_set(err, EIO, "bothy-jail hung up too soon") : theirs;
}
