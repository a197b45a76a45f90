#include "base/text.h"
#include "net/guard.h"
#include "net/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/tcp.h>

#define OWN_POLICY "the sandbox's network policy"
#define CEILING "the tenant's ceiling"

struct passage passage_for(struct net *net, struct chooser chooser, const struct destination *to)
{
    return (struct passage){
        .net = net,
        .account = chooser.sandbox ? account_find(net, chooser.sandbox) : NULL,
        .charged = chooser.sandbox,
        .ceiling = chooser.tenant ? net_ceiling(net, chooser.tenant) : NULL,
        .to = *to,
        .near = -1,
        .far = -1,
    };
}

/* The functions that judge need the account's lock, if there is an account. */
static struct account *lock(struct account *account)
{
    if (account)
        pthread_mutex_lock(&account->lock);
    return account;
}

static void unlock(struct account **account)
{
    if (*account)
        pthread_mutex_unlock(&(*account)->lock);
}

static int object(const struct destination *to, const char *objection, const char *by,
                  struct error *err)
{
    char place[AUTHORITY_SIZE], address[INET6_ADDRSTRLEN];
    authority_format(to, place);
    if (!*to->name || IN6_IS_ADDR_UNSPECIFIED(&to->address))
        return error_set(err, EACCES, "%s %s (%s)", place, objection, by);
    return error_set(err, EACCES, "%s resolves to %s, which %s (%s)", place,
                     address_format(to->address, address), objection, by);
}

static int judge_by(const struct policy *policy, const char *by, const struct passage *passage,
                    struct error *err)
{
    const char *objection = policy ? policy_objection(policy, &passage->to) : NULL;
    if (objection)
        return object(&passage->to, objection, by, err);
    if (!policy || !*passage->server_name)
        return 0;
    /* One address serves many names. Whoever may reach it by number needs no name allowed. */
    struct destination named = passage->to;
    text_copy(named.name, sizeof(named.name), passage->server_name);
    if (*passage->to.name ? policy_objection(policy, &named) != NULL
                          : policy_denies(policy, &named))
        return error_set(err, EACCES, "the %s %s is not allowed (%s)", passage->named_by,
                         named.name, by);
    return 0;
}

static int judge_place(const struct passage *passage, struct error *err)
{
    const struct account *account = passage->account;
    if (passage->charged && (!account || !account->open))
        return error_set(err, EACCES, "the sandbox is not running");
    if (judge_by(account ? &account->policy : NULL, OWN_POLICY, passage, err) < 0)
        return error_code(err);
    return judge_by(passage->ceiling, CEILING, passage, err);
}

static uint64_t lower_cap(uint64_t one, uint64_t other)
{
    return MIN(one ? one : UINT64_MAX, other ? other : UINT64_MAX);
}

static uint64_t byte_cap(const struct passage *passage)
{
    return lower_cap(passage->account->policy.max_bytes,
                     passage->ceiling ? passage->ceiling->max_bytes : 0);
}

static uint64_t bytes_left(const struct passage *passage)
{
    uint64_t cap = byte_cap(passage);
    return cap - MIN(cap, passage->account->total.sent + passage->account->total.received);
}

static int judge_bytes(const struct passage *passage, struct error *err)
{
    if (bytes_left(passage) > 0)
        return 0;
    return error_set(err, EACCES, "the sandbox has used all of its %" PRIu64 " bytes (max_bytes)",
                     byte_cap(passage));
}

/* All that a new connection must pass, but the guard. */
static int judge_new(const struct passage *passage, struct error *err)
{
    struct account *account = passage->account;
    if (!account)
        return judge_place(passage, err);
    if (account_load(account, err) < 0 || judge_place(passage, err) < 0 ||
        judge_bytes(passage, err) < 0)
        return error_code(err);
    uint64_t cap = lower_cap(account->policy.max_connections,
                             passage->ceiling ? passage->ceiling->max_connections : 0);
    if (account->total.connections < cap)
        return 0;
    return error_set(err, EACCES,
                     "the sandbox has made all of its %" PRIu64 " connections (max_connections)",
                     cap);
}

