/* The jail's end of wire/ferry.h. checkpoint.h says why these requests are safe; packs are opened
 * by the daemon, so nothing with privilege parses or decompresses one. */
#include "wire/ferry.h"

#include "base/text.h"
#include "jail/checkpoint.h"
#include "store/walk.h"

_Static_assert(sizeof(struct hash) == FERRY_HASH_SIZE && OBJECT_MAX <= FERRY_FRAME_MAX,
               "any object can cross");

struct crossing {
    struct store *store;
    struct channel channel; /* borrows the job's stream */
    struct walk walk;
    struct table sound; /* objects that are known to be in the store, and undamaged */
    struct buf heard, out, object;
};

static struct crossing crossing_make(const struct job *job)
{
    return (struct crossing){
        .store = job->view.store,
        .channel = channel_make(job->stream, FERRY_FRAME_MAX),
        .walk = walk_make(job->view.store),
        .sound = table_make(sizeof(struct hash), sizeof(struct hash)),
        .out.limit = FERRY_LIST_MAX,
        .object.limit = OBJECT_MAX,
    };
}

static void crossing_done(struct crossing *c)
{
    buf_done(&c->channel.in);
    walk_done(&c->walk);
    table_done(&c->sound);
    buf_done(&c->heard);
    buf_done(&c->out);
    buf_done(&c->object);
}

static int send_objects(struct crossing *c, struct error *err)
{
    const struct hash *hashes = (const void *)c->heard.data;
    for (size_t i = 0; i < c->heard.len / sizeof(*hashes); i++)
        if (object_get(c->store, &hashes[i], &c->object, err) < 0 ||
            ferry_send_object(&c->channel, &c->out, hashes[i].bytes[0], c->object.data,
                              c->object.len, err) < 0)
            return error_code(err);
    return ferry_flush(&c->channel, &c->out, err);
}

int job_offer(struct job *job, struct error *err)
{
    cleanup(crossing_done) struct crossing c = crossing_make(job);
    struct root root;
    struct ferry_root told = { 0 };
    if (root_get(c.store, job->request->id, &root, err) < 0)
        return error_code(err);
    memcpy(told.tree, &root.tree, sizeof(told.tree));
    text_copy(told.parent, sizeof(told.parent), root.parent);
    if (channel_send(&c.channel, FERRY_ROOT, &told, sizeof(told), NEVER, err) < 0)
        return error_code(err);
    struct frame ask;
    if (ferry_expect(&c.channel, FERRY_ASK, &ask, err) < 0)
        return err->code == ECONNRESET ? 0 : error_code(err);
    if (walk_tree(&c.walk, &root.tree, NULL, err) < 0 ||
        ferry_send_list(&c.channel, &c.walk.whole.records, err) < 0 ||
        ferry_receive_list(&c.channel, &c.heard, err) < 0)
        return error_code(err);
    return send_objects(&c, err);
}

/* Reading them is what lets a good copy in the bucket replace a damaged one here. */
static int ask_for_lacking(struct crossing *c, struct error *err)
{
    const struct hash *hashes = (const void *)c->heard.data;
    for (size_t i = 0; i < c->heard.len / sizeof(*hashes); i++) {
        int r = object_get(c->store, &hashes[i], &c->object, err);
        if (r == -EUCLEAN)
            buf_add(&c->out, &hashes[i], sizeof(*hashes));
        else if (r < 0 || table_add(&c->sound, &hashes[i], err) < 0)
            return error_code(err);
    }
    return ferry_send_list(&c->channel, &c->out, err);
}

static int receive_objects(struct crossing *c, struct error *err)
{
    struct frame frame;
    while (channel_receive(&c->channel, NEVER, &frame, err) == 0) {
        uint32_t kind = frame.type - FERRY_OBJECT;
        struct hash hash;
        if (kind < OBJECT_DATA || kind > OBJECT_TREE)
            return error_set(err, EUCLEAN, "an object is of no known kind");
        if (object_put(c->store, kind, frame.data, frame.len, &hash, err) < 0 ||
            table_add(&c->sound, &hash, err) < 0)
            return error_code(err);
    }
    return err->code == ECONNRESET ? 0 : error_code(err);
}

static int check_sound(const struct hash *hash, void *sound, struct error *err)
{
    return table_find(sound, hash) ? 0 : error_set(err, EUCLEAN, "an object is missing or altered");
}

int job_accept(struct job *job, struct error *err)
{
    cleanup(crossing_done) struct crossing c = crossing_make(job);
    struct root root;
    int r = root_get(c.store, job->request->id, &root, err);
    if (r != -ENOENT)
        return r;
    struct ferry_root told;
    if (channel_send(&c.channel, FERRY_ASK, NULL, 0, NEVER, err) < 0 ||
        ferry_receive_root(&c.channel, &told, err) < 0 ||
        ferry_receive_list(&c.channel, &c.heard, err) < 0 || ask_for_lacking(&c, err) < 0 ||
        receive_objects(&c, err) < 0)
        return error_code(err);

    struct hash tree;
    struct meta totals;
    memcpy(&tree, told.tree, sizeof(tree));
    c.walk.visit = check_sound;
    c.walk.context = &c.sound;
    if (walk_tree(&c.walk, &tree, &totals, err) < 0)
        return error_code(err);
    bool has_parent = root_get(c.store, told.parent, &root, err) == 0;
    r = job_keep(job, job->request->id, has_parent ? told.parent : "", &totals, err);
    return r == -EEXIST ? 0 : r;
}
