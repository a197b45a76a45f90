/* The row says "frozen" from before a freeze until after the thaw, and a server that starts freezes
 * what its rows say. So no crash leaves a sandbox frozen and not known to be. */
#include "sandbox/rest.h"

#include "base/log.h"
#include "catalog/audit.h"
#include "cluster/cluster.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/owner.h"
#include "sandbox/tenant_internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

#define BRIEF_ANSWER_MS 2000
#define LINGER_MS 250 /* for the remains of a call that has just been answered */
#define LINGER_STEP_MS 2

/* Frozen sandboxes keep memory and a range of ids. */
#define FROZEN_PER_SLOT 4
#define FROZEN_MAX (ID_LEASED_RANGES / 3)

/* Wakes nothing, and does not wait long. */
static int ask_briefly(struct guest_call *call, uint32_t type, struct frame *ret, struct error *err)
{
    if (guest_dial(call->sandbox->row.id, &call->channel, err) < 0 ||
        guest_send(call, type, NULL, 0, err) < 0)
        return error_code(err);
    return guest_receive(call, clock_ms() + BRIEF_ANSWER_MS, ret, err);
}

/* A guest too busy to answer still gets it, in order. */
static void tell(struct sandbox *sandbox, uint32_t type)
{
    cleanup(guest_call_done) struct guest_call call = { sandbox, .channel.fd = -1 };
    struct frame reply;
    struct error err;
    int r = ask_briefly(&call, type, &reply, &err);
    if (r < 0 && r != -ETIMEDOUT && r != -ECONNREFUSED)
        log_warn("sandbox %s: its timeouts: %s", sandbox->row.id, err.message);
}

static int check_idle(struct sandbox *sandbox, enum rest why, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = { sandbox, .channel.fd = -1 };
    struct frame reply;
    int r = ask_briefly(&call, GUEST_CENSUS, &reply, err);
    if (r == -ECONNREFUSED) /* it has died */
        return 0;
    if (r == -EMFILE || r == -ENFILE) /* it was not asked, so force is no answer */
        return r;
    if (r < 0) /* it may be busy indeed, unless it is frozen for want of a lease */
        return cluster_check(err) ?: error_set(err, EBUSY, "the sandbox does not answer");
    const char *names = field_get_text(&reply, FIELD_LABEL);
    /* The next server should find them running. */
    bool dispensable = field_get_number(&reply, FIELD_DISPENSABLE) && !sandbox->engine->stopping;
    if ((dispensable && why != REST_NAP) || !field_get_number(&reply, FIELD_BUSY))
        return 0;
    return error_set(err, EBUSY, "the sandbox is running %.512s", names ? names : "something");
}

bool sandbox_is_shared(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    return sandbox->handles > 1U + sandbox->disk.watched + sandbox->chores;
}

static bool is_awake_and_alone(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    return sandbox->awake && sandbox->handles == 1U + sandbox->disk.watched;
}

bool sandbox_is_idle(struct sandbox *sandbox)
{
    struct error ignored;
    return is_awake_and_alone(sandbox) && check_idle(sandbox, REST_NAP, &ignored) == 0;
}

bool sandbox_is_paused(const struct sandbox *sandbox)
{
    return sandbox->pause != PAUSE_NONE;
}

static int set_pause(struct sandbox *sandbox, enum pause pause, bool lost, struct error *err)
{
    if (sandboxes_set_pause(sandbox->engine->db, sandbox->row.id, pause, lost, err) < 0)
        return error_code(err);
    sandbox->pause = pause;
    sandbox->row.processes_lost = lost;
    if (pause)
        NOTIFY(sandbox->engine, withdrawn, sandbox->row.id);
    return 0;
}

static int call_jail(struct sandbox *sandbox, enum jail_op op, struct error *err)
{
    return jail_ask(sandbox->engine, op, sandbox->row.id, err);
}

int pause_end(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->pause != PAUSE_FROZEN)
        return sandbox->pause ? set_pause(sandbox, PAUSE_NONE, sandbox->row.processes_lost, err)
                              : 0;
    int r = call_jail(sandbox, JAIL_RESUME, err);
    if (r < 0)
        return r == -ESRCH ? set_pause(sandbox, PAUSE_NONE, true, err) : r;
    tell(sandbox, GUEST_START_CLOCK);
    wires_recover(sandbox);
    disk_doubt(sandbox);
    if (set_pause(sandbox, PAUSE_NONE, false, err) == 0)
        return 1;
    struct error second;
    if (call_jail(sandbox, JAIL_PAUSE, &second) < 0)
        log_warn("sandbox %s: %s", sandbox->row.id, second.message);
    return error_code(err);
}

