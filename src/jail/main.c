/* bothy-jail: all that needs privilege, behind a short table of requests. It has one thread, so it
 * forks quickly, and it waits for nothing: spares and workers do the slow parts and reply. */
#include "base/fs.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/checkpoint.h"
#include "jail/curfew.h"
#include "jail/descriptors.h"
#include "jail/graft.h"
#include "jail/instance.h"
#include "jail/layer.h"
#include "jail/quota.h"
#include "jail/stock.h"
#include "jail/toolchains.h"
#include "jail/upkeep.h"

#include <signal.h>

#ifdef __SANITIZE_THREAD__
#define fork _Fork /* its own starts a thread in the child, and setns() would refuse */
#endif

#define MEMORY_MB_MIN 16
#define CPU_MILLIS_MIN 10
#define PROCESSES_MAX 4000000

static struct jail jail;

static void reply_with(int socket, int result, struct jail_amount amount, const struct error *err)
{
    struct jail_reply message = { .amount = amount };
    if (result < 0) {
        message.error.code = err->code;
        text_copy(message.error.message, sizeof(message.error.message), err->message);
    }
    struct error gone;
    if (packet_send(socket, &message, sizeof(message), NULL, &gone) < 0 && result < 0)
        log_error("%s", err->message);
}

static void reply(int socket, int result, const struct error *err)
{
    reply_with(socket, result, (struct jail_amount){ 0 }, err);
}

/* Safe whatever the daemon sends: the id only names a directory under sandboxes/, the group only a
 * cgroup under our own, the layers only directories under layers/, the limits only restrict, and
 * the listener goes to a confined process. driver.h has the reasons for a driver. */
static int handle_start(const struct jail_request *request, const struct packet_fds *fds,
                        struct error *err)
{
    size_t len = strnlen(request->group, sizeof(request->group));
    if (len == 0 || len == sizeof(request->group) ||
        strspn(request->group, LOWERCASE DIGITS "-_") != len)
        return error_set(err, EINVAL, "the group's name is not valid");
    const struct jail_limits *limits = &request->limits;
    if (limits->memory_mb < MEMORY_MB_MIN || limits->cpu_millis < CPU_MILLIS_MIN ||
        limits->processes < 1 || limits->processes > PROCESSES_MAX)
        return error_set(err, EINVAL, "a sandbox needs %d MB, 0.01 cores and 1 to %d processes",
                         MEMORY_MB_MIN, PROCESSES_MAX);
    if (curfew_check(err) < 0 || host_image_refresh(&jail.host, jail.boot, err) < 0)
        return error_code(err);

    /* The prefix keeps a group from being named like one of a cgroup's files. */
    char group[JAIL_GROUP_SIZE];
    if (!text_format(group, sizeof(group), "g-%s", request->group))
        return error_set(err, EINVAL, "the group's name is too long");
    if (request->op == JAIL_DRIVE)
        return spare_drive(&jail, group, request, fds, err);
    struct chain chain = { 0 };
    cleanup(fd_done) int held = *request->base ? cache_hold(request->base, &chain, err) : -1;
    struct spare *spare;
    if ((*request->base && held < 0) || stock_take(&jail, group, &spare, err) < 0)
        return error_code(err);
    struct packet_fds passed = { { fds->fd[0], fds->fd[1], held }, held >= 0 ? 3 : 2 };
    return spare_start(&jail, spare, request, &chain, &passed, err);
}

/* Safe: it acts only on the jail's own record of that id, and on that directory. */
static int handle_end(const struct jail_request *request, const struct packet_fds *fds,
                      struct error *err)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "start a worker") : 0;

    close(JAIL_FD_CONTROL);
    int mounts = -1;
    struct ending how = { 0 };
    if (request->op == JAIL_REMOVE)
        how = (struct ending){ .remove_files = true, .ret_mounts = &mounts };
    if (how.remove_files && jail.quotas)
        quota_forget(request->id);
    int r = instance_end(&jail.cgroups, request->id, how, err);
    /* A restore: the old files must not come back over the new base after a power cut. */
    if (r == 0 && request->op == JAIL_REMOVE && *request->base) {
        cleanup(fd_done) int dir = open("sandboxes", O_DIRECTORY | O_CLOEXEC);
        r = fsync(dir) < 0 ? error_sys(err, "sync sandboxes") : 0;
    }
    reply(fds->fd[0], r, err);
    _exit(EXIT_SUCCESS);
}

