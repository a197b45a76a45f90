#include "gateway/budget.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/counters.h"
#include "cluster/cluster.h"
#include "sandbox/access.h"

#define PERIOD_NAME_SIZE 16
#define CANCEL_CHECK_MS 250
#define SWEEP_EVERY_MS (INT64_C(60) * 60 * 1000)
#define UPKEEP_MS 1000
#define OUTAGE_PAUSE_MS 250 /* in which those who queued for the lock are refused without a try */
#define OWED_MAX 100000 /* settlements; no call can begin in an outage, so there are far fewer */

struct settlement {
    char call[ID_SIZE];
    struct token_use use;
};

struct budgets {
    struct engine *engine;
    struct db *db;
    const struct budget_settings *settings;
    pthread_mutex_t lock;   /* over every change to an account; taken before the catalog's */
    pthread_cond_t changed; /* there may be more room */
    int64_t sweep_due;
    struct buf owed; /* each struct settlement that an outage has held up */
    int64_t next_try;
};

static const char *const kind_names[] = {
    [ACCOUNT_SANDBOX] = "sandbox",
    [ACCOUNT_RUN] = "run",
    [ACCOUNT_TENANT] = "tenant",
};

/* ---- What outages and crashes leave. */

static int settle(struct db *db, void *context, struct error *err)
{
    const struct settlement *s = context;
    return holds_settle(db, s->call, &s->use, err);
}

/* This and the next need the lock. With no room to note it, the tokens stay held. */
static int owe(struct budgets *budgets, const struct settlement *settlement, struct error *err)
{
    buf_add(&budgets->owed, settlement, sizeof(*settlement));
    budgets->next_try = clock_ms() + OUTAGE_PAUSE_MS;
    return buf_check(&budgets->owed, err);
}

static int pay_what_is_owed(struct budgets *budgets, struct error *err)
{
    struct buf *owed = &budgets->owed;
    if (owed->len > 0 && clock_ms() < budgets->next_try)
        return error_set(err, ECOMM, "the database is out of reach");
    while (owed->len > 0) {
        size_t last = owed->len - sizeof(struct settlement);
        if (db_transact(budgets->db, settle, owed->data + last, err) < 0) {
            budgets->next_try = clock_ms() + OUTAGE_PAUSE_MS;
            return error_code(err);
        }
        buf_truncate(owed, last);
        pthread_cond_broadcast(&budgets->changed);
    }
    buf_clear(owed);
    return 0;
}

static int sweep_if_due(struct budgets *budgets, struct error *err)
{
    if (clock_ms() < budgets->sweep_due)
        return 0;
    budgets->sweep_due = clock_ms() + SWEEP_EVERY_MS;
    return chore_is_ours("accounts", SWEEP_EVERY_MS) ? accounts_sweep(budgets->db, err) : 0;
}

static bool is_on_postgres(void)
{
    return *cluster_node();
}

static void *keep_up(void *context)
{
    struct budgets *budgets = context;
    for (struct error err;; sleep_ms(UPKEEP_MS)) {
        pthread_mutex_lock(&budgets->lock);
        int r = pay_what_is_owed(budgets, &err);
        pthread_mutex_unlock(&budgets->lock);
        if (r == 0 && cluster_is_shared())
            r = holds_forfeit(budgets->db, HOLDS_OF_LOST_NODES, &err);
        if (r == 0)
            r = sweep_if_due(budgets, &err);
        if (r < 0 && r != -ECOMM)
            log_warn("keep the budgets: %s", err.message);
    }
    return NULL;
}

int budgets_start(struct engine *engine, const struct budget_settings *settings,
                  struct budgets **ret, struct error *err)
{
    cleanup(mem_done) struct budgets *budgets = malloc(sizeof(*budgets));
    if (!budgets)
        return error_memory(err);
    *budgets = (struct budgets){ engine,
                                 engine_catalog(engine),
                                 settings,
                                 PTHREAD_MUTEX_INITIALIZER,
                                 PTHREAD_COND_INITIALIZER,
                                 .owed.limit = OWED_MAX * sizeof(struct settlement) };
    if (holds_forfeit(budgets->db, HOLDS_OURS_TOO, err) < 0)
        return error_wrap(err, "charge the model calls that were cut short");
    if (is_on_postgres() && thread_start_detached(keep_up, budgets, err) < 0)
        return error_code(err);
    *ret = take_ptr(&budgets);
    return 0;
}