int pause_break(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->pause != PAUSE_FROZEN)
        return MIN(pause_end(sandbox, err), 0);
    int thawed = slot_force(sandbox, err) ?: pause_end(sandbox, err);
    if (thawed <= 0)
        slot_return(sandbox);
    return MIN(thawed, 0);
}

int pause_recover(struct sandbox *sandbox, struct error *err)
{
    int r = call_jail(sandbox, JAIL_PAUSE, err);
    if (r == -ESRCH)
        return set_pause(sandbox, PAUSE_ASLEEP, true, err);
    if (r < 0) /* no reason not to start */
        log_warn("sandbox %s: %s", sandbox->row.id, err->message);
    return 0;
}

static int check_lasting(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->deleted)
        return error_set(err, EIDRM, "the sandbox was deleted");
    if (sandbox->row.ephemeral)
        return error_set(err, EINVAL, "an ephemeral sandbox cannot sleep or be paused");
    return 0;
}

/* A caller who comes after the checks waits for the lock, and then wakes the sandbox again. */
int rest_sleep(struct sandbox *sandbox, enum rest why, struct error *err)
{
    HOLD(&sandbox->lock);
    bool force = why == REST_FORCED;
    if ((why == REST_IDLE || why == REST_NAP) && !sandbox->awake)
        return 0;
    if (check_lasting(sandbox, err) < 0)
        return error_code(err);
    if (sandbox->pause == PAUSE_FROZEN && !force)
        return error_set(err, EBUSY, "the sandbox is paused, with its processes");
    if (pause_break(sandbox, err) < 0) /* for its sessions */
        return error_code(err);
    if (!sandbox->awake)
        return 0;
    /* A stopping server owes nothing to a call that has no process yet, or none any more. */
    bool shared = !sandbox->engine->stopping && sandbox_is_shared(sandbox);
    if (!force && check_idle(sandbox, why, err) < 0)
        return error_code(err);
    if (!force && shared)
        return error_set(err, EBUSY, "another call on the sandbox is under way");
    memento_save(sandbox);
    return sandbox_halt(sandbox, err);
}

int sandbox_sleep(struct sandbox *sandbox, bool force, struct error *err)
{
    int64_t deadline = clock_ms() + LINGER_MS;
    int r;
    for (int step = LINGER_STEP_MS;
         (r = rest_sleep(sandbox, force ? REST_FORCED : REST_ASKED, err)) == -EBUSY &&
         clock_ms() < deadline;
         step *= 2)
        sleep_ms(step);
    if (r == -EBUSY)
        return error_set(err, EBUSY, "%s; force ends that", err->message);
    return r < 0 ? r : sandbox_save(sandbox, err);
}

int sandbox_nap(struct sandbox *sandbox, struct error *err)
{
    return rest_sleep(sandbox, REST_NAP, err);
}

static int check_room(const struct sandbox *sandbox, struct error *err)
{
    const struct engine *engine = sandbox->engine;
    const struct {
        const char *tenant, *who;
        uint32_t slots;
    } limits[] = {
        { sandbox->row.tenant, "the tenant", sandbox->tenant->config.max_instances },
        { NULL, "the server", engine->config.max_instances },
    };
    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        int max = (int)MIN(limits[i].slots * FROZEN_PER_SLOT, FROZEN_MAX);
        int count = max ? sandboxes_count_frozen(engine->db, limits[i].tenant, err) : 0;
        if (count < 0)
            return count;
        if (max && count >= max)
            return error_set(err, EAGAIN, "%s has its limit of %d paused sandboxes", limits[i].who,
                             max);
    }
    return 0;
}

static int freeze(struct sandbox *sandbox, struct error *err)
{
    if (check_room(sandbox, err) < 0 || set_pause(sandbox, PAUSE_FROZEN, false, err) < 0)
        return error_code(err);
    census_rest(sandbox);
    tell(sandbox, GUEST_STOP_CLOCK);
    int r = call_jail(sandbox, JAIL_PAUSE, err);
    if (r == -ESRCH) /* it had died */
        return sandbox_halt(sandbox, err) < 0 ? error_code(err)
                                              : set_pause(sandbox, PAUSE_ASLEEP, true, err);
    struct error second;
    if (r < 0 && pause_end(sandbox, &second) < 0)
        log_warn("sandbox %s: %s", sandbox->row.id, second.message);
    if (sandbox->pause)
        slot_return(sandbox);
    return r;
}