/* Safe: ids name only directories of the jail's own. A seal holds the sandbox's record, so nothing
 * runs in the files that it moves; layer.h has the reasons for the rest. */
static int work_on_layer(const struct jail_request *request, const struct packet_fds *fds,
                         struct jail_amount *ret, struct error *err)
{
    switch (request->op) {
    case JAIL_UNPACK:
        return layer_unpack(&jail, request, fds->fd[1], ret, err);
    case JAIL_SEAL:
        if (request->layer_count != 1)
            return error_set(err, EINVAL, "a sandbox is sealed as one layer");
        return instance_end(&jail.cgroups, request->id,
                            (struct ending){ .seal_as = request->layers[0] }, err);
    case JAIL_COMMIT:
        return layer_commit(request->id, ret, err);
    default:
        return layer_drop(request->id, err);
    }
}

static int handle_layer(const struct jail_request *request, const struct packet_fds *fds,
                        struct error *err)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "start a worker") : 0;

    /* An unpacker must hold nothing that leads out of its draft; only a seal needs the cgroups. */
    if (request->op == JAIL_SEAL)
        close(JAIL_FD_CONTROL);
    else
        fds_close_except(fds->fd, (size_t)fds->count);
    struct jail_amount amount = { 0 };
    int r = work_on_layer(request, fds, &amount, err);
    reply_with(fds->fd[0], r, amount, err);
    _exit(EXIT_SUCCESS);
}

/* checkpoint.h says why these are safe. */
static int handle_checkpoint(const struct jail_request *request, const struct packet_fds *fds,
                             struct error *err)
{
    if (host_image_refresh(&jail.host, jail.boot, err) < 0)
        return error_code(err);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "start a worker") : 0;
    close(JAIL_FD_CONTROL);
    job_run(&jail, request, fds->fd[0], fds->count > 1 ? fds->fd[1] : -1);
    _exit(EXIT_SUCCESS);
}

/* upkeep.h says why these are safe. */
static int handle_upkeep(const struct jail_request *request, const struct packet_fds *fds,
                         struct error *err)
{
    if (request->op == JAIL_RESUME && curfew_check(err) < 0)
        return error_code(err);
    if (request->op == JAIL_GAUGE) { /* a few reads that take no lock cost less than a fork */
        upkeep_run(&jail, request, fds->fd[0]);
        return 0;
    }
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "start a worker") : 0;
    close(JAIL_FD_CONTROL);
    upkeep_run(&jail, request, fds->fd[0]);
    _exit(EXIT_SUCCESS);
}

/* graft.h says why these are safe. */
static int handle_graft(const struct jail_request *request, const struct packet_fds *fds,
                        struct error *err)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_sys(err, "start a worker") : 0;
    fds_close_except(fds->fd, (size_t)fds->count);
    graft_run(&jail, request, fds->fd[0]);
    _exit(EXIT_SUCCESS);
}

/* A handler that succeeds has passed on the duty to reply. */
static const struct {
    int (*handle)(const struct jail_request *, const struct packet_fds *, struct error *);
    enum descriptor second;
} requests[JAIL_OPS] = {
    [JAIL_START] = { handle_start, DESCRIPTOR_LISTENER },
    [JAIL_STOP] = { handle_end },
    [JAIL_REMOVE] = { handle_end },
    [JAIL_UNPACK] = { handle_layer, DESCRIPTOR_STREAM },
    [JAIL_SEAL] = { handle_layer },
    [JAIL_COMMIT] = { handle_layer },
    [JAIL_DROP] = { handle_layer },
    [JAIL_CHECKPOINT] = { handle_checkpoint },
    [JAIL_PREPARE] = { handle_checkpoint },
    [JAIL_EXTRACT] = { handle_checkpoint },
    [JAIL_FLATTEN] = { handle_checkpoint },
    [JAIL_CHANGES] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_READ] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_EXPORT] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_IMPORT] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_FORGET] = { handle_checkpoint },
    [JAIL_COLLECT] = { handle_checkpoint },
    [JAIL_VERIFY] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_SURVEY] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_PAUSE] = { handle_upkeep },
    [JAIL_RESUME] = { handle_upkeep },
    [JAIL_THAW] = { handle_upkeep },
    [JAIL_MEASURE] = { handle_upkeep },
    [JAIL_BAR] = { handle_upkeep },
    [JAIL_CULL] = { handle_upkeep },
    [JAIL_UNBAR] = { handle_upkeep },
    [JAIL_MOUNT] = { handle_graft },
    [JAIL_UNMOUNT] = { handle_graft },
    [JAIL_DRIVE] = { handle_start, DESCRIPTOR_FUSE },
    [JAIL_GAUGE] = { handle_upkeep },
    [JAIL_STORE_LAYER] = { handle_checkpoint },
    [JAIL_STORE_VOLUME] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_DUMP] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_LOAD] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_PLACE_SANDBOX] = { handle_checkpoint },
    [JAIL_PLACE_VOLUME] = { handle_checkpoint },
    [JAIL_OFFER] = { handle_checkpoint, DESCRIPTOR_STREAM },
    [JAIL_ACCEPT] = { handle_checkpoint, DESCRIPTOR_STREAM },
};

