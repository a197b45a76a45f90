#include "base/text.h"
#include "sandbox/depot/internal.h"

#define GAP_MAX (128 * KIB) /* that is cheaper to download than to ask around */

/* A block, and where it lies. */
struct cursor {
    uint32_t block, entry;
    uint64_t offset;
};

static void advance(const struct pack_index *index, struct cursor *at)
{
    const struct pack_block *block = &index->blocks[at->block++];
    at->entry += block->count;
    at->offset += block->stored;
}

static bool has_chosen(const struct pack_index *index, const bool *chosen, struct cursor at)
{
    return memchr(chosen + at.entry, true, index->blocks[at.block].count);
}

/* Where the request that begins at `at` ends. */
static struct cursor range_end(const struct pack_index *index, const bool *chosen, struct cursor at)
{
    struct cursor end = at;
    while (at.block < index->block_count && at.offset - end.offset <= GAP_MAX) {
        bool needed = has_chosen(index, chosen, at);
        advance(index, &at);
        if (needed)
            end = at;
    }
    return end;
}

int pack_fetch(const char *id, const struct pack_index *index, const bool *chosen,
               object_sink *sink, void *context, struct error *err)
{
    cleanup(buf_done) struct buf range = { .limit = PACK_MAX };
    cleanup(buf_done) struct buf objects = { .limit = OBJECT_MAX };
    uint64_t start = 0;
    for (struct cursor at = { .offset = index->bytes.len }; at.block < index->block_count;
         advance(index, &at)) {
        if (!has_chosen(index, chosen, at))
            continue;
        if (at.offset >= start + range.len) {
            start = at.offset;
            if (pack_download(id, start, range_end(index, chosen, at).offset - start, &range, err) <
                0)
                return error_code(err);
        }
        const struct pack_block *block = &index->blocks[at.block];
        const struct pack_entry *entries = index->entries + at.entry;
        if (pack_block_read(block, entries, range.data + (at.offset - start), &objects, err) < 0)
            return error_code(err);
        const char *data = objects.data;
        for (uint32_t i = 0; i < block->count; data += entries[i++].len)
            if (chosen[at.entry + i] && sink(&entries[i], data, context, err) < 0)
                return error_code(err);
    }
    return 0;
}

struct part {
    struct pack_index index;
    bool *chosen;
};

struct get {
    struct engine *engine;
    struct jail_stream stream;
    struct depot_root root;
    struct part *parts; /* for each of its packs */

    pthread_mutex_t lock; /* for the stream, and this */
    struct buf batch;
};

static void get_done(struct get *g)
{
    jail_stream_done(&g->stream);
    for (size_t i = 0; g->parts && i < g->root.need_count; i++) {
        pack_index_done(&g->parts[i].index);
        free(g->parts[i].chosen);
    }
    mem_done(&g->parts);
    depot_root_done(&g->root);
    buf_done(&g->batch);
}

static int load_part(size_t number, void *context, struct error *err)
{
    struct get *g = context;
    const struct need *need = &g->root.needs[number];
    struct part *part = &g->parts[number];
    if (pack_blame(g->engine, &need->pack, index_load(&need->pack, &part->index, err), err) < 0)
        return error_code(err);
    if (!(part->chosen = malloc(part->index.count)))
        return error_memory(err);
    return runs_read(buf_str(&need->runs), part->index.count, part->chosen, err);
}

static int tell_needs(struct get *g, struct error *err)
{
    struct ferry_root told = { 0 };
    memcpy(told.tree, g->root.tree, sizeof(told.tree));
    text_copy(told.parent, sizeof(told.parent), g->root.parent);
    cleanup(buf_done) struct buf list = { .limit = FERRY_LIST_MAX };
    for (const struct part *part = g->parts; part < g->parts + g->root.need_count; part++)
        for (uint32_t i = 0; i < part->index.count; i++)
            if (part->chosen[i])
                buf_add(&list, &part->index.entries[i].hash, sizeof(struct hash));
    if (channel_send(&g->stream.channel, FERRY_ROOT, &told, sizeof(told), NEVER, err) < 0)
        return error_code(err);
    return ferry_send_list(&g->stream.channel, &list, err);
}

/* The answer is in the order of the question. */
static int hear_lacking(struct get *g, struct error *err)
{
    cleanup(buf_done) struct buf list = { 0 };
    if (ferry_receive_list(&g->stream.channel, &list, err) < 0)
        return error_code(err);
    const struct hash *lacking = (const void *)list.data;
    size_t next = 0, count = list.len / sizeof(*lacking);
    for (struct part *part = g->parts; part < g->parts + g->root.need_count; part++)
        for (uint32_t i = 0; i < part->index.count; i++) {
            part->chosen[i] = part->chosen[i] && next < count &&
                              hash_equal(&lacking[next], &part->index.entries[i].hash);
            next += part->chosen[i];
        }
    return 0;
}

static int pass_on(const struct pack_entry *entry, const char *data, void *context,
                   struct error *err)
{
    struct get *g = context;
    HOLD(&g->lock);
    return ferry_send_object(&g->stream.channel, &g->batch, entry->hash.bytes[0], data, entry->len,
                             err);
}

static int fetch_part(size_t number, void *context, struct error *err)
{
    struct get *g = context;
    const struct pack_row *pack = &g->root.needs[number].pack;
    const struct part *part = &g->parts[number];
    return pack_blame(g->engine, pack,
                      pack_fetch(pack->id, &part->index, part->chosen, pass_on, g, err), err);
}

static int absent(int rows, const char *id, struct error *err)
{
    return rows < 0 ? rows : error_set(err, ENOENT, "the bucket has no checkpoint %s", id);
}

static int download(struct get *g, const char *id, struct error *err)
{
    int rows = depot_roots_get(g->engine->db, NULL, id, &g->root, err);
    if (rows <= 0)
        return absent(rows, id, err);
    size_t count = g->root.need_count;
    if (!(g->parts = calloc(count + 1, sizeof(*g->parts))))
        return error_memory(err);
    if ((count > 0 && depot_ready(g->engine, err) < 0) ||
        errands_run(load_part, count, g, err) < 0 || tell_needs(g, err) < 0 ||
        hear_lacking(g, err) < 0 || errands_run(fetch_part, count, g, err) < 0)
        return error_code(err);
    return ferry_flush(&g->stream.channel, &g->batch, err);
}

int depot_get(struct engine *engine, const char *id, struct error *err)
{
    cleanup(get_done) struct get g = {
        .engine = engine,
        .stream = JAIL_STREAM_NONE,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    struct frame ask;
    if (ferry_open(engine, JAIL_ACCEPT, id, &g.stream, err) < 0)
        return error_code(err);
    int r = jail_stream_next(&g.stream, &ask, NULL, err);
    if (r <= 0)
        return r;
    if ((r = ferry_conclude(&g.stream, download(&g, id, err), err)) != -EUCLEAN)
        return r;
    /* The packs of a root that has been dropped meanwhile have every right to be gone. */
    if ((r = depot_roots_has(engine->db, id, err)) <= 0)
        return absent(r, id, err);
    return error_wrap(err, "it is damaged in the bucket");
}