static int lock_and_judge(const struct passage *passage,
                          int judge(const struct passage *, struct error *), struct error *err)
{
    cleanup(unlock) maybe_unused struct account *account = lock(passage->account);
    return judge(passage, err);
}

int passage_refuse(struct passage *passage, const struct error *why)
{
    cleanup(unlock) struct account *account = lock(passage->account);
    if (account) {
        bool refused = why->code == EACCES;
        account_count(account, (struct traffic){ .refused = refused && passage->to.port });
        account_note(account, DIARY_REFUSED, TRAFFIC_OPERATION, refused ? "refused" : "failed",
                     why->message);
    }
    return error_code(why);
}

int passage_check_name(struct passage *passage, struct error *err)
{
    return lock_and_judge(passage, judge_place, err) < 0 ? passage_refuse(passage, err) : 0;
}

static int guard(const struct passage *passage, const char *objection, struct error *err)
{
    if (!objection || !passage->ceiling ||
        rules_match(&passage->net->config.settings->private, &passage->to,
                    MATCH_NAME | MATCH_ADDRESS))
        return 0;
    return object(&passage->to, objection, "the operator's network.private does not list it", err);
}

/* A proxy picks among the addresses by itself, so for one they must all pass. */
static int sift(struct passage *passage, const struct addresses *found, struct error *err)
{
    struct passage trial = *passage;
    error_format(err, EHOSTUNREACH, "%s has no address", passage->to.name);
    for (size_t i = 0; i < found->count; i++) {
        trial.to.address = found->items[i];
        if (guard(&trial, guard_objection(trial.to.address), err) == 0 &&
            lock_and_judge(&trial, judge_place, err) == 0)
            passage->addresses.items[passage->addresses.count++] = trial.to.address;
        else if (passage->proxy)
            return error_code(err);
    }
    if (passage->addresses.count == 0)
        return error_code(err);
    passage->to.address = passage->addresses.items[0];
    return 0;
}

static int admit(struct passage *passage, struct error *err)
{
    if (passage->to.forgotten)
        return error_set(err, EHOSTUNREACH, "that address is out of date: look the name up again");
    if (lock_and_judge(passage, judge_new, err) < 0)
        return error_code(err);
    passage->proxy = dial_proxy_for(passage->net->config.settings, &passage->to);
    struct addresses found;
    if (dial_resolve(&passage->to, &found, err) == 0)
        return sift(passage, &found, err);
    if (passage->proxy) /* behind one, the host often cannot resolve public names */
        return guard(passage, guard_name_objection(passage->to.name), err);
    err->code = EHOSTUNREACH;
    return error_code(err);
}

int passage_admit(struct passage *passage, struct error *err)
{
    return admit(passage, err) < 0 ? passage_refuse(passage, err) : 0;
}

static void note_allowed(const struct passage *passage)
{
    char place[AUTHORITY_SIZE];
    account_note(passage->account, DIARY_ALLOWED, TRAFFIC_OPERATION, "allowed",
                 authority_format(&passage->to, place));
}

/* Policy may have changed since it was admitted. */
static int enlist(struct passage *passage, int near, struct error *err)
{
    cleanup(unlock) struct account *account = lock(passage->account);
    if (judge_new(passage, err) < 0)
        return error_code(err);
    if (!account)
        return 0;
    passage->near = near;
    passage->listed = true;
    passage->next = account->passages;
    account->passages = passage;
    if (passage->far >= 0) {
        account_count(account, (struct traffic){ .connections = 1 });
        note_allowed(passage);
    }
    return 0;
}

static void sample(struct passage *passage)
{
    struct tcp_info info = { 0 };
    if (getsockopt(passage->near, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) < 0)
        return;
    struct traffic before = passage->seen;
    passage->seen = (struct traffic){ MAX(info.tcpi_bytes_received, before.sent),
                                      MAX(info.tcpi_bytes_acked, before.received) };
    account_count(passage->account, (struct traffic){ passage->seen.sent - before.sent,
                                                      passage->seen.received - before.received });
}

static void delist(struct passage *passage)
{
    cleanup(unlock) struct account *account = lock(passage->account);
    if (!passage->listed)
        return;
    if (passage->sampled)
        sample(passage);
    struct passage **link = &account->passages;
    while (*link != passage)
        link = &(*link)->next;
    *link = passage->next;
    passage->listed = passage->sampled = false;
}