static bool is_well_formed(const struct jail_request *request, const struct packet_fds *fds)
{
    if (!jail_request_is_sound(request) || !requests[request->op].handle)
        return false;
    enum descriptor second = requests[request->op].second;
    return fds->count == (second ? 2 : 1) && descriptor_is(fds->fd[0], DESCRIPTOR_REPLY) &&
           (!second || descriptor_is(fds->fd[1], second));
}

/* A daemon that has gone already is no failure. */
static int greet(struct error *err)
{
    cleanup(packet_fds_done) struct packet_fds fds = { 0 };
    if (jail.leased && (fds.fd[fds.count++] = curfew_file(O_RDWR, err)) < 0)
        return error_code(err);
    int r = packet_send(JAIL_FD_CONTROL, &(struct jail_reply){ 0 }, sizeof(struct jail_reply), &fds,
                        err);
    return r == -EPIPE ? 0 : r;
}

static int await_request(struct error *err)
{
    for (;;) {
        int64_t refill = stock_refill(&jail), due;
        if (curfew_keep(&jail.cgroups, &due, err) < 0)
            return error_code(err);
        due = MIN(due, refill);
        if (due == NEVER || fd_wait(JAIL_FD_CONTROL, POLLIN, due, err) == 0)
            return 0;
    }
}

/* Until the daemon has gone, or sends what no honest daemon would. */
static int serve(struct error *err)
{
    for (;;) {
        if (await_request(err) < 0)
            return error_code(err);
        struct jail_request request;
        cleanup(packet_fds_done) struct packet_fds fds = { 0 };
        int r = packet_receive(JAIL_FD_CONTROL, &request, sizeof(request), &fds, err);
        if (r < 0)
            return r == -ECONNRESET ? 0 : r;
        if (!is_well_formed(&request, &fds))
            return error_set(err, EPROTO, "the daemon sent a malformed request");
        if (requests[request.op].handle(&request, &fds, err) < 0)
            reply(fds.fd[0], -1, err);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && streq(argv[1], "--doctor"))
        return doctor(argv);
    bool is_private = argc >= 2 && streq(argv[1], "--private");
    const char *mode = argc == 2 ? argv[1] : ""; /* one word, which is all that a scope passes on */
    bool logs_json = streq(mode, "--json-log") || streq(mode, "--node-json-log");
    jail.leased = streq(mode, "--node") || streq(mode, "--node-json-log");
    bool has_mode = is_private || logs_json || jail.leased;
    log_set_style((struct log_settings){ .json = logs_json });
    if ((argc != 1 && !has_mode) || fcntl(JAIL_FD_DATA, F_GETFD) < 0) {
        log_error("bothy-jail is started by `bothy serve`");
        return 2;
    }

    umask(0);
    toolchains_offer(argv + 1 + has_mode);
    struct error err;
    int r = jail_open(&jail, JAIL_FD_DATA, argv, &err);
    const char *weakness = cgroups_weakness(&jail.cgroups);
    if (r == 0 && weakness && !is_private)
        log_warn("weaker limits: %s. `bothy doctor` says why", weakness);
    if (r < 0) {
        reply(JAIL_FD_CONTROL, r, &err);
        return EXIT_FAILURE;
    }

    /* The jail ends when the daemon does, and tidies up first. No child's status matters. */
    static const int ignored[] = { SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM };
    for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
        signal(ignored[i], SIG_IGN);

    r = greet(&err) < 0 ? error_code(&err) : serve(&err);
    if (r < 0)
        log_error("%s", err.message);
    if (jail_close(&jail, JAIL_FD_DATA, is_private, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
