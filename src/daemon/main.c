/* bothyd: the server. All that needs privilege or a host path happens before engine_open(). */
#include "api/e2b/e2b.h"
#include "api/peers.h"
#include "api/signin.h"
#include "base/data_dir.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/counters.h"
#include "catalog/templates.h"
#include "catalog/vault.h"
#include "cluster/member.h"
#include "daemon/handover.h"
#include "daemon/keeper.h"
#include "daemon/key.h"
#include "daemon/migrate.h"
#include "daemon/notify.h"
#include "daemon/options.h"
#include "daemon/restore.h"
#include "daemon/settings_file.h"
#include "gateway/grant.h"
#include "gateway/intercept.h"
#include "gateway/secret.h"
#include "gateway/tether.h"
#include "http/server.h"
#include "repair/setup/setup.h"
#include "sandbox/depot/depot.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define EXIT_BAD_INPUT 2
#define SETTLE_MS 500
#define CLAIM_WAIT_MS 2000

struct daemon {
    struct options options;
    struct settings settings;
    struct api api;
    struct net_hooks hooks;
    struct http_server server;
    char data_dir[PATH_MAX];
    char address[LISTEN_ADDRESS_SIZE];
    unsigned calls_max; /* from sandboxes, at once */
    bool key_given;
    bool is_ousted;
    enum {
        ECHO_NONE,
        ECHO_FROM_KEEPER,
        ECHO_FROM_OTHER
    } echo; /* see signal_begins_drain() */
    int listen_fd, signal_fd, drained_fd;
};

static bool is_private(const struct daemon *d)
{
    return d->options.private_fd >= 0;
}

/* Everything that the operator could have got wrong, before anything is touched. */
static int configure(struct daemon *d, struct error *err)
{
    const struct options *options = &d->options;
    const char *config = options->config ? options->config : getenv("BOTHY_CONFIG");
    settings_default(&d->settings);
    d->settings.drain.on_sigterm = notify_is_awaited(); /* a service manager has the patience */
    if (config && *config && settings_load(config, &d->settings, err) < 0)
        return error_code(err);
    if (is_private(d) || options->alone) /* it has the user's settings, but is nobody's node */
        d->settings.cluster = (struct cluster_settings)CLUSTER_SETTINGS_DEFAULT;
    else if (cluster_settings_finish(&d->settings.cluster, err) < 0)
        return error_code(err);
    if (!is_private(d))
        log_set_style(d->settings.log);
    net_settings_read_environment(&d->settings.network);
    const char *objects = d->settings.cluster.objects;
    if (*objects && depot_open(objects, err) < 0)
        return error_code(err);
    secrets_forget_variables();
    const char *listen = is_private(d) ? "127.0.0.1:0" : options->listen;
    if (listen)
        text_copy(d->settings.listen, sizeof(d->settings.listen), listen);

    int found = key_from_environment(d->api.key, err);
    if (found < 0)
        return found;
    d->key_given = found;

    if (!options->data_dir)
        return data_dir_default(d->data_dir, err);
    if (!text_copy(d->data_dir, sizeof(d->data_dir), options->data_dir))
        return error_set(err, ENAMETOOLONG, "--data-dir: the path is too long");
    return 0;
}

/* Returns a descriptor that is readable once the server is told to stop. */
static int catch_signals(struct error *err)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || sigprocmask(SIG_BLOCK, &stop, NULL) < 0)
        return error_sys(err, "block signals");
    int fd = signalfd(-1, &stop, SFD_CLOEXEC);
    return fd < 0 ? error_sys(err, "signalfd") : fd;
}

static int share_out_descriptors(struct daemon *d, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_sys(err, "read the descriptor limit");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_sys(err, "raise the descriptor limit");
    /* Up to half go to awake sandboxes' wires. */
    uint32_t *instances = &d->settings.max_instances;
    rlim_t wired = files.rlim_cur / 2 / WIRES;
    if (*instances == 0)
        *instances = (uint32_t)MIN(instances_for_memory(), wired);
    else if (*instances > wired)
        log_warn("the descriptor limit is too low for %u instances: raise it", *instances);
    /* A busy connection has a second, into its sandbox. The last third is for the way out. */
    rlim_t left = files.rlim_cur - WIRES * MIN(*instances, wired);
    d->server.limits.connections = (unsigned)MIN(d->server.limits.connections, left / 3);
    d->calls_max = (unsigned)MIN(CALLS_MAX, left / 3 / DESCRIPTORS_PER_CALL);
    return 0;
}

