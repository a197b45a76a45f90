#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "net/internal.h"

#define TICK_MS 1000

static struct account **link_to(struct net *net, const char *id)
{
    struct account **link = &net->accounts[hash_mix(HASH_START, id, strlen(id)) % ACCOUNT_BUCKETS];
    while (*link && !streq((*link)->caller.sandbox, id))
        link = &(*link)->next;
    return link;
}

static struct account *hold(struct net *net, struct account *const *link)
{
    HOLD(&net->lock);
    if (*link)
        (*link)->holds++;
    return *link;
}

struct account *account_find(struct net *net, const char *id)
{
    HOLD(&net->lock);
    struct account *account = *link_to(net, id);
    if (account)
        account->holds++;
    return account;
}

void account_done(struct account **pointer)
{
    struct account *account = take_ptr(pointer);
    if (!account)
        return;
    if (!account->open)
        account_save(account);
    struct net *net = account->net;
    HOLD(&net->lock);
    if (--account->holds > 0 || account->owing)
        return;
    *link_to(net, account->caller.sandbox) = account->next;
    policy_done(&account->policy);
    pthread_mutex_destroy(&account->lock);
    free(account);
}

struct account *account_open(struct net *net, struct sandbox *sandbox)
{
    HOLD(&net->lock);
    struct account **link = link_to(net, sandbox_id(sandbox));
    if (!*link) {
        if (!(*link = malloc(sizeof(**link))))
            return NULL;
        **link = (struct account){ .net = net, .lock = PTHREAD_MUTEX_INITIALIZER };
        text_copy((*link)->caller.sandbox, ID_SIZE, sandbox_id(sandbox));
        text_copy((*link)->caller.tenant, TENANT_SIZE, sandbox_tenant(sandbox));
    }
    (*link)->holds += atomic_exchange(&(*link)->open, true) ? 1 : 2;
    return *link;
}

void account_close(struct net *net, const char *id)
{
    cleanup(account_done) struct account *account = account_find(net, id);
    if (account && atomic_exchange(&account->open, false))
        account_done(&(struct account *){ account });
}

int account_load(struct account *account, struct error *err)
{
    if (account->loaded)
        return 0;
    if (traffic_get(account->net->db, account->caller.sandbox, &account->total, err) < 0)
        return error_code(err);
    account->loaded = true;
    return 0;
}

static void add(struct traffic *sum, struct traffic more)
{
    sum->sent += more.sent;
    sum->received += more.received;
    sum->connections += more.connections;
    sum->refused += more.refused;
}

void account_count(struct account *account, struct traffic more)
{
    add(&account->total, more);
    add(&account->unsaved, more);
}

static void turn_diary(struct account *account, bool now)
{
    unsigned unwritten = diary_turn(&account->diary, now);
    char detail[AUDIT_DETAIL_SIZE];
    if (unwritten > 0 && text_format(detail, sizeof(detail), "%u more in a minute", unwritten))
        diary_write(account->net->recorder, &account->caller, "network.unrecorded", "ok", detail);
}

static void *tick_for_ever(void *net)
{
    for (;;) {
        sleep_ms(TICK_MS);
        accounts_save(net);
    }
    return NULL;
}

void account_note(struct account *account, enum diary_kind kind, const char *operation,
                  const char *result, const char *detail)
{
    struct net *net = account->net;
    turn_diary(account, false);
    if (diary_admits(&account->diary, kind, detail))
        diary_write(net->recorder, &account->caller, operation, result, detail);
    /* All traffic begins with a note, and a server that has none needs no such thread. */
    struct error err;
    if (!atomic_exchange(&net->ticking, true) &&
        thread_start_detached(tick_for_ever, net, &err) < 0)
        net->ticking = false;
}

void account_save(struct account *account)
{
    HOLD(&account->lock);
    passages_review(account);
    turn_diary(account, !account->open);
    const struct traffic *more = &account->unsaved;
    struct error err;
    if (!more->sent && !more->received && !more->connections && !more->refused)
        return;
    int r = traffic_add(account->net->db, account->caller.sandbox, *more, &err);
    account->owing = r == -ECOMM;
    if (r == 0)
        account->unsaved = (struct traffic){ 0 };
    else if (!account->owing)
        log_warn("count the traffic of sandbox %s: %s", account->caller.sandbox, err.message);
}

void accounts_save(struct net *net)
{
    for (size_t i = 0; i < ACCOUNT_BUCKETS; i++) {
        for (struct account *next = hold(net, &net->accounts[i]); next;) {
            cleanup(account_done) struct account *account = next;
            account_save(account);
            next = hold(net, &account->next);
        }
    }
}
