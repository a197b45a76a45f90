/* A rate is kept as the time at which its allowance is whole again. Seats are kept as each node's
 * total, which unlike a step up or down can be sent again when nobody knows if it arrived. */
#include "catalog/counters.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define SLOTS 8192 /* in memory: names that hash to one share its allowance */
#define TIDY_MS 1000
#define PRUNE_MS 60000
#define NOW "(extract(epoch FROM now()) * 1000)::bigint"

/* This node's seats of one name. */
struct bench {
    struct bench *next;
    char name[COUNTER_NAME_SIZE];
    unsigned taken;
    bool unsent; /* the catalog may have another figure */
};

static struct db *shared;

static pthread_mutex_t rates_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t seed;
static int64_t whole_at[SLOTS];

static pthread_mutex_t seats_lock = PTHREAD_MUTEX_INITIALIZER;
static struct bench *benches;

/* ---- Rates. */

struct charge {
    const struct rate *rates;
    size_t count;
    int amount; /* 1, or negative to give back */
    bool refused;
};

/* If it is whole no later than this from now, it has one left. */
static int64_t slack_ms(const struct rate *rate)
{
    return (rate->at_once - 1) * rate->each_ms;
}

static int64_t *slot_of(const struct rate *rate)
{
    uint64_t hash = hash_mix(seed, rate->name, strlen(rate->name));
    return &whole_at[(hash ^ hash >> 32) % SLOTS];
}

static void charge_in_memory(struct charge *charge)
{
    HOLD(&rates_lock);
    if (!seed)
        random_bytes(&seed, sizeof(seed));
    const struct rate *end = charge->rates + charge->count;
    int64_t now = clock_ms();
    for (const struct rate *rate = charge->rates; rate < end && charge->amount > 0; rate++)
        charge->refused |= *slot_of(rate) - now > slack_ms(rate);
    for (const struct rate *rate = charge->rates; rate < end && !charge->refused; rate++) {
        int64_t *slot = slot_of(rate);
        *slot = MAX(*slot, now) + charge->amount * rate->each_ms;
    }
}

static int charge_in_catalog(struct db *db, void *context, struct error *err)
{
    struct charge *charge = context;
    const struct rate *end = charge->rates + charge->count;
    int spent = 0;
    for (const struct rate *rate = charge->rates; rate < end && charge->amount > 0 && !spent;
         rate++)
        spent = db_run(db, "SELECT 1 FROM rates WHERE name = $1 AND whole_ms - " NOW " > $2",
                       VALUES(TEXT(rate->name), INT(slack_ms(rate))), err);
    charge->refused = spent;
    for (const struct rate *rate = charge->rates; rate < end && !spent; rate++)
        if (db_run(db,
                   "INSERT INTO rates VALUES ($1, " NOW " + $2) ON CONFLICT (name)"
                   " DO UPDATE SET whole_ms = greatest(rates.whole_ms, " NOW ") + $2",
                   VALUES(TEXT(rate->name), INT(charge->amount * rate->each_ms)), err) < 0)
            return error_code(err);
    return MIN(spent, 0);
}

static int apply(struct charge charge, struct error *err)
{
    if (!shared)
        charge_in_memory(&charge);
    else if (db_transact(shared, charge_in_catalog, &charge, err) < 0)
        return error_code(err);
    return !charge.refused;
}

int rates_take(const struct rate *rates, size_t count, struct error *err)
{
    return apply((struct charge){ rates, count, 1 }, err);
}

void rates_give(const struct rate *rates, size_t count, int amount)
{
    struct error ignored;
    apply((struct charge){ rates, count, -amount }, &ignored);
}

bool chore_is_ours(const char *name, int64_t each_ms)
{
    if (!shared)
        return true;
    struct rate rate = { 1, each_ms };
    struct error ignored; /* the chore would fail too */
    text_format(rate.name, sizeof(rate.name), "chore:%s", name);
    return rates_take(&rate, 1, &ignored) > 0;
}