static int open_engine(struct daemon *d, int data_fd, struct error *err)
{
    const struct settings *settings = &d->settings;
    struct engine_config config = {
        .types = settings->instance_types,
        .default_type = &settings->instance_types[settings->default_instance_type],
        .type_count = settings->instance_type_count,
        .tenants = settings->tenants,
        .tenant_defaults = &settings->tenant_defaults,
        .tenant_count = settings->tenant_count,
        .max_instances = settings->max_instances,
        .idle_s = settings->idle_s,
        .disk_reserve_mb = settings->disk_reserve_mb,
        .default_access = net_default_access(&settings->network),
        .private_fd = d->options.private_fd,
    };
    if (!config.default_access)
        return error_memory(err);
    if (d->options.offer && setup_host_adopt(d->options.offer, &config.toolchains, err) < 0)
        return error_wrap(err, "--offer");
    return engine_open(data_fd, &config, &d->api.engine, err);
}

static int start_agents(struct api *api, struct error *err)
{
    const struct repair_settings *repair = &api->settings->repair;
    api->kit = (struct toolkit){
        .engine = api->engine,
        .previews = api->previews,
        .journals = api->journals,
        .budgets = api->budgets,
        .repair = { repair->evaluation_timeout_ms, repair->run_timeout_ms, repair->max_running,
                    repair->max_memory_mb * MIB },
    };
    const struct agents_config config = {
        .kit = api->kit,
        .supervisor = api->supervisor,
        .deploys = api->deploys,
        .recorder = api->recorder,
        .net = api->net,
        .remotes = api->remotes,
        .services = api->settings->services,
        .settings = &api->settings->agents,
    };
    return agents_start(&config, &api->agents, err);
}

/* What stands on the engine, lowest first. */
static int start_layers(struct daemon *d, struct error *err)
{
    struct api *api = &d->api;
    if (cluster_is_shared()) {
        vault_open(engine_catalog(api->engine));
        if (counters_share(engine_catalog(api->engine), err) < 0)
            return error_code(err);
    }
    if (recorder_start(engine_catalog(api->engine), &d->settings.audit, &api->recorder, err) < 0)
        return error_code(err);
    if (journals_start(engine_catalog(api->engine), is_private(d) ? NULL : &d->settings.runs,
                       &api->journals, err) < 0)
        return error_code(err);
    if (retention_start(engine_catalog(api->engine), &d->settings.retention, err) < 0)
        return error_code(err);
    const struct net_config net = {
        &d->settings.network,     d->settings.tenants, &d->settings.tenant_defaults,
        d->settings.tenant_count, &d->hooks,           d->calls_max
    };
    if (net_start(api->engine, api->recorder, &net, &api->net, err) < 0)
        return error_code(err);
    if (budgets_start(api->engine, &d->settings.budgets, &api->budgets, err) < 0)
        return error_code(err);
    if (gateway_start(&d->hooks, &api->gateway, err) < 0)
        return error_code(err);
    tethers_start(api->engine);
    e2b_start(api->engine);
    if (peers_start(api, err) < 0)
        return error_code(err);
    const struct grants *grants =
        grants_start(api->engine, api->net, api->budgets, api->gateway, d->settings.services);
    intercept_start(api->engine, api->net, grants, &d->hooks);
    api->remotes = remotes_start(api->engine, api->net, api->gateway, d->settings.remotes);
    if (previews_start(api->engine, &d->settings.previews, d->address, api->key, &api->previews,
                       err) < 0)
        return error_code(err);
    const struct repair_settings *repair = &d->settings.repair;
    const struct lab_config lab = { api->engine, api->budgets, repair->evaluation_timeout_ms,
                                    repair->run_timeout_ms, repair->max_running };
    if (lab_start(&lab, &api->lab, err) < 0)
        return error_code(err);
    if (builds_fail_unfinished(engine_catalog(api->engine), err) < 0 ||
        supervisor_start(api->engine, &api->supervisor, err) < 0 ||
        mounts_start(api->engine, api->net, &d->settings.buckets, &api->mounts, err) < 0 ||
        engine_start(api->engine, err) < 0)
        return error_code(err);
    if (deploys_start(api->supervisor, api->previews, &api->deploys, err) < 0 ||
        monitor_start(api->engine, &d->settings.prices, &api->monitor, err) < 0)
        return error_code(err);
    return start_agents(api, err);
}

