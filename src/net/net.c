#include "base/log.h"
#include "base/text.h"
#include "net/internal.h"
#include "sandbox/access.h"

#include <stdarg.h>
#include <stdio.h>

#define DECISIONS_SHOWN 50
#define NOT_PROXIED "localhost,.localhost,127.0.0.1,::1,0.0.0.0,sandbox"

/* Past the last tenant are the defaults. */
static const struct tenant_config *tenant_at(const struct net_config *config, size_t index)
{
    return index < config->tenant_count ? &config->tenants[index] : config->tenant_defaults;
}

static size_t tenant_index(const struct net_config *config, const char *tenant)
{
    size_t i = 0;
    while (i < config->tenant_count && !streq(config->tenants[i].name, tenant))
        i++;
    return i;
}

const struct policy *net_ceiling(const struct net *net, const char *tenant)
{
    return &net->ceilings[tenant_index(&net->config, tenant)];
}

static enum name_verdict on_name(void *context, const struct caller *caller, const char *name,
                                 struct error *why)
{
    struct net *net = context;
    struct destination to;
    if (destination_parse(name, 0, &to, why) < 0 || !*to.name)
        return NAME_UNKNOWN;
    cleanup(passage_done) struct passage passage = passage_for(net, chooser_of(caller), &to);
    if (passage_check_name(&passage, why) < 0)
        return NAME_REFUSED;
    if (dial_proxy_for(net->config.settings, &to))
        return NAME_ALLOWED; /* only the proxy can tell whether it exists */
    /* What it resolves to is judged at connect, where there is a better way to say why not. */
    struct addresses found;
    int result = dial_resolve(&to, &found, why);
    return result == 0 ? NAME_ALLOWED : result == -ENOENT ? NAME_UNKNOWN : NAME_FAILED;
}

/* Returns whether the sandbox may reach nothing at all. */
static bool adopt_policy(struct account *account, struct sandbox *sandbox)
{
    cleanup(json_done) json_t *stored = sandbox_access(sandbox, POLICY_MEMBER);
    struct error err;
    HOLD(&account->lock);
    policy_done(&account->policy);
    account->policy = (struct policy){ 0 };
    if (policy_parse(stored, &account->policy, &err) < 0)
        log_warn("sandbox %s has no network: %s", sandbox_id(sandbox), err.message);
    passages_review(account);
    return policy_is_none(&account->policy) ||
           policy_is_none(net_ceiling(account->net, account->caller.tenant));
}

static void on_wired(void *context, struct sandbox *sandbox, struct packet_fds *wires)
{
    struct net *net = context;
    cleanup(account_done) struct account *account = account_open(net, sandbox);
    if (!account) {
        log_warn("sandbox %s has no network: out of memory", sandbox_id(sandbox));
        return;
    }
    bool shut = adopt_policy(account, sandbox);
    station_attach(net->station, &account->caller, wires);
    station_shut(net->station, sandbox_id(sandbox), shut);
}

static void on_access_changed(void *context, struct sandbox *sandbox)
{
    struct net *net = context;
    cleanup(account_done) struct account *account = account_find(net, sandbox_id(sandbox));
    if (account)
        station_shut(net->station, sandbox_id(sandbox), adopt_policy(account, sandbox));
}

static void on_stopped(void *context, const char *id)
{
    struct net *net = context;
    station_detach(net->station, id);
    account_close(net, id);
}

/* A program that knows of the proxy can be told why a name is refused, which DNS cannot do. */
static bool wants_proxy(struct net *net, struct sandbox *sandbox)
{
    cleanup(account_done) struct account *account = account_find(net, sandbox_id(sandbox));
    if (!account || !station_is_transparent(net->station, sandbox_id(sandbox)))
        return true;
    HOLD(&account->lock);
    return policy_is_choosy(&account->policy) ||
           policy_is_choosy(net_ceiling(net, account->caller.tenant));
}

static void add_env(void *net, struct sandbox *sandbox, json_t *env)
{
    static const char *const variables[][2] = {
        { "http_proxy", WIRE_LOCAL_URL },  { "HTTP_PROXY", WIRE_LOCAL_URL },
        { "https_proxy", WIRE_LOCAL_URL }, { "HTTPS_PROXY", WIRE_LOCAL_URL },
        { "no_proxy", NOT_PROXIED },       { "NO_PROXY", NOT_PROXIED },
    };
    if (wants_proxy(net, sandbox))
        for (size_t i = 0; i < ARRAY_LEN(variables); i++)
            json_object_set_new(env, variables[i][0], json_string(variables[i][1]));
}

