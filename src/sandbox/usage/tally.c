/* Memory is sampled, and joined up by straight lines. Samples are close together just after a wake
 * or a take, when a command is likely to begin, and grow further apart. */
#include "sandbox/usage/tally.h"

#include "sandbox/internal.h"
#include "sandbox/registry_internal.h"

#define GAP_MIN_MS 40
#define GAP_MAX_MS 1000
#define GAP_SHARE 4 /* of the time since that wake or take */
#define FRESH_MS 2  /* a reading this young is not worth another */

struct counter {
    pthread_mutex_t lock;
    struct tally untaken;
    struct jail_gauges last;
    int64_t read_ms; /* 0 while it has no processes */
    int64_t stirred_ms;
};

static pthread_mutex_t alarm_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_rung = PTHREAD_COND_INITIALIZER;
static bool stirred;

static void stir(struct counter *counter)
{
    counter->stirred_ms = clock_ms();
    HOLD(&alarm_lock);
    stirred = true;
    pthread_cond_signal(&alarm_rung);
}

static void await_stir(void)
{
    HOLD(&alarm_lock);
    while (!stirred)
        pthread_cond_wait(&alarm_rung, &alarm_lock);
    stirred = false;
}

/* Needs the counter's lock. A reading that fails is made up for by the next. */
static void count(struct sandbox *sandbox, struct counter *counter)
{
    struct jail_gauges now;
    struct error ignored;
    if (!counter->read_ms || gauges_read(sandbox, &now, &ignored) < 0)
        return;
    int64_t now_ms = clock_ms();
    uint64_t mean_kib = (counter->last.memory_bytes + now.memory_bytes) / 2 / KIB;
    now.cpu_us = MAX(now.cpu_us, counter->last.cpu_us);
    counter->untaken.cpu_us += now.cpu_us - counter->last.cpu_us;
    counter->untaken.memory_kib_ms += mean_kib * (uint64_t)(now_ms - counter->read_ms);
    counter->last = now;
    counter->read_ms = now_ms;
}

void tally_wake(struct sandbox *sandbox)
{
    struct counter *counter = sandbox->counter;
    if (!counter)
        return;
    HOLD(&counter->lock);
    if (!counter->read_ms) /* one that was frozen goes on from where it was */
        counter->read_ms = clock_ms();
    stir(counter);
}

void tally_halt(struct sandbox *sandbox)
{
    struct counter *counter = sandbox->counter;
    if (!counter)
        return;
    HOLD(&counter->lock);
    if (clock_ms() - counter->read_ms > FRESH_MS)
        count(sandbox, counter);
    counter->read_ms = 0;
    counter->last = (struct jail_gauges){ 0 };
}

static void begin(struct sandbox *sandbox)
{
    HOLD(&sandbox->lock);
    struct counter *counter = sandbox->counter ? NULL : calloc(1, sizeof(*counter));
    if (!counter)
        return;
    pthread_mutex_init(&counter->lock, NULL);
    struct error ignored;
    if (sandbox->awake && gauges_read(sandbox, &counter->last, &ignored) == 0)
        counter->read_ms = clock_ms();
    sandbox->counter = counter;
}

struct tally sandbox_take_tally(struct sandbox *sandbox)
{
    if (!sandbox->counter)
        begin(sandbox);
    struct counter *counter = sandbox->counter;
    if (!counter)
        return (struct tally){ 0 };
    HOLD(&counter->lock);
    if (clock_ms() > counter->read_ms)
        count(sandbox, counter);
    if (counter->read_ms)
        stir(counter);
    struct tally taken = counter->untaken;
    counter->untaken = (struct tally){ 0 };
    return taken;
}

static bool is_counted(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->counter && sandbox->awake;
}

static void count_if_due(struct sandbox *sandbox)
{
    struct counter *counter = sandbox->counter;
    HOLD(&counter->lock);
    int64_t now = clock_ms(), gap = MIN((now - counter->stirred_ms) / GAP_SHARE, GAP_MAX_MS);
    if (now - counter->read_ms >= MAX(gap, GAP_MIN_MS / 2))
        count(sandbox, counter);
}

void *tally_loop(void *context)
{
    struct engine *engine = context;
    cleanup(mem_done) struct sandbox **chosen = malloc(ID_LEASED_RANGES * sizeof(struct sandbox *));
    for (size_t awake = 0; chosen && !engine->stopping;) {
        if (awake == 0)
            await_stir();
        sleep_ms(GAP_MIN_MS);
        awake = registry_select(engine, is_counted, chosen, ID_LEASED_RANGES);
        for (size_t i = 0; i < awake; i++) {
            count_if_due(chosen[i]);
            sandbox_leave(&chosen[i]);
        }
    }
    return NULL;
}
