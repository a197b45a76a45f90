/* An agent's sandbox. One of its own has the agent's id in its metadata, so that a namesake is
 * never taken for it, and one that was made just before a crash is found again. */
#include "agent/internal.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/inventory.h"
#include "sandbox/owner.h"
#include "sandbox/rest.h"

#define OWNER_KEY "agent"
#define NAME_CHOICES 2
#define ROOM_WAIT_LEAST_MS 5
#define ROOM_WAIT_MOST_MS 250
#define REST_TRIES 6

static struct engine *engine_of(const struct agent *agent)
{
    return agent_config(agent)->kit.engine;
}

static void choose_name(const struct agent *agent, int choice, char ret[static SANDBOX_NAME_SIZE])
{
    if (choice == 0 && *agent->name)
        text_copy(ret, SANDBOX_NAME_SIZE, agent->name);
    else
        text_format(ret, SANDBOX_NAME_SIZE, "%.*s-%s", SANDBOX_NAME_MAX - ID_SIZE,
                    *agent->name ? agent->name : agent->kind->name, agent->id);
}

/* Returns 1 or 0. */
static int is_own(const struct agent *agent, struct sandbox *sandbox, struct error *err)
{
    cleanup(inventory_done) struct inventory inventory = { 0 };
    if (inventory_of(sandbox, &inventory, err) < 0)
        return error_code(err);
    return streq(json_text(inventory.items->metadata, OWNER_KEY), agent->id);
}

static int adopt(struct agent *agent, const struct sandbox *sandbox, struct error *err)
{
    HOLD(&agent->lock);
    struct agent_row row = agent->row;
    text_copy(row.sandbox, sizeof(row.sandbox), sandbox_id(sandbox));
    return agent_save(agent, &row, err);
}

int agent_sandbox(struct agent *agent, struct sandbox **ret, struct error *err)
{
    struct agent_row row = agent_snapshot(agent);
    if (!*row.sandbox)
        return error_set(err, ENOENT, "the agent has no sandbox yet");
    int r = sandbox_find(engine_of(agent), agent->tenant, row.sandbox, ret, err);
    return r == -ENOENT ? error_set(err, EIDRM, "the agent's sandbox has been deleted") : r;
}

int home_find_tie(struct engine *engine, const char *tenant, const json_t *spec,
                  char ret[static TIE_SIZE], struct error *err)
{
    const char *borrowed = json_string_value(json_object_get(spec, "sandbox"));
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (!borrowed)
        return 0;
    return sandbox_find(engine, tenant, borrowed, &sandbox, err) ?: sandbox_tie(sandbox, ret, err);
}

/* It goes with a tie of its own, and joins the sandbox's there. Having no sandbox and no turn, it
 * has no children either. */
int home_follow(struct agent *agent, struct error *err)
{
    const struct agent_row row = agent_snapshot(agent);
    cleanup(json_done) json_t *spec = NULL;
    char tie[TIE_SIZE], node[ID_SIZE];
    if (!cluster_is_shared() || *row.sandbox || row.sent > row.ended)
        return 0;
    int r = agent_spec(agent, &spec, err)
                ?: home_find_tie(engine_of(agent), row.tenant, spec, tie, err);
    if (r != -EREMOTE)
        return r == -ECOMM ? r : 0; /* the turn tells of any other failure */
    text_copy(node, sizeof(node), cluster_referral());
    random_id(tie);
    HOLD(&agent->lock);
    return agent_retie(agent, tie, node, err) ?: cluster_refer(node, err);
}

static int join(struct agent *agent, struct sandbox *sandbox, struct error *err)
{
    char tie[TIE_SIZE];
    if (sandbox_tie(sandbox, tie, err) < 0)
        return error_code(err);
    HOLD(&agent->lock);
    return streq(tie, agent->row.tie) ? 0 : agent_retie(agent, tie, cluster_node(), err);
}

static int borrow(struct agent *agent, const char *name, struct sandbox **ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    int r = sandbox_find(engine_of(agent), agent->tenant, name, &sandbox, err);
    if (r == -EREMOTE)
        return error_set(err, EIDRM,
                         "the sandbox %s has just been replaced: send the message again", name);
    if (r < 0 || (cluster_is_shared() && join(agent, sandbox, err) < 0) ||
        adopt(agent, sandbox, err) < 0)
        return error_code(err);
    *ret = take_ptr(&sandbox);
    return 0;
}

int home_make(struct agent *agent, struct sandbox_spec spec, struct sandbox **ret,
              struct error *err)
{
    char name[SANDBOX_NAME_SIZE], tie[TIE_SIZE];
    cleanup(json_done) json_t *metadata = json_deep_copy(spec.metadata) ?: json_object();
    if (json_object_set_new(metadata, OWNER_KEY, json_string(agent->id)) < 0)
        return error_memory(err);
    spec.tenant = agent->tenant;
    spec.keeper = NULL;
    agent_tie(agent, tie);
    spec.tie = tie;
    spec.name = name;
    spec.metadata = metadata;
    for (int choice = 0; choice < NAME_CHOICES; choice++) {
        cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
        choose_name(agent, choice, name);
        int own = sandbox_create(engine_of(agent), &spec, &sandbox, err);
        if (own == -EREMOTE) /* a stranger of that name, since its own is wherever it is */
            continue;
        if (own >= 0)
            own = is_own(agent, sandbox, err);
        if (own < 0 || (own && adopt(agent, sandbox, err) < 0))
            return error_code(err);
        if (own) {
            *ret = take_ptr(&sandbox);
            return 0;
        }
    }
    return error_set(err, EEXIST, "there is a sandbox named %s already", name);
}

