#include "jail/checkpoint.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/cache.h"
#include "jail/image_view.h"
#include "jail/instance.h"
#include "jail/layer.h"
#include "store/bundle.h"
#include "store/scan.h"
#include "store/upkeep.h"
#include "wire/guest.h"
#include "wire/packet.h"

#include <signal.h>
#include <sys/socket.h>

#define CACHE_IDLE_S 3600
#define PATH_SIZE 64

int job_tree(const struct job *job, const char *id, struct hash *ret, struct error *err)
{
    struct root root = { 0 };
    if (*id && root_get(job->view.store, id, &root, err) < 0)
        return error_code(err);
    *ret = root.tree;
    return 0;
}

int job_open_image(struct job *job, bool with_layers, struct error *err)
{
    if (worker_take_power(job->jail, err) < 0)
        return error_code(err);
    job->view.image = image_view_open(job->jail, job->request, with_layers, err);
    return MIN(job->view.image, 0);
}

int job_keep(struct job *job, const char *id, const char *parent, const struct meta *tree,
             struct error *err)
{
    struct root root = { .tree = tree->hash };
    text_copy(root.id, sizeof(root.id), id);
    text_copy(root.parent, sizeof(root.parent), parent);
    if (root_add(job->view.store, &root, !(job->request->flags & JAIL_VOLATILE), err) < 0)
        return error_code(err);
    job->reply->amount = (struct jail_amount){ tree->bytes, tree->size };
    job->reply->stored = store_added(job->view.store);
    return 0;
}

bool job_is_split(const struct job *job)
{
    return job->jail->privileged && !(job->request->flags & JAIL_NO_HOST);
}

static struct scan scan_for(const struct job *job, struct stamps *stamps)
{
    return (struct scan){ &job->view, stamps, .root = -1, .split = job_is_split(job), .usr = -1 };
}

static void scan_done(struct scan *scan)
{
    fd_done(&scan->root);
    fd_done(&scan->usr);
}

