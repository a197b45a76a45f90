/* Making layers through the jail, and collecting those that nothing needs. */
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/cache/internal.h"
#include "sandbox/checkpoint/pins.h"
#include "sandbox/image.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"

#include <sys/socket.h>

#define COLLECT_BATCH 64
#define UNPACK_STALL_MS (10L * 60 * 1000)

/* In the PINNING() of the statement that has counted a hold on `row`, and given `result`. */
static int take_hold(struct engine *engine, int result, const struct layer_row *row,
                     struct layer *ret, struct error *err)
{
    if (result < 0)
        return result;
    if (pin_add(row->id, err) < 0) {
        struct error second;
        if (layers_release(engine->db, row->id, 0, &second) < 0)
            log_warn("layer %s: %s", row->id, second.message);
        return error_code(err);
    }
    *ret = (struct layer){ engine, *row };
    return 0;
}

static int add_draft(const struct layer *parent, struct layer *ret, struct error *err)
{
    struct layer_row row = parent->row;
    random_id(row.id);
    row.depth++;
    PINNING();
    int r = layers_add(parent->engine->db, &row, *parent->row.id ? parent->row.id : NULL, err);
    return take_hold(parent->engine, r, &row, ret, err);
}

int layer_begin(const struct layer *parent, struct layer *ret, struct error *err)
{
    if (parent->row.depth >= IMAGE_LAYERS_MAX)
        return error_set(err, E2BIG, "an image may have %d layers: join some steps",
                         IMAGE_LAYERS_MAX);
    struct layer draft = { 0 };
    /* Without the sync, a power cut could leave files without a row. */
    if (add_draft(parent, &draft, err) < 0 || db_sync(draft.engine->db, err) < 0 ||
        cache_note(draft.engine, draft.row.id, HOLDING_SCRAPS, err) < 0) {
        layer_done(&draft);
        return error_code(err);
    }
    text_copy(draft.parent, sizeof(draft.parent), parent->row.id);
    *ret = draft;
    return 0;
}

int jail_pump(int stream, tar_source *source, void *context, struct error *err)
{
    for (;;) {
        const char *piece = NULL;
        ssize_t len = source(context, &piece, err);
        if (len <= 0)
            return (int)len;
        struct iovec iov = { (void *)piece, (size_t)len };
        int r = socket_send_all(stream, &iov, 1, clock_ms() + UNPACK_STALL_MS, err);
        if (r < 0)
            return r == -EPIPE || r == -ECONNRESET ? 0 : r;
    }
}

int layer_unpack(const struct layer *draft, bool whiteouts, struct tar_limits *left,
                 tar_source *source, void *context, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "make a socket pair");
    cleanup(fd_done) int ours = pair[0];
    struct jail_request request = jail_request_for(JAIL_UNPACK, draft->row.id);
    request.flags = whiteouts ? JAIL_WHITEOUTS : 0;
    request.allowed = (struct jail_amount){ left->bytes, left->entries };
    cleanup(fd_done) int reply = jail_send(draft->engine, &request, pair[1], err);
    close(pair[1]);
    if (reply < 0)
        return reply;

    int pumped = jail_pump(ours, source, context, err);
    fd_done(&ours);
    struct error later;
    struct jail_amount rest;
    if (jail_await(reply, &rest, pumped < 0 ? &later : err) < 0 || pumped < 0)
        return error_code(err);
    *left = (struct tar_limits){ MIN(rest.bytes, left->bytes), MIN(rest.entries, left->entries) };
    return 0;
}

int layer_seal(const struct layer *draft, struct sandbox *sandbox, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_SEAL, sandbox->row.id);
    text_copy(request.layers[request.layer_count++], ID_SIZE, draft->row.id);
    HOLD(&sandbox->lock);
    if (sandbox->deleted)
        return error_set(err, EIDRM, "the sandbox was deleted");
    return jail_call(sandbox->engine, &request, -1, err);
}

static int check_allowance(const struct layer *draft, uint64_t bytes, struct error *err)
{
    uint32_t allowed_mb = engine_tenant(draft->engine, draft->row.tenant)->images_mb;
    if (allowed_mb == 0 || bytes == 0)
        return 0;
    int64_t used = 0;
    if (layers_measure(draft->engine->db, draft->row.tenant, &used, err) < 0)
        return error_code(err);
    if ((uint64_t)used + bytes > (uint64_t)allowed_mb * MIB)
        return error_set(err, EDQUOT, "the tenant's images would pass their %u MB: remove one",
                         allowed_mb);
    return 0;
}

int layer_commit(struct layer *draft, const char *cache_key, const json_t *config,
                 struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = IMAGE_CONFIG_MAX };
    if (config)
        json_write(&text, config, 0);
    else
        buf_adds(&text, "{}");
    if (buf_check(&text, err) < 0)
        return error_set(err, E2BIG, "the image's settings are %s", err->message);

    struct jail_request request = jail_request_for(JAIL_COMMIT, draft->row.id);
    struct jail_amount size;
    cleanup(fd_done) int reply = jail_send(draft->engine, &request, -1, err);
    if (reply < 0 || jail_await(reply, &size, err) < 0 ||
        check_allowance(draft, size.bytes, err) < 0 || cache_put_layer(draft, err) < 0)
        return error_code(err);
    draft->row.bytes += size.bytes;
    return MIN(layers_commit(draft->engine->db, &draft->row, cache_key, text.data, err), 0);
}

int layer_hold(struct engine *engine, const char *id, struct layer *ret, struct error *err)
{
    PINNING();
    struct layer_row row;
    return take_hold(engine, layers_hold(engine->db, id, &row, err), &row, ret, err);
}

int layer_hold_named(struct engine *engine, const char *tenant, const char *image,
                     struct layer *ret, struct error *err)
{
    PINNING();
    struct layer_row row;
    int r = layers_hold_named(engine->db, tenant, image, &row, err);
    return take_hold(engine, r, &row, ret, err);
}

int layer_find(const struct layer *like, const char *cache_key, struct layer *ret,
               struct error *err)
{
    PINNING();
    struct layer_row row;
    int r = layers_hold_cached(like->engine->db, like->row.tenant, cache_key, &row, err);
    return take_hold(like->engine, r, &row, ret, err);
}

void layer_done(struct layer *layer)
{
    struct error err;
    if (*layer->row.id) {
        if (layers_release(layer->engine->db, layer->row.id, layer->keep_until_ms, &err) < 0)
            log_warn("layer %s: %s", layer->row.id, err.message);
        pin_remove(layer->row.id);
    }
    *layer = (struct layer){ 0 };
}

/* Each round frees the parents of the last. */
int layers_collect(struct engine *engine, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)COLLECT_BATCH * ID_SIZE };
    while (!engine->stopping && !engine->backing_up) {
        buf_clear(&ids);
        int count = layers_condemn(engine->db, clock_wall_ms(), pins_are_public(), &ids, err);
        if (count <= 0)
            return count;
        if (db_sync(engine->db, err) < 0) /* or a power cut could bring back a row without files */
            return error_code(err);
        for (size_t at = 0; at < ids.len; at += ID_SIZE) {
            if (cache_give_up(engine, JAIL_DROP, ids.data + at, err) < 0 ||
                layers_forget(engine->db, ids.data + at, err) < 0)
                return error_wrap(err, "remove layer %s", ids.data + at);
        }
    }
    return 0;
}
