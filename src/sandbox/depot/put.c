#include "base/log.h"
#include "sandbox/depot/internal.h"
#include "sandbox/depot/plan.h"

struct put {
    struct engine *engine;
    const char *tenant;
    char id[ID_SIZE];
    struct jail_stream stream;
    struct depot_root like, root;
    struct pack_index *indexes; /* for each pack of `like`; without entries if it is damaged */
    struct table listed;        /* the hashes of all that the root needs */
    uint32_t *homes;            /* for each: one more than its pack's place in `like`, or 0 */
    struct buf wanted;          /* those to upload */

    pthread_mutex_t lock; /* for the stream, `root` and these */
    size_t received;
    bool drafted;
};

static void put_done(struct put *p)
{
    jail_stream_done(&p->stream);
    for (size_t i = 0; p->indexes && i < p->like.need_count; i++)
        pack_index_done(&p->indexes[i]);
    mem_done(&p->indexes);
    depot_root_done(&p->like);
    depot_root_done(&p->root);
    table_done(&p->listed);
    mem_done(&p->homes);
    buf_done(&p->wanted);
}

static int list_objects(struct put *p, struct error *err)
{
    cleanup(buf_done) struct buf list = { 0 };
    if (channel_send(&p->stream.channel, FERRY_ASK, NULL, 0, NEVER, err) < 0 ||
        ferry_receive_list(&p->stream.channel, &list, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < list.len; at += sizeof(struct hash))
        if (table_add(&p->listed, list.data + at, err) < 0)
            return error_code(err);
    p->root.objects = (int64_t)table_count(&p->listed);
    p->homes = calloc(table_count(&p->listed) + 1, sizeof(*p->homes));
    p->indexes = calloc(p->like.need_count + 1, sizeof(*p->indexes));
    return p->homes && p->indexes ? 0 : error_memory(err);
}

/* NULL if the root does not need it. */
static uint32_t *home_of(const struct put *p, const struct hash *hash)
{
    const struct hash *found = table_find(&p->listed, hash);
    return found ? &p->homes[found - (const struct hash *)p->listed.records.data] : NULL;
}

static int load_index(size_t number, void *context, struct error *err)
{
    struct put *p = context;
    const struct pack_row *pack = &p->like.needs[number].pack;
    int r = pack->damaged ? 0 : index_load(pack, &p->indexes[number], err);
    return r == -EUCLEAN ? 0 : r;
}

static struct pack_use settle_in(struct put *p, uint32_t number)
{
    const struct pack_index *index = &p->indexes[number];
    struct pack_use use = { .count = index->count };
    for (uint32_t i = 0; i < index->count; i++) {
        uint32_t *home = home_of(p, &index->entries[i].hash);
        use.weight += pack_weight(&index->entries[i]);
        if (home && !*home) {
            *home = number + 1;
            use.needed += pack_weight(&index->entries[i]);
        }
    }
    return use;
}

static int borrow(struct put *p, uint32_t number, struct error *err)
{
    const struct pack_index *index = &p->indexes[number];
    cleanup(mem_done) bool *chosen = calloc(index->count + 1, sizeof(bool));
    if (!chosen)
        return error_memory(err);
    for (uint32_t i = 0; i < index->count; i++) {
        const uint32_t *home = home_of(p, &index->entries[i].hash);
        chosen[i] = home && *home == number + 1;
    }
    struct buf runs = { 0 };
    runs_write(chosen, index->count, &runs);
    return depot_root_need(&p->root, &p->like.needs[number].pack, &runs, err);
}

static int choose_wanted(struct put *p, struct error *err)
{
    size_t count = p->like.need_count;
    cleanup(mem_done) struct pack_use *uses = calloc(count + 1, sizeof(*uses));
    if (!uses)
        return error_memory(err);
    if (errands_run(load_index, count, p, err) < 0)
        return error_code(err);
    for (uint32_t i = 0; i < count; i++)
        uses[i] = settle_in(p, i);
    if (depot_plan(uses, count, err) < 0)
        return error_code(err);
    for (uint32_t i = 0; i < count; i++)
        if (uses[i].kept && borrow(p, i, err) < 0)
            return error_code(err);
    const struct hash *hashes = (const void *)p->listed.records.data;
    for (size_t i = 0; i < table_count(&p->listed); i++)
        if (!p->homes[i] || !uses[p->homes[i] - 1].kept)
            buf_add(&p->wanted, &hashes[i], sizeof(*hashes));
    return ferry_send_list(&p->stream.channel, &p->wanted, err);
}

static int fill_pack(struct put *p, struct pack_writer *writer, struct error *err)
{
    HOLD(&p->lock);
    const struct hash *wanted = (const void *)p->wanted.data;
    for (; p->received < p->wanted.len / sizeof(*wanted) && !pack_is_full(writer); p->received++) {
        const struct hash *hash = &wanted[p->received];
        struct frame frame;
        if (ferry_expect(&p->stream.channel, FERRY_OBJECT + hash->bytes[0], &frame, err) < 0)
            return error_code(err);
        pack_add(writer, hash, frame.data, frame.len);
        p->drafted = true;
    }
    return 0;
}

static int upload_next(maybe_unused size_t number, void *context, struct error *err)
{
    struct put *p = context;
    cleanup(pack_writer_done) struct pack_writer writer = PACK_WRITER_EMPTY;
    if (fill_pack(p, &writer, err) < 0 || buf_check(&writer.entries, err) < 0)
        return error_code(err);
    if (writer.entries.len == 0)
        return 1;
    cleanup(buf_done) struct buf bytes = { 0 };
    int index_len = pack_write(&writer, &bytes, err);
    if (index_len < 0)
        return index_len;
    pack_writer_done(&writer);

    struct pack_row pack = { .bytes = (int64_t)bytes.len, .index_bytes = index_len };
    random_id(pack.id);
    index_hash(bytes.data, (size_t)index_len, pack.index_hash);
    if (depot_packs_draft(p->engine->db, p->tenant, p->id, &pack, err) < 0 ||
        pack_upload(pack.id, &bytes, err) < 0)
        return error_code(err);
    index_keep(pack.id, bytes.data, (size_t)index_len);
    HOLD(&p->lock);
    return depot_root_need(&p->root, &pack, &(struct buf){ 0 }, err);
}

static bool is_unchanged(const struct put *p)
{
    for (size_t i = 0; i < p->like.need_count; i++)
        if (p->like.needs[i].pack.damaged)
            return false;
    return memcmp(p->root.tree, p->like.tree, sizeof(p->root.tree)) == 0;
}

static int upload(struct put *p, struct error *err)
{
    struct ferry_root told;
    if (ferry_receive_root(&p->stream.channel, &told, err) < 0)
        return error_code(err);
    memcpy(p->root.tree, told.tree, sizeof(told.tree));
    if (is_unchanged(p)) {
        p->root = p->like;
        p->like = (struct depot_root){ 0 };
    } else if (depot_ready(p->engine, err) < 0 || list_objects(p, err) < 0 ||
               choose_wanted(p, err) < 0 ||
               errands_run(upload_next, p->wanted.len / sizeof(struct hash), p, err) < 0) {
        return error_code(err);
    }
    memcpy(p->root.parent, told.parent, ID_SIZE);
    return 0;
}

static int try_put(struct engine *engine, const char *tenant, const char *id, const char *like,
                   struct error *err)
{
    cleanup(put_done) struct put p = {
        .engine = engine,
        .tenant = tenant,
        .stream = JAIL_STREAM_NONE,
        .listed = table_make(sizeof(struct hash), sizeof(struct hash)),
        .wanted.limit = FERRY_LIST_MAX,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    random_id(p.id);
    if (like && *like && depot_roots_get(engine->db, tenant, like, &p.like, err) < 0)
        return error_code(err);
    if (ferry_open(engine, JAIL_OFFER, id, &p.stream, err) < 0)
        return error_code(err);
    int r = ferry_conclude(&p.stream, upload(&p, err), err);
    if (r == 0)
        r = depot_roots_add(engine->db, tenant, id, p.id, &p.root, err);
    struct error second;
    if (r < 0 && p.drafted && depot_trash_put(engine->db, p.id, &second) < 0 &&
        second.code != ECOMM)
        log_warn("%s", second.message);
    return r == -EEXIST ? 0 : MIN(r, 0);
}

int depot_put(struct engine *engine, const char *tenant, const char *id, const char *like,
              struct error *err)
{
    int r = depot_roots_has(engine->db, id, err);
    if (r != 0)
        return MIN(r, 0);
    r = try_put(engine, tenant, id, like, err);
    /* Nothing holds `like` meanwhile. It seldom goes, and then all is uploaded. */
    if (r == -ESTALE)
        r = try_put(engine, tenant, id, NULL, err);
    return r == -ESTALE ? error_set(err, ECOMM, "%s", err->message) : r;
}