static int open_part(const char *dir, const char *name, const char *part, int *ret,
                     struct error *err)
{
    char path[PATH_SIZE];
    text_format(path, sizeof(path), "%s/%s%s", dir, name, part);
    *ret = open(path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return *ret < 0 ? error_sys(err, "open %s", path) : 0;
}

static int scan_sandbox(struct job *job, struct stamps *stamps, const char *stamps_path,
                        struct meta *ret, struct error *err)
{
    const struct jail_request *request = job->request;
    cleanup(scan_done) struct scan scan = scan_for(job, stamps);
    scan.salt = request->base;
    cleanup(instance_release) struct hold hold = HOLD_NONE;
    if (job_tree(job, request->base, &scan.base, err) < 0 ||
        instance_hold(&job->jail->cgroups, request->id, &hold, err) < 0 ||
        job_open_image(job, true, err) < 0 ||
        stamps_load(job->view.store, stamps_path, job->jail->boot, stamps, err) < 0)
        return error_code(err);
    /* One that was restored, and has not been started since, has no files of its own. */
    int r = open_part("sandboxes", request->id, "/root", &scan.root, err);
    if (r == 0 && scan.split)
        r = open_part("sandboxes", request->id, "/usr", &scan.usr, err);
    return r < 0 && r != -ENOENT ? r : scan_layer(&scan, ret, err);
}

static int job_checkpoint(struct job *job, struct error *err)
{
    const struct jail_request *request = job->request;
    char stamps_path[PATH_SIZE];
    text_format(stamps_path, sizeof(stamps_path), "sandboxes/%s/stamps", request->id);
    cleanup(stamps_done) struct stamps stamps = { 0 };
    struct meta tree;
    /* An ancestor that is sure to be there for as long as the sandbox is. */
    struct root parent;
    bool has_parent = root_get(job->view.store, request->parent, &parent, err) == 0;
    if (scan_sandbox(job, &stamps, stamps_path, &tree, err) < 0 ||
        job_keep(job, request->target, has_parent ? parent.id : request->base, &tree, err) < 0)
        return error_code(err);
    stamps_save(&stamps, stamps_path);
    return 0;
}

static int job_prepare(struct job *job, struct error *err)
{
    struct chain chain;
    if (worker_take_power(job->jail, err) < 0)
        return error_code(err);
    cleanup(fd_done) int held = cache_prepare(&job->view, job->request->id, &chain, err);
    return MIN(held, 0);
}

static int job_extract(struct job *job, struct error *err)
{
    char path[PATH_SIZE];
    text_format(path, sizeof(path), "drafts/%s", job->request->target);
    struct hash tree;
    if (worker_take_power(job->jail, err) < 0 || job_tree(job, job->request->id, &tree, err) < 0)
        return error_code(err);
    if (mkdir(path, 0755) < 0)
        return error_sys(err, "make %s", path);
    cleanup(fd_done) int draft = layer_lock_draft(job->request->target, err);
    return draft < 0 ? draft : cache_build(&job->view, &tree, &(struct hash){ 0 }, draft, err);
}

/* A layer is an upper directory that has been put away, and so can be scanned like one. */
static int lay_over(struct job *job, struct stamps *stamps, const char *dir, const char *name,
                    struct meta *tree, struct error *err)
{
    cleanup(scan_done) struct scan scan = scan_for(job, stamps);
    scan.base = tree->hash;
    scan.salt = name;
    return open_part(dir, name, "", &scan.root, err) < 0 ? error_code(err)
                                                         : scan_layer(&scan, tree, err);
}

static int job_flatten(struct job *job, struct error *err)
{
    const struct jail_request *request = job->request;
    cleanup(stamps_done) struct stamps stamps = { 0 };
    if (job_open_image(job, false, err) < 0 ||
        stamps_load(job->view.store, NULL, job->jail->boot, &stamps, err) < 0)
        return error_code(err);
    struct chain chain;
    cleanup(fd_done) int held = cache_prepare(&job->view, request->id, &chain, err);
    if (held < 0)
        return held;
    struct meta tree = { 0 };
    for (uint32_t i = request->layer_count; i-- > 0;)
        if (lay_over(job, &stamps, "layers", request->layers[i], &tree, err) < 0)
            return error_code(err);
    for (uint32_t i = chain.count; i-- > 0;)
        if (lay_over(job, &stamps, "cache/layers", chain.layers[i], &tree, err) < 0)
            return error_code(err);
    return job_keep(job, request->target, "", &tree, err);
}

static int job_export(struct job *job, struct error *err)
{
    struct hash tree;
    if (job_tree(job, job->request->id, &tree, err) < 0)
        return error_code(err);
    return bundle_write(job->view.store, &tree, job->stream, err);
}

static int job_import(struct job *job, struct error *err)
{
    const struct jail_amount *allowed = &job->request->allowed;
    struct meta tree;
    if (bundle_read(job->view.store, job->stream, allowed->bytes, allowed->entries, &tree, err) < 0)
        return error_code(err);
    return job_keep(job, job->request->id, "", &tree, err);
}

static int job_forget(struct job *job, struct error *err)
{
    return root_remove(job->view.store, job->request->id, err);
}

static int job_collect(struct job *job, struct error *err)
{
    struct tally freed;
    int64_t idle_s = job->request->flags & JAIL_THOROUGH ? INT64_MIN : CACHE_IDLE_S;
    if (cache_evict(job->view.store, idle_s, err) < 0 ||
        store_collect(job->view.store, &freed, err) < 0)
        return error_code(err);
    job->reply->amount = (struct jail_amount){ freed.bytes, freed.objects };
    return 0;
}

/* Those that only read need no lock: the daemon does not forget a checkpoint that it is using. */
static const struct {
    job_handler *handle;
    enum store_lock lock;
} jobs[JAIL_OPS] = {
    [JAIL_CHECKPOINT] = { job_checkpoint, STORE_SHARED },
    [JAIL_PREPARE] = { job_prepare, STORE_SHARED },
    [JAIL_EXTRACT] = { job_extract, STORE_SHARED },
    [JAIL_FLATTEN] = { job_flatten, STORE_SHARED },
    [JAIL_IMPORT] = { job_import, STORE_SHARED },
    [JAIL_STORE_LAYER] = { job_store_layer, STORE_SHARED },
    [JAIL_STORE_VOLUME] = { job_store_volume, STORE_SHARED },
    [JAIL_LOAD] = { job_load, STORE_SHARED },
    [JAIL_PLACE_SANDBOX] = { job_place_sandbox, STORE_SHARED },
    [JAIL_PLACE_VOLUME] = { job_place_volume, STORE_SHARED },
    [JAIL_ACCEPT] = { job_accept, STORE_SHARED },
    [JAIL_OFFER] = { job_offer },
    [JAIL_DUMP] = { job_dump },
    [JAIL_CHANGES] = { job_changes },
    [JAIL_READ] = { job_read },
    [JAIL_EXPORT] = { job_export },
    [JAIL_FORGET] = { job_forget },
    [JAIL_COLLECT] = { job_collect },
    [JAIL_VERIFY] = { job_verify },
    [JAIL_SURVEY] = { job_survey },
};

void job_run(const struct jail *jail, const struct jail_request *request, int socket, int stream)
{
    signal(SIGIO, SIG_IGN); /* which a lease's holder gets if the file is opened meanwhile */
    struct jail_reply reply = { 0 };
    struct job job = {
        .jail = jail,
        .request = request,
        .stream = stream,
        .view = { .disk = { jail->privileged ? ID_DISK_FIRST : 0, GUEST_USER_ID }, .image = -1 },
        .reply = &reply,
    };
    struct error err;
    if (store_open("store", &job.view.store, &err) < 0 ||
        store_lock(job.view.store, jobs[request->op].lock, &err) < 0 ||
        jobs[request->op].handle(&job, &err) < 0)
        error_format(&reply.error, err.code, "%s", err.message);
    if (stream >= 0)
        shutdown(stream, SHUT_RDWR);
    if (packet_send(socket, &reply, sizeof(reply), NULL, &err) < 0 && reply.error.code)
        log_warn("%s", reply.error.message);
    store_close(&job.view.store);
}