/* A server dies a moment after its keeper, whose death is all that the operator sees. */
static int claim_data_dir(const struct daemon *d, struct error *err)
{
    int64_t deadline = clock_ms() + (cluster_is_shared() ? CLAIM_WAIT_MS : 0);
    int fd;
    while ((fd = data_dir_claim(d->data_dir, err)) == -EBUSY && clock_ms() < deadline)
        sleep_ms(10);
    return fd;
}

static int start(struct daemon *d, struct error *err)
{
    d->api.settings = &d->settings;
    d->server.handle = api_handle;
    d->server.context = &d->api;
    d->server.limits = http_default_limits;
    d->signal_fd = catch_signals(err);
    if (d->signal_fd < 0 || share_out_descriptors(d, err) < 0)
        return error_code(err);

    cluster_configure(&d->settings.cluster, d->api.key, d->address);
    int data_fd = claim_data_dir(d, err); /* held for the process's life */
    if (data_fd < 0 || cluster_check_data_dir(data_fd, d->data_dir, err) < 0)
        return error_code(err);
    if (!d->key_given && key_from_file(data_fd, d->api.key, err) < 0)
        return error_wrap(err, "%s", d->data_dir);
    d->listen_fd = listen_open(d->settings.listen, d->address, err);
    if (d->listen_fd < 0 || (cluster_is_shared() && keeper_start(d->signal_fd, err) < 0))
        return error_code(err);

    if (open_engine(d, data_fd, err) < 0)
        return error_code(err);
    http_interrupt_waits(cluster_stranded_fd(),
                         "this node has long been cut off from the database");
    handover_listen();
    d->drained_fd = drain_open(cluster_is_shared() ? handover_prepare : NULL, d->api.engine, err);
    if (d->drained_fd < 0 || start_layers(d, err) < 0)
        return error_code(err);
    return cluster_watch(handover_gauge, d->api.engine, err);
}

/* On stdout, and only if asked: the log is stderr, and a service's manager keeps both. */
static int announce_console(const struct daemon *d, struct error *err)
{
    char path[SIGNIN_PATH_SIZE];
    if (signin_operators_link(&d->api, path, err) < 0)
        return error_code(err);
    bool anywhere = address_is_wildcard(d->address);
    printf("bothy: the console is at http://%s%s%s\n", anywhere ? "localhost" : "",
           anywhere ? strrchr(d->address, ':') : d->address, path);
    printf("bothy: that link works once, within %d minutes; `bothy console` makes another\n",
           SIGNIN_LINK_S / 60);
    return 0;
}

static int announce(const struct daemon *d, struct error *err)
{
    if (is_private(d)) {
        if (dprintf(d->options.private_fd, "http://%s\n", d->address) < 0)
            return error_sys(err, "send the address");
        return 0;
    }
    if (keeper_has_served()) {
        log_info("serving again, with a new lease");
        return 0;
    }
    printf("bothy: listening on http://%s\n", d->address);
    if (d->key_given)
        printf("bothy: the API key is in " KEY_VARIABLE "\n");
    else
        printf("bothy: the API key is in %s/" DATA_DIR_KEY_FILE "\n", d->data_dir);
    int result = d->options.console_link ? announce_console(d, err) : 0;
    fflush(stdout);
    /* Only a warning: the variable may be meant for some program that started this one. */
    if (result >= 0 && !keeper_tell_ready() && notify_ready(err) < 0)
        log_warn("%s", err->message);
    return result;
}

/* Takes the signal that has come. Any but the first SIGTERM stops the server at once. One that was
 * sent to the keeper too comes twice, and counts once. */
static bool signal_begins_drain(struct daemon *d)
{
    struct signalfd_siginfo info;
    struct error err;
    if (!d->settings.drain.on_sigterm || is_private(d) ||
        read(d->signal_fd, &info, sizeof(info)) != sizeof(info) || info.ssi_signo != SIGTERM)
        return false;
    bool from_keeper = keeper_is((pid_t)info.ssi_pid);
    bool is_echo = d->echo == (from_keeper ? ECHO_FROM_KEEPER : ECHO_FROM_OTHER);
    d->echo = ECHO_NONE;
    if (drain_status().begun)
        return is_echo;
    d->echo = from_keeper ? ECHO_FROM_OTHER : ECHO_FROM_KEEPER;
    if (drain_begin(d->settings.drain.timeout_s, &err) == 0)
        return true;
    log_warn("cannot drain: %s", err.message);
    return false;
}