static int read_ceilings(struct net *net, struct error *err)
{
    net->ceilings = calloc(net->config.tenant_count + 1, sizeof(*net->ceilings));
    if (!net->ceilings)
        return error_memory(err);
    for (size_t i = 0; i <= net->config.tenant_count; i++) {
        const json_t *given = tenant_at(&net->config, i)->network;
        net->ceilings[i].open = true;
        if (given && policy_parse(given, &net->ceilings[i], err) < 0)
            return error_code(err);
    }
    return 0;
}

int net_start(struct engine *engine, struct recorder *recorder, const struct net_config *config,
              struct net **ret, struct error *err)
{
    static struct net net;
    net = (struct net){
        .db = engine_catalog(engine),
        .recorder = recorder,
        .config = *config,
        .observer = { &net, .wired = on_wired, .stopped = on_stopped,
                      .access_changed = on_access_changed, .add_env = add_env },
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    const struct station_handlers handlers = { &net, outbound_serve, proxy_serve, on_name };
    if (read_ceilings(&net, err) < 0 ||
        station_start(&handlers, config->calls_max, &net.station, err) < 0)
        return error_code(err);
    engine_observe(engine, &net.observer);
    *ret = &net;
    return 0;
}

void net_stop(struct net *net)
{
    accounts_save(net);
}

int net_check_policy(const struct net *net, const char *tenant, const json_t *value,
                     struct error *err)
{
    cleanup(policy_done) struct policy policy = { 0 };
    if (policy_parse(value, &policy, err) < 0)
        return error_code(err);
    return policy_check_within(&policy, net_ceiling(net, tenant), err);
}

int net_describe(struct net *net, struct sandbox *sandbox, json_t **ret, struct error *err)
{
    const char *id = sandbox_id(sandbox);
    cleanup(account_done) struct account *account = account_find(net, id);
    if (account)
        account_save(account);
    struct traffic total;
    cleanup(json_done) json_t *decisions = json_array();
    if (recorder_flush(net->recorder, err) < 0 || traffic_get(net->db, id, &total, err) < 0 ||
        traffic_decisions(net->db, id, DECISIONS_SHOWN, decisions, err) < 0)
        return error_code(err);
    json_t *stored = sandbox_access(sandbox, POLICY_MEMBER);
    size_t tenant = tenant_index(&net->config, sandbox_tenant(sandbox));
    /* clang-format off */
    *ret = json_pack("{s:o, s:O?, s:{s:I, s:I, s:I, s:I}, s:O}",
                     "network", stored ? stored : json_string("none"),
                     "ceiling", tenant_at(&net->config, tenant)->network,
                     "counters", "bytes_sent", (json_int_t)total.sent,
                                 "bytes_received", (json_int_t)total.received,
                                 "connections", (json_int_t)total.connections,
                                 "refused", (json_int_t)total.refused,
                     "decisions", decisions);
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}

int net_dial(struct net *net, struct chooser chooser, const char *host, uint16_t port,
             struct error *err)
{
    struct destination to;
    if (port == 0 || destination_parse(host, port, &to, err) < 0)
        return error_set(err, EHOSTUNREACH, "\"%.100s\", port %u, is no place", host, port);
    cleanup(passage_done) struct passage passage = passage_for(net, chooser, &to);
    if (passage_admit(&passage, err) < 0 || passage_dial(&passage, -1, true, err) < 0)
        return error_code(err);
    return passage_hand_over(&passage);
}

void net_audit(struct net *net, const struct caller *caller, const char *operation,
               const char *result, const char *detail, ...)
{
    char text[AUDIT_DETAIL_SIZE];
    va_list args;
    va_start(args, detail);
    vsnprintf(text, sizeof(text), detail, args);
    va_end(args);
    cleanup(account_done) struct account *account = account_find(net, caller->sandbox);
    if (!account) {
        diary_write(net->recorder, caller, operation, result, text);
        return;
    }
    HOLD(&account->lock);
    account_note(account, DIARY_OTHER, operation, result, text);
}

const char *net_authorities(const struct net *net)
{
    return net->config.settings->authorities ? net->config.settings->authorities : "";
}