/* ---- Scopes. */

struct budget_scope budget_scope_of(const struct budgets *budgets, struct sandbox *sandbox)
{
    cleanup(json_done) json_t *own = sandbox_access(sandbox, ACCESS_BUDGET);
    cleanup(json_done) json_t *run = sandbox_access(sandbox, ACCESS_RUN);
    cleanup(json_done) json_t *origin = sandbox_access(sandbox, ACCESS_ORIGIN);
    struct budget_scope scope = {
        .tenant = sandbox_tenant(sandbox),
        .sandbox_tokens = own ? json_int(own, "tokens") : budgets->settings->sandbox_tokens,
    };
    const char *family = json_is_string(origin) ? json_string_value(origin) : sandbox_id(sandbox);
    text_copy(scope.sandbox, sizeof(scope.sandbox), own ? json_text(own, "id") : family);
    if (json_is_string(run))
        text_copy(scope.run, sizeof(scope.run), json_string_value(run));
    return scope;
}

json_t *budget_for_access(int64_t tokens)
{
    char id[ID_SIZE];
    random_id(id);
    return json_pack("{s:s, s:I}", "id", id, "tokens", (json_int_t)tokens);
}

int budget_name_run(struct budget_scope *scope, const char *name, struct error *err)
{
    if (!sandbox_name_valid(name))
        return error_set(err, EINVAL, "a run's name is 1 to %d letters, digits, '-', '_' or '.'",
                         SANDBOX_NAME_MAX);
    text_copy(scope->run, sizeof(scope->run), name);
    return 0;
}

/* ---- Accounts. */

/* A scope at one moment, so that all of an operation falls in one period. */
struct payers {
    const struct budget_scope *scope;
    char period[PERIOD_NAME_SIZE];
    int64_t period_ends_ms, tenant_tokens;
};

static struct payers payers_now(const struct budgets *budgets, const struct budget_scope *scope)
{
    const struct tenant_config *tenant = engine_tenant(budgets->engine, scope->tenant);
    struct payers payers = { scope, "forever", 0, tenant->model_tokens };
    if (budgets->settings->period == PERIOD_FOREVER)
        return payers;
    bool daily = budgets->settings->period == PERIOD_DAY;
    struct tm now;
    gmtime_r(&(time_t){ clock_wall_ms() / 1000 }, &now);
    strftime(payers.period, sizeof(payers.period), daily ? "%Y-%m-%d" : "%Y-%m", &now);
    struct tm next = { .tm_year = now.tm_year,
                       .tm_mon = daily ? now.tm_mon : now.tm_mon + 1,
                       .tm_mday = daily ? now.tm_mday + 1 : 1 };
    payers.period_ends_ms = (int64_t)timegm(&next) * 1000;
    return payers;
}

/* Its name is empty if the scope has none of the kind. */
static struct account account_of(const struct payers *payers, enum account_kind kind)
{
    const char *names[] = {
        [ACCOUNT_SANDBOX] = payers->scope->sandbox,
        [ACCOUNT_RUN] = payers->scope->run,
        [ACCOUNT_TENANT] = payers->period,
    };
    return (struct account){ payers->scope->tenant, kind, names[kind] };
}

static int no_such(struct account account, struct error *err)
{
    return error_set(err, ENOENT, "there is no %s \"%s\"", kind_names[account.kind], account.name);
}

static int read_status(struct db *db, const struct payers *payers, enum account_kind kind,
                       struct budget_status *ret, struct error *err)
{
    struct account account = account_of(payers, kind);
    struct account_row row;
    int found = accounts_get(db, account, &row, err);
    if (found < 0)
        return found;
    if (!*account.name || (kind == ACCOUNT_RUN && !found))
        return no_such(account, err);