int passage_dial(struct passage *passage, int near, bool tunnel, struct error *err)
{
    if (!passage->proxy)
        passage->far = dial_direct(&passage->to, &passage->addresses, err);
    else if (tunnel)
        passage->far = dial_tunnel(passage->proxy, &passage->to, err);
    else
        passage->far = dial_proxy(passage->proxy, err);
    if (passage->far < 0 || enlist(passage, near, err) < 0)
        return passage_refuse(passage, err);
    return passage->far;
}

bool passage_may_be_intercepted(const struct passage *passage)
{
    const struct net_hooks *hooks = passage->net->config.hooks;
    return hooks->intercept && *passage->to.name &&
           (!hooks->intercepts || hooks->intercepts(hooks->context, &passage->account->caller,
                                                    passage->to.name, passage->to.port));
}

bool passage_intercepted(struct passage *passage, int near)
{
    if (!passage_may_be_intercepted(passage))
        return false;
    /* The hook closes its descriptor when it likes. Ours stays good for counting and cutting. */
    cleanup(fd_done) int theirs = fcntl(near, F_DUPFD_CLOEXEC, 0);
    const struct net_hooks *hooks = passage->net->config.hooks;
    struct error err;
    passage->sampled = true;
    if (theirs < 0 || enlist(passage, near, &err) < 0) {
        socket_reset(near);
        return true;
    }
    if (hooks->intercept(hooks->context, &passage->account->caller, passage->to.name,
                         passage->to.port, theirs)) {
        take_fd(&theirs);
        return true;
    }
    pthread_mutex_lock(&passage->account->lock);
    passage->sampled = false;
    pthread_mutex_unlock(&passage->account->lock);
    delist(passage);
    return false;
}

bool passage_is_choosy(const struct passage *passage)
{
    HOLD(&passage->account->lock);
    return policy_is_choosy(&passage->account->policy) || policy_is_choosy(passage->ceiling);
}

bool passage_is_inspected(const struct passage *passage)
{
    return passage->to.port == HTTP_PORT && passage->account && passage_is_choosy(passage);
}

int passage_check_server_name(struct passage *passage, const char *named_by, const char *name,
                              struct error *err)
{
    pthread_mutex_lock(&passage->account->lock);
    passage->named_by = named_by;
    text_copy(passage->server_name, sizeof(passage->server_name), name);
    int result = judge_place(passage, err);
    passage->cut |= result < 0; /* the caller ends it, and more politely than a review would */
    pthread_mutex_unlock(&passage->account->lock);
    return result < 0 ? passage_refuse(passage, err) : 0;
}

static void cut(struct passage *passage, const struct error *why)
{
    passage->cut = true;
    if (passage->account->open)
        account_note(passage->account, DIARY_REFUSED, TRAFFIC_OPERATION, "cut", why->message);
    if (passage->near >= 0)
        socket_reset(passage->near);
    if (passage->far >= 0)
        socket_reset(passage->far);
}

bool passage_count(void *context, enum relay_way way, size_t len)
{
    struct passage *passage = context;
    HOLD(&passage->account->lock);
    if (passage->cut)
        return false;
    uint64_t taken = MIN(len, bytes_left(passage));
    account_count(passage->account, way == RELAY_OUT ? (struct traffic){ .sent = taken }
                                                     : (struct traffic){ .received = taken });
    struct error why;
    if (taken < len && judge_bytes(passage, &why) < 0)
        cut(passage, &why);
    return taken == len;
}

void passages_review(struct account *account)
{
    for (struct passage *each = account->passages; each; each = each->next) {
        if (each->sampled)
            sample(each);
        struct error why;
        if (!each->cut && (judge_place(each, &why) < 0 || judge_bytes(each, &why) < 0))
            cut(each, &why);
    }
}

int passage_hand_over(struct passage *passage)
{
    delist(passage);
    return take_fd(&passage->far);
}

void passage_done(struct passage *passage)
{
    delist(passage);
    fd_done(&passage->far);
    account_done(&passage->account);
}
