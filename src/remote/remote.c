/* Finding, making and listing remotes. */
#include "base/hash.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/sandboxes.h"
#include "remote/internal.h"
#include "sandbox/rest.h"

#define KEEPER "remote"

static const uint32_t idle_s =
    3; /* short, because one that is awake takes a slot of its tenant's */

struct remotes *remotes_start(struct engine *engine, struct net *net, struct gateway *gateway,
                              struct remote_settings settings)
{
    static struct remotes remotes;
    remotes = (struct remotes){ engine, net, settings, PTHREAD_MUTEX_INITIALIZER,
                                PTHREAD_MUTEX_INITIALIZER };
    remote_grants_start(&remotes, gateway);
    return &remotes;
}

static unsigned *finds_of(struct remotes *remotes, const char *tenant)
{
    return &remotes->finds[hash_mix(HASH_START, tenant, strlen(tenant)) % FIND_SLOTS];
}

static unsigned count_finds(struct remotes *remotes, const char *tenant)
{
    HOLD(&remotes->finding);
    return *finds_of(remotes, tenant);
}

static int find(struct remotes *remotes, const char *tenant, const char *name, struct sandbox **ret,
                struct error *err)
{
    HOLD(&remotes->finding);
    if (sandbox_find_kept(remotes->engine, tenant, KEEPER, name, ret, err) < 0)
        return error_code(err);
    ++*finds_of(remotes, tenant);
    return 0;
}

void remote_withdraw(struct remotes *remotes, const char *tenant, const struct remote_draft *draft)
{
    if (!*draft->id)
        return;
    HOLD(&remotes->finding);
    cleanup(sandbox_discard) struct sandbox *remote = NULL;
    struct error err;
    if (*finds_of(remotes, tenant) == draft->finds &&
        sandbox_find_kept(remotes->engine, tenant, KEEPER, draft->id, &remote, &err) < 0)
        log_warn("git remote %s: %s", draft->id, err.message);
}

int remote_find(struct remotes *remotes, const char *tenant, const char *name, struct sandbox **ret,
                struct error *err)
{
    char bare[REMOTE_NAME_MAX + sizeof(REMOTE_SUFFIX)];
    int r = -ENOENT;
    if (text_copy(bare, sizeof(bare), name)) {
        if (text_ends_with(bare, REMOTE_SUFFIX))
            bare[strlen(bare) - strlen(REMOTE_SUFFIX)] = '\0';
        r = find(remotes, tenant, bare, ret, err);
    }
    return r == -ENOENT ? error_set(err, ENOENT, "there is no such remote") : r;
}

static int check_count(struct remotes *remotes, const char *tenant, uint32_t to_come,
                       struct error *err)
{
    int count = sandboxes_count_kept(engine_catalog(remotes->engine), tenant, KEEPER, err);
    if (count >= 0 && (uint32_t)count + to_come > remotes->settings.max_per_tenant)
        return error_set(err, EXFULL, "the tenant has its limit of %u remotes: delete one",
                         remotes->settings.max_per_tenant);
    return MIN(count, 0);
}

/* Returns 1 if it was this call that made it. */
static int make(struct remotes *remotes, const char *tenant, const char *name, struct sandbox **ret,
                struct error *err)
{
    HOLD(&remotes->making);
    int r = remote_find(remotes, tenant, name, ret, err);
    if (r != -ENOENT)
        return r;
    const struct sandbox_spec spec = {
        .tenant = tenant,
        .keeper = KEEPER,
        .name = name,
        .unprivileged = true,
        .offline = true,
        .idle_s = &idle_s,
    };
    cleanup(sandbox_discard) struct sandbox *remote = NULL;
    if (check_count(remotes, tenant, 1, err) < 0 ||
        sandbox_create(remotes->engine, &spec, &remote, err) < 0 ||
        check_count(remotes, tenant, 0, err) < 0 || /* other nodes make them too */
        repository_run(remote, &(struct job){ { "prepare" }, .writes = true }, err) < 0 ||
        db_sync(engine_catalog(remotes->engine), err) < 0)
        return error_code(err);
    *ret = take_ptr(&remote);
    return 1;
}

int remote_ensure(struct remotes *remotes, const char *tenant, const char *name,
                  struct remote_draft *draft, struct sandbox **ret, struct error *err)
{
    if (!sandbox_name_valid(name) || strlen(name) > REMOTE_NAME_MAX ||
        text_ends_with(name, REMOTE_SUFFIX))
        return error_set(err, EINVAL,
                         "a remote's name is 1 to %d letters, digits, '-', '_' and '.', and does "
                         "not end in " REMOTE_SUFFIX,
                         REMOTE_NAME_MAX);
    draft->finds = count_finds(remotes, tenant);
    int r = remote_find(remotes, tenant, name, ret, err);
    if (r == -ENOENT)
        r = make(remotes, tenant, name, ret, err);
    if (r > 0)
        text_copy(draft->id, sizeof(draft->id), sandbox_id(*ret));
    /* The sandbox that it was made for may need its slot. */
    if (r > 0 && sandbox_sleep(*ret, false, err) < 0 && err->code != EBUSY && err->code != EIDRM)
        log_warn("git remote %s: %s", sandbox_id(*ret), err->message);
    return MIN(r, 0);
}

int remote_list(struct remotes *remotes, struct sandbox_selection selection, struct inventory *ret,
                struct error *err)
{
    selection.keeper = KEEPER;
    return inventory_list(remotes->engine, &selection, SANDBOX_ANY, ret, err);
}