    int64_t base = kind == ACCOUNT_SANDBOX  ? payers->scope->sandbox_tokens
                   : kind == ACCOUNT_TENANT ? payers->tenant_tokens
                                            : 0;
    *ret = (struct budget_status){ row, TOKENS_UNLIMITED, TOKENS_UNLIMITED,
                                   kind == ACCOUNT_TENANT ? payers->period_ends_ms : 0 };
    if (base != TOKENS_UNLIMITED && row.granted != TOKENS_UNLIMITED) {
        ret->limit = base + row.granted;
        ret->left = MAX(0, ret->limit - token_use_total(&row.use));
    }
    return 0;
}

int budget_status(struct budgets *budgets, const struct budget_scope *scope, enum account_kind kind,
                  struct budget_status *ret, struct error *err)
{
    struct payers payers = payers_now(budgets, scope);
    return read_status(budgets->db, &payers, kind, ret, err);
}

struct grant_of_tokens {
    struct payers payers;
    enum account_kind kind;
    int64_t tokens;
};

static int raise_limit(struct db *db, void *context, struct error *err)
{
    const struct grant_of_tokens *g = context;
    struct budget_status status;
    if (read_status(db, &g->payers, g->kind, &status, err) < 0)
        return error_code(err);
    if (status.limit == TOKENS_UNLIMITED)
        return error_set(err, EINVAL, "this %s has no limit to raise", kind_names[g->kind]);
    if (g->tokens > TOKENS_MAX - status.limit)
        return error_set(err, EINVAL, "a limit is at most %lld tokens", (long long)TOKENS_MAX);
    return accounts_set_granted(db, account_of(&g->payers, g->kind), status.row.granted + g->tokens,
                                err);
}

static int put_run(struct db *db, void *context, struct error *err)
{
    const struct grant_of_tokens *g = context;
    struct account run = account_of(&g->payers, ACCOUNT_RUN);
    struct account_row row;
    int found = accounts_get(db, run, &row, err);
    int others = found == 0 ? accounts_count_runs(db, run.tenant, err) : MIN(found, 0);
    if (others < 0)
        return others;
    if (others >= RUNS_MAX)
        return error_set(err, EMLINK, "a tenant may have %d runs: delete some", RUNS_MAX);
    return accounts_set_granted(db, run, g->tokens, err);
}

static int grant_tokens(struct budgets *budgets, db_work *work, struct grant_of_tokens grant,
                        struct error *err)
{
    pthread_mutex_lock(&budgets->lock);
    int r = db_transact(budgets->db, work, &grant, err);
    pthread_cond_broadcast(&budgets->changed);
    pthread_mutex_unlock(&budgets->lock);
    return r < 0 ? r : db_sync(budgets->db, err);
}

int budget_top_up(struct budgets *budgets, const struct budget_scope *scope, enum account_kind kind,
                  int64_t tokens, struct error *err)
{
    struct grant_of_tokens grant = { payers_now(budgets, scope), kind, tokens };
    return grant_tokens(budgets, raise_limit, grant, err);
}

int budget_set_run(struct budgets *budgets, const struct budget_scope *scope, int64_t tokens,
                   struct error *err)
{
    struct grant_of_tokens grant = { { scope }, ACCOUNT_RUN, tokens };
    return grant_tokens(budgets, put_run, grant, err);
}

int budget_remove_run(struct budgets *budgets, const struct budget_scope *scope, struct error *err)
{
    struct account run = { scope->tenant, ACCOUNT_RUN, scope->run };
    pthread_mutex_lock(&budgets->lock);
    int removed = accounts_remove(budgets->db, run, err);
    pthread_mutex_unlock(&budgets->lock);
    if (removed <= 0)
        return removed < 0 ? removed : no_such(run, err);
    return db_sync(budgets->db, err);
}

/* ---- Calls. */

struct reservation {
    struct payers payers;
    const struct budget_ask *ask;
    bool patient; /* rather wait than have others' holds lower the cap */
    struct budget_hold hold;
    int64_t margin;
};

/* The largest cap that `room` tokens pay for; negative if they do not cover the input. */
static int64_t cap_within(const struct budget_ask *ask, int64_t room)
{
    return room < ask->input ? -1 : MIN(ask->cap, (room - ask->input) / ask->answers);
}

