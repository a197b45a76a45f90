/* A volume's directory, to the bucket and back. It is saved as a checkpoint of its own, beside that
 * of its keeper. */
#include "base/io.h"
#include "base/text.h"
#include "catalog/backup.h"
#include "catalog/owners.h"
#include "cluster/cluster.h"
#include "sandbox/cache/cache.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/depot/depot.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/volume.h"

#include <sys/socket.h>

static int scan(struct sandbox *keeper, struct checkpoint *draft, struct error *err)
{
    cleanup(buf_done) struct buf users = { .limit = (size_t)JAIL_IDS_MAX * ID_SIZE };
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    struct jail_request request = jail_request_for(JAIL_STORE_VOLUME, keeper->row.id);
    text_copy(request.target, sizeof(request.target), draft->row.id);
    if (volume_users(keeper->engine->db, keeper->row.id, &users, err) < 0 ||
        jail_stream_open(keeper->engine, &request, NULL, &stream, err) < 0 ||
        fd_write_all(stream.channel.fd, users.data, users.len, err) < 0)
        return error_code(err);
    if (shutdown(stream.channel.fd, SHUT_WR) < 0)
        return error_sys(err, "write to bothy-jail");
    return jail_await(stream.reply, NULL, err);
}

int volume_store(struct sandbox *keeper, struct checkpoint **ret, struct error *err)
{
    struct engine *engine = keeper->engine;
    char last[ID_SIZE] = "";
    if (saves_get_volume(engine->db, keeper->row.id, last, err) < 0 ||
        checkpoint_begin_of(keeper, ret, err) < 0 || scan(keeper, *ret, err) < 0 ||
        depot_put(engine, keeper->row.tenant, (*ret)->row.id, last, err) < 0)
        return error_code(err);
    return MIN(checkpoints_commit(engine->db, &(*ret)->row, false, err), 0);
}

int volume_place(struct sandbox *keeper, struct error *err)
{
    struct engine *engine = keeper->engine;
    const struct sandbox_row *row = &keeper->row;
    if (!cluster_is_shared() || !streq(row->keeper, VOLUME_KEEPER))
        return 0;
    char saved[ID_SIZE] = "";
    int found = saves_get_volume(engine->db, row->id, saved, err);
    if (found <= 0)
        return found;
    /* The first makes the directory that the second fills. */
    struct jail_request home = jail_request_for(JAIL_PLACE_SANDBOX, row->base);
    struct jail_request files = jail_request_for(JAIL_PLACE_VOLUME, saved);
    text_copy(home.base, sizeof(home.base), row->base);
    text_copy(home.target, sizeof(home.target), row->id);
    text_copy(files.target, sizeof(files.target), row->id);
    files.flags = JAIL_THOROUGH;
    if (cache_fill(engine, row->layer, row->base, err) < 0 ||
        cache_fill(engine, "", saved, err) < 0 || jail_call(engine, &home, -1, err) < 0)
        return error_code(err);
    return jail_call(engine, &files, -1, err);
}

int volume_await(struct engine *engine, const char *id, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    cleanup(sandbox_leave) struct sandbox *keeper = NULL;
    if (sandbox_find_any(engine, id, &keeper, err) < 0)
        return error_code(err);
    HOLD(&keeper->lock);
    return restore_finish(keeper, err);
}