/* ---- Seats. All that is static here needs their lock. */

static int send_total(struct db *db, const char *name, unsigned taken, struct error *err)
{
    return db_run(db,
                  taken ? "INSERT INTO seats VALUES ($1, this_node(), $2)"
                          " ON CONFLICT (name, node) DO UPDATE SET taken = $2"
                        : "DELETE FROM seats WHERE name = $1 AND node = this_node()",
                  taken ? VALUES(TEXT(name), INT(taken)) : VALUES(TEXT(name)), err);
}

struct request {
    const struct bench *bench;
    unsigned max;
    bool refused;
};

static int ask_for_seat(struct db *db, void *context, struct error *err)
{
    struct request *request = context;
    const struct bench *bench = request->bench;
    int full = db_run(db,
                      "SELECT 1 FROM seats WHERE name = $1 AND node <> this_node()"
                      " AND NOT adrift(node) HAVING sum(taken) >= $2",
                      VALUES(TEXT(bench->name), INT(request->max - bench->taken)), err);
    request->refused = full;
    return MIN(full ? full : send_total(db, bench->name, bench->taken + 1, err), 0);
}

static struct bench *bench_named(const char *name)
{
    struct bench **link = &benches;
    while (*link && !streq((*link)->name, name))
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof(**link))))
        text_copy((*link)->name, sizeof((*link)->name), name);
    return *link;
}

/* If `sending`, first tells the catalog what it has missed. */
static void clear_benches(bool sending)
{
    struct error ignored;
    for (struct bench **link = &benches, *bench; (bench = *link);) {
        if (bench->unsent && sending) {
            sending = send_total(shared, bench->name, bench->taken, &ignored) >= 0;
            bench->unsent = !sending;
        }
        if (bench->taken || bench->unsent) {
            link = &bench->next;
        } else {
            *link = bench->next;
            free(bench);
        }
    }
}

int seat_take(struct seat *seat, unsigned max, struct error *err, const char *name, ...)
{
    char whole_name[COUNTER_NAME_SIZE];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(whole_name, sizeof(whole_name), name, arguments);
    va_end(arguments);

    HOLD(&seats_lock);
    struct bench *bench = bench_named(whole_name);
    if (!bench)
        return error_memory(err);
    struct request request = { bench, max, .refused = bench->taken >= max };
    int r = shared && !request.refused ? db_transact(shared, ask_for_seat, &request, err) : 0;
    if (r < 0 || request.refused) {
        bench->unsent |= r < 0;
        clear_benches(false);
        return MIN(r, 0);
    }
    bench->taken++;
    seat->bench = bench;
    return 1;
}

void seat_leave(struct seat *seat)
{
    struct bench *bench = take_ptr(&seat->bench);
    if (!bench)
        return;
    HOLD(&seats_lock);
    bench->taken--;
    bench->unsent = shared;
    clear_benches(true);
}

/* ---- Upkeep. */

static void prune(void)
{
    struct error err;
    if ((db_run(shared, "DELETE FROM rates WHERE whole_ms < " NOW, NULL, &err) < 0 ||
         db_run(shared, "DELETE FROM seats WHERE adrift(node)", NULL, &err) < 0) &&
        err.code != ECOMM)
        log_warn("prune the counters: %s", err.message);
}

static void *keep_tidy(maybe_unused void *context)
{
    for (unsigned turn = 1;; turn++) {
        sleep_ms(TIDY_MS);
        if (turn % (PRUNE_MS / TIDY_MS) == 0 && chore_is_ours("counters", PRUNE_MS))
            prune();
        HOLD(&seats_lock);
        clear_benches(true);
    }
    return NULL;
}

int counters_share(struct db *db, struct error *err)
{
    if (db_run(db, "DELETE FROM seats WHERE node = this_node()", NULL, err) < 0)
        return error_wrap(err, "give up the last server's seats");
    shared = db;
    return thread_start_detached(keep_tidy, NULL, err);
}

bool counters_are_shared(void)
{
    return shared;
}