static int find_cap(struct db *db, struct reservation *r, struct error *err)
{
    const struct budget_ask *ask = r->ask;
    int64_t alone = ask->cap, room = INT64_MAX;
    for (enum account_kind kind = 0; kind < ACCOUNT_KINDS; kind++) {
        struct budget_status status;
        if (!*account_of(&r->payers, kind).name)
            continue;
        if (read_status(db, &r->payers, kind, &status, err) < 0)
            return err->code == ENOENT ? error_set(err, EDQUOT, "the run has been deleted")
                                       : error_code(err);
        if (status.limit == TOKENS_UNLIMITED)
            continue;
        alone = MIN(alone, cap_within(ask, status.left));
        room = MIN(room, status.left - status.row.held);
        if (alone < ask->least_cap)
            return error_set(err, EDQUOT, "the %s has %lld tokens left, and the call needs %lld",
                             kind_names[kind], (long long)status.left,
                             (long long)(ask->input + ask->answers * ask->least_cap));
    }
    int64_t now = cap_within(ask, room);
    if (now < (r->patient ? alone : ask->least_cap))
        return error_set(err, EAGAIN, "other calls have reserved what is left of the budget");
    r->hold.cap = now;
    r->hold.tokens = ask->input + ask->answers * now;
    r->margin = room == INT64_MAX ? 0 : MIN(ask->margin, room - r->hold.tokens);
    return 0;
}

static int reserve(struct db *db, void *context, struct error *err)
{
    struct reservation *r = context;
    if (find_cap(db, r, err) < 0)
        return error_code(err);
    for (enum account_kind kind = 0; kind < ACCOUNT_KINDS; kind++) {
        struct account account = account_of(&r->payers, kind);
        if (*account.name &&
            holds_add(db, r->hold.id, account, r->hold.tokens + r->margin, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int reserve_in_turn(struct budgets *budgets, const struct budget_scope *scope,
                           struct reservation *r, struct error *err)
{
    HOLD(&budgets->lock);
    if (!is_on_postgres() && sweep_if_due(budgets, err) < 0)
        return error_code(err);
    for (int64_t deadline = clock_ms() + budgets->settings->wait_ms;;) {
        r->payers = payers_now(budgets, scope);
        r->patient = clock_ms() < deadline;
        /* What is owed may be more than was held. */
        if (cluster_check(err) < 0 || pay_what_is_owed(budgets, err) < 0)
            return error_code(err);
        int result = db_transact(budgets->db, reserve, r, err);
        if (result == -ECOMM) { /* it may have been committed all the same */
            struct settlement nothing = { 0 };
            memcpy(nothing.call, r->hold.id, ID_SIZE);
            return owe(budgets, &nothing, err) ?: result;
        }
        if (result != -EAGAIN || !r->patient)
            return result;
        struct timespec until = deadline_timespec(MIN(deadline, clock_ms() + CANCEL_CHECK_MS));
        pthread_cond_clockwait(&budgets->changed, &budgets->lock, CLOCK_MONOTONIC, &until);
        if (r->ask->cancelled && r->ask->cancelled(r->ask->context))
            return error_set(err, ECANCELED, "the call was given up");
    }
}

int budget_reserve(struct budgets *budgets, const struct budget_scope *scope,
                   const struct budget_ask *ask, struct budget_hold *ret, struct error *err)
{
    struct reservation r = { .ask = ask };
    random_id(r.hold.id);
    if (reserve_in_turn(budgets, scope, &r, err) < 0)
        return error_code(err);
    if (db_sync(budgets->db, err) < 0) {
        struct error second; /* if this fails too, they stay held */
        maybe_unused int undone =
            budget_settle(budgets, &r.hold, &(struct token_use){ 0 }, &second);
        return error_code(err);
    }
    *ret = r.hold;
    return 0;
}

/* Not synced: a power cut that undid this would leave the hold to be charged. */
int budget_settle(struct budgets *budgets, const struct budget_hold *hold,
                  const struct token_use *use, struct error *err)
{
    struct settlement settlement = { .use = *use };
    memcpy(settlement.call, hold->id, ID_SIZE);
    HOLD(&budgets->lock);
    pthread_cond_broadcast(&budgets->changed);
    /* Once one has found an outage, the rest need not each wait to. */
    int r = budgets->owed.len > 0 ? -ECOMM : db_transact(budgets->db, settle, &settlement, err);
    return r == -ECOMM ? owe(budgets, &settlement, err) : r;
}