static int delete_unless_gone(struct agent *agent, const char *id_or_name, bool if_marked,
                              struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    int r = sandbox_find(engine_of(agent), agent->tenant, id_or_name, &sandbox, err);
    if (r == 0)
        r = if_marked ? is_own(agent, sandbox, err) : 1;
    if (r > 0)
        r = sandbox_delete(sandbox, err);
    return r == -ENOENT || r == -EIDRM || (r == -EREMOTE && if_marked) ? 0 : r;
}

int home_give_up(struct agent *agent, struct error *err)
{
    struct agent_row row = agent->row;
    cleanup(json_done) json_t *spec = NULL;
    if (agent_spec(agent, &spec, err) < 0)
        return error_code(err);
    bool borrowed = json_is_string(json_object_get(spec, "sandbox"));
    if (*row.sandbox && !borrowed && delete_unless_gone(agent, row.sandbox, false, err) < 0)
        return error_code(err);
    for (int choice = 0; !*row.sandbox && choice < NAME_CHOICES; choice++) {
        char name[SANDBOX_NAME_SIZE];
        choose_name(agent, choice, name);
        if (delete_unless_gone(agent, name, true, err) < 0)
            return error_code(err);
    }
    *row.sandbox = '\0';
    return agent_save(agent, &row, err);
}

void home_rest(struct agent *agent)
{
    struct error err;
    for (int tries = 0; tries < REST_TRIES && !agent->agents->suspended; sleep_ms(1 << tries++)) {
        cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
        struct agent_row row = agent_snapshot(agent);
        if (row.sent > row.ended || agent_sandbox(agent, &sandbox, &err) < 0 ||
            sandbox_nap(sandbox, &err) != -EBUSY)
            return;
    }
}

static int open_home(struct turn *turn, const struct sandbox_spec *given, struct error *err)
{
    struct agent *agent = turn->agent;
    int r = agent_sandbox(agent, &turn->sandbox, err);
    if (r != -ENOENT)
        return r;
    const char *borrowed = json_string_value(json_object_get(turn->spec, "sandbox"));
    if (borrowed)
        return borrow(agent, borrowed, &turn->sandbox, err);
    if (given)
        return home_make(agent, *given, &turn->sandbox, err);
    struct sandbox_spec spec;
    if (spec_sandbox(turn_config(turn), agent->tenant, turn->spec, &spec, err) < 0)
        return error_code(err);
    cleanup(json_done) maybe_unused json_t *access = spec.access;
    return home_make(agent, spec, &turn->sandbox, err);
}

/* It is woken here, where a want of room can be waited out, rather than by whatever comes next. */
static int wake_home(struct turn *turn, void *given, struct error *err)
{
    if (!turn->sandbox) {
        if (open_home(turn, given, err) < 0)
            return error_code(err);
        meter_read(&(struct agent_meter){ 0 }, turn->sandbox); /* what went before is not its */
    }
    return sandbox_ping(turn->sandbox, err);
}

int turn_await_room(struct turn *turn, room_taker *take, void *context, struct error *err)
{
    uint32_t patience_s = turn_config(turn)->settings->capacity_wait_s;
    int64_t deadline = clock_ms() + patience_s * INT64_C(1000);
    for (int64_t wait_ms = ROOM_WAIT_LEAST_MS;; wait_ms = MIN(2 * wait_ms, ROOM_WAIT_MOST_MS)) {
        int r = take(turn, context, err);
        if (r < 0 && turn_excuses(turn, err))
            return turn_check(turn, err);
        if (r != -EAGAIN)
            return r;
        if (clock_ms() >= deadline)
            return error_wrap(err, "no capacity within %u s", patience_s);
        if (turn_check(turn, err) < 0 ||
            (wait_ms == ROOM_WAIT_LEAST_MS &&
             turn_report(
                 turn, "retrying", "none",
                 json_pack("{so sI}", "why", error_show(err), "wait_ms", (json_int_t)wait_ms),
                 err) < 0) ||
            turn_wait(turn, -1, clock_ms() + wait_ms, err) != -ETIMEDOUT)
            return error_code(err);
    }
}

int turn_sandbox(struct turn *turn, const struct sandbox_spec *spec, struct sandbox **ret,
                 struct error *err)
{
    rest_end(turn);
    if (turn_await_room(turn, wake_home, (void *)spec, err) < 0)
        return error_code(err);
    *ret = turn->sandbox;
    return 0;
}