/* Needs the sandbox's lock, as do the next three. */
static int pause_whole(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->pause)
        return 0;
    return sandbox->awake ? freeze(sandbox, err) : set_pause(sandbox, PAUSE_ASLEEP, false, err);
}

/* The row comes last: one that says "asleep" must not have processes, even after a crash. */
static int pause_files(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->pause == PAUSE_FROZEN && pause_break(sandbox, err) < 0)
        return error_code(err);
    if (!sandbox->awake)
        return pause_whole(sandbox, err);
    memento_save(sandbox);
    sandbox->pause = PAUSE_ASLEEP;
    NOTIFY(sandbox->engine, withdrawn, sandbox->row.id);
    if (sandbox_halt(sandbox, err) == 0 && set_pause(sandbox, PAUSE_ASLEEP, true, err) == 0)
        return 0;
    sandbox->pause = PAUSE_NONE;
    return error_code(err);
}

static int read_row(struct sandbox *sandbox, struct sandbox_row *ret, struct error *err)
{
    return sandboxes_get(sandbox->engine->db, NULL, NULL, sandbox->row.id, ret, err);
}

static int pause_if_due(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_row row;
    if (read_row(sandbox, &row, err) < 0)
        return error_code(err);
    if (row.expires_ms == 0 || row.expires_ms > clock_wall_ms())
        return 0;
    if (row.pause || row.lifetime.on_timeout == ON_TIMEOUT_DELETE)
        return 1;
    if (audit_add_own(sandbox->engine->db, "sandbox.auto_pause", &row, err) < 0)
        log_warn("sandbox %s: %s", row.id, err->message);
    /* One that cannot be frozen must still stop, and keeps its files. */
    if (row.lifetime.on_timeout == ON_TIMEOUT_PAUSE && pause_whole(sandbox, err) == 0)
        return 0;
    return pause_files(sandbox, err);
}

typedef int pauser(struct sandbox *sandbox, struct error *err);

static int pause_booted(struct sandbox *sandbox, pauser *how, struct error *err)
{
    HOLD(&sandbox->lock);
    return check_lasting(sandbox, err) < 0 ? error_code(err) : how(sandbox, err);
}

static int pause_durably(struct sandbox *sandbox, pauser *how, struct error *err)
{
    HOLD(&sandbox->boot_lock);
    return pause_booted(sandbox, how, err) < 0 ? error_code(err)
                                               : db_sync(sandbox->engine->db, err);
}

int sandbox_pause(struct sandbox *sandbox, struct error *err)
{
    return pause_durably(sandbox, pause_whole, err) ?: sandbox_save(sandbox, err);
}

int sandbox_pause_files(struct sandbox *sandbox, struct error *err)
{
    return pause_durably(sandbox, pause_files, err) ?: sandbox_save(sandbox, err);
}

int pause_at_timeout(struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->row.lifetime.renews)
        return 1;
    /* A boot can take minutes, and other sandboxes' time is up too. The next turn comes back. */
    if (pthread_mutex_trylock(&sandbox->boot_lock) != 0)
        return 0;
    int r = pause_booted(sandbox, pause_if_due, err);
    pthread_mutex_unlock(&sandbox->boot_lock);
    return r;
}

static int resume(struct sandbox *sandbox, struct resumption how, struct error *err)
{
    HOLD(&sandbox->lock);
    struct sandbox_row row;
    if (read_row(sandbox, &row, err) < 0)
        return error_code(err);
    if (row.pause &&
        ((how.afresh && pause_files(sandbox, err) < 0) || sandbox_rouse(sandbox, err) < 0))
        return error_code(err);
    int64_t wanted_ms = clock_wall_ms() + how.timeout_s * INT64_C(1000);
    bool is_short =
        (row.pause && row.lifetime.renews) || (row.expires_ms && row.expires_ms < wanted_ms);
    if (how.timeout_s && is_short && sandbox_extend(sandbox, how.timeout_s, err) < 0)
        return error_code(err);
    return row.pause != PAUSE_NONE;
}

int sandbox_resume(struct sandbox *sandbox, struct resumption how, struct error *err)
{
    int resumed = resume(sandbox, how, err);
    return resumed > 0 && sandbox_ping(sandbox, err) < 0 ? error_code(err) : resumed;
}

int sandbox_retain(struct sandbox *sandbox, uint32_t retention_s, struct error *err)
{
    if (!sandbox->row.lifetime.renews)
        return error_set(err, EINVAL, "this sandbox's own timeout runs on while it is paused");
    return sandboxes_set_retention(sandbox->engine->db, sandbox->row.id, retention_s, err);
}