static void store_the_rest(struct daemon *d)
{
    net_stop(d->api.net);
    recorder_stop(d->api.recorder);
}

/* Without its lease it can store nothing, so that goes last. */
static int leave(struct daemon *d, struct error *err)
{
    int r = handover_evacuate(d->api.engine, err);
    store_the_rest(d);
    if (r == 0 && cluster_leave(err) < 0)
        r = error_wrap(err, "all is saved, but the lease could not be given up");
    drain_conclude(r < 0 ? err : NULL);
    return r;
}

static int serve(struct daemon *d, struct error *err)
{
    /* A signal comes first: one sent to the whole process group may have ended the jail too. */
    enum {
        STOP_SIGNAL,
        STOP_OWNER_LEFT,
        STOP_OUSTED,
        STOP_JAIL_DIED,
        STOP_DRAINED,
    };
    const int stop_fds[] = {
        [STOP_SIGNAL] = d->signal_fd,        [STOP_OWNER_LEFT] = d->options.private_fd,
        [STOP_OUSTED] = cluster_ousted_fd(), [STOP_JAIL_DIED] = engine_failure_fd(d->api.engine),
        [STOP_DRAINED] = d->drained_fd,
    };
    int result = announce(d, err);
    for (bool serves = result >= 0; serves;
         serves = result == STOP_SIGNAL && signal_begins_drain(d))
        result = http_server_run(&d->server, d->listen_fd, stop_fds, ARRAY_LEN(stop_fds), err);
    if (result == STOP_OUSTED) { /* it could store nothing, and its sandboxes are frozen */
        d->is_ousted = !drain_status().begun;
        return error_set(err, ECOMM, "this node's lease has been revoked");
    }
    if (result == STOP_JAIL_DIED)
        result = error_set(err, EHOSTDOWN, "bothy-jail has died, so no sandbox can be started");

    shutdown(d->listen_fd, SHUT_RDWR); /* a keeper has it open too */
    fd_done(&d->listen_fd);
    agents_suspend(d->api.agents);
    journals_interrupt(d->api.journals);
    if (!is_private(d))
        monitor_stop(d->api.monitor);
    bool leaves = result == STOP_DRAINED && cluster_is_shared();
    if (leaves)
        result = leave(d, err);
    else
        engine_stop(d->api.engine);
    /* Requests that the stop has failed get to say so. */
    http_server_settle(&d->server, clock_ms() + (is_private(d) ? 0 : SETTLE_MS));
    if (!is_private(d) && !leaves)
        store_the_rest(d);
    return result;
}

static int failure_status(const struct daemon *d, bool started, const struct error *err)
{
    if (!keeper_is(getppid()))
        return EXIT_FAILURE;
    return d->is_ousted                     ? EXIT_OUSTED
           : !started && err->code == ECOMM ? EXIT_OUT_OF_REACH
                                            : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static struct daemon d;
    struct error err;
    int parsed = options_parse(argc, argv, &d.options, &err);
    if (parsed == 0 && d.options.restore)
        return restore_main(d.options.restore, d.options.data_dir);
    if (parsed < 0 || configure(&d, &err) < 0) {
        log_error("%s", err.message);
        return EXIT_BAD_INPUT;
    }
    if (d.options.migrate)
        return migrate_main(&d.settings.cluster, d.data_dir);
    if (is_private(&d))
        log_set_threshold(LOG_LEVEL_ERROR);
    /* By default there are eight for each core, and each keeps some of its peak for ever. */
    mallopt(M_ARENA_MAX, (int)sysconf(_SC_NPROCESSORS_ONLN));

    bool started = start(&d, &err) >= 0, failed = !started || serve(&d, &err) < 0;
    if (failed)
        log_error("%s", err.message);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check(); /* _exit() would skip it. What a live thread holds is no leak. */
#endif
    /* Not exit(): threads may still be inside libraries that its handlers would take apart. */
    _exit(failed ? failure_status(&d, started, &err) : EXIT_SUCCESS);
}
