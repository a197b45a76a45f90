#include "api/handlers/agents.h"

#include "agent/turn.h"
#include "api/api.h"
#include "api/fields.h"
#include "api/handlers/agents_trace.h"
#include "api/paging.h"
#include "api/route.h"
#include "base/log.h"
#include "base/text.h"
#include "model/model.h"

#define STOP_WAIT_MS 10000

const struct failure agent_failures[] = {
    { EEXIST, 409, "already_exists" },  { EBUSY, 409, "agent_busy" },
    { EMLINK, 409, "too_many_agents" }, { ECANCELED, 409, "agent_cleared" },
    { ENODATA, 409, "no_diff" },        { EFBIG, 413, "payload_too_large" },
    { 0, 500, "internal_error" },
};

int agents_open(struct call *call, const struct agent_kind *kind, struct agent **ret,
                struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    const char *name = call_param(call, "agent");
    if (agent_find(call->api->agents, call->tenant, name, &agent, err) < 0)
        return error_code(err);
    if (kind && agent_kind(agent) != kind)
        return error_set(err, ENOENT, "the agent %s is of the kind %s, not %s", name,
                         agent_kind(agent)->name, kind->name);
    call_note(call, "%s", agent_id(agent));
    *ret = take_ptr(&agent);
    return 0;
}

/* `more` is optional, and is laid over the description. */
static int respond_agent(struct call *call, struct agent *agent, int status, json_t *more,
                         struct error *err)
{
    cleanup(json_done) json_t *description = NULL;
    if (agent_describe(agent, &description, err) < 0)
        return error_code(err);
    if (more && json_object_update(description, more) < 0)
        return error_memory(err);
    http_respond_json(call->request, status, take_ptr(&description));
    return 0;
}

/* A body with no fields but `known`, which ends in NULL. */
static int read_fields(struct call *call, const char *const *known, json_t **ret, struct error *err)
{
    if (call_read_object(call, ret, err) < 0)
        return error_code(err);
    const char *name;
    const json_t *value;
    json_object_foreach(*ret, name, value) {
        const char *const *each = known;
        while (*each && !streq(*each, name))
            each++;
        if (!*each)
            return error_set(err, EINVAL, "unknown field \"%.64s\"", name);
    }
    return 0;
}

/* ---- Making an agent, and sending it a message. */

enum manner {
    MANNER_LEAVE,
    MANNER_WAIT,
    MANNER_STREAM,
};

/* How the client wants to hear of the turn. The fields that say so are taken out of `body`. */
static int take_manner(const struct call *call, json_t *body, bool waits, enum manner *ret,
                       struct error *err)
{
    bool background = !waits || call_header_has(call, "Prefer", "respond-async");
    if (field_bool(body, "background", &background, err) < 0)
        return error_code(err);
    waits = !background;
    if (field_bool(body, "wait", &waits, err) < 0)
        return error_code(err);
    if (waits && json_flag(body, "background"))
        return error_set(err, EINVAL, "wait and background cannot both be true");
    json_object_del(body, "background");
    json_object_del(body, "wait");
    *ret = call_header_has(call, "Accept", "text/event-stream") ? MANNER_STREAM
           : waits                                              ? MANNER_WAIT
                                                                : MANNER_LEAVE;
    return 0;
}

/* Gives where the turn's events are. */
static int post_message(struct agent *agent, const json_t *message, struct trace_window *ret,
                        struct error *err)
{
    struct trace_extent before;
    if (agents_measure(agent, &before, err) < 0 || agent_send(agent, message, &ret->turn, err) < 0)
        return error_code(err);
    bool is_repeated = ret->turn <= before.turns;
    ret->after = is_repeated ? 0 : before.events;
    return 0;
}

static void introduce(struct call *call, const struct agent *agent)
{
    char location[64];
    text_format(location, sizeof(location), "/v1/agents/%s", agent_id(agent));
    http_add_header(call->request, "Location", location);
    http_add_header(call->request, "Bothy-Agent", agent_id(agent));
    call_note(call, "%s", agent_id(agent));
}

/* Returns whether the agent is new. */
static int begin(struct call *call, const struct agent_request *request, struct agent **ret,
                 struct trace_window *ret_window, struct error *err)
{
    cleanup(json_done) json_t *spec = json_copy(request->body);
    struct agent_order order = { call->tenant,
                                 NULL,
                                 request->kind,
                                 spec,
                                 .sandbox = request->sandbox,
                                 .must_be_new = request->must_be_new || request->sandbox };
    if (!spec)
        return error_memory(err);
    if (field_text(request->body, "name", &order.name, err) < 0)
        return error_code(err);
    json_object_del(spec, "name");
    int made = agent_create(call->api->agents, &order, ret, err);
    if (made < 0 || !request->message || post_message(*ret, request->message, ret_window, err) == 0)
        return made;
    struct error left;
    if (made && agent_delete(*ret, &left) < 0)
        log_warn("agent %s: %s", agent_id(*ret), left.message);
    return error_code(err);
}

int agents_handle_create(struct call *call, const struct agent_request *request, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *outcome = NULL;
    struct trace_window window = { 0 };
    enum manner manner = MANNER_LEAVE;
    int made = take_manner(call, request->body, request->waits, &manner, err)
                   ?: begin(call, request, &agent, &window, err);
    if (made < 0)
        return made;
    introduce(call, agent);
    if (window.turn && manner == MANNER_STREAM)
        return agents_stream(call, agent, window, err);
    if (window.turn && manner == MANNER_WAIT &&
        agents_await(call, agent, window.turn, &outcome, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *more =
        window.turn
            ? json_pack("{s:b, s:I, s:I, s:O*}", "created", made, "turn", (json_int_t)window.turn,
                        "after", (json_int_t)window.after, "outcome", outcome)
            : json_pack("{s:b}", "created", made);
    if (!more)
        return error_memory(err);
    return respond_agent(call, agent, window.turn && !outcome ? 202 : 200, more, err);
}

int handle_agent_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *message = NULL;
    if (call_read_object(call, &body, err) < 0)
        return error_code(err);
    json_t *given = json_object_get(body, "message");
    if (given && !json_is_null(given)) {
        if (!json_is_string(given) && !json_is_object(given))
            return error_set(err, EINVAL, "message must be a string, or an object with a text");
        message = json_is_string(given) ? json_pack("{s:O}", "text", given) : json_incref(given);
        if (!message)
            return error_memory(err);
    }
    json_object_del(body, "message");
    return agents_handle_create(call, &(struct agent_request){ &chat_kind, body, message }, err);
}

int agents_handle_send(struct call *call, const struct agent_kind *kind, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *message = NULL;
    struct trace_window window = { 0 };
    enum manner manner = MANNER_LEAVE;
    if (agents_open(call, kind, &agent, err) < 0 || call_read_object(call, &message, err) < 0 ||
        take_manner(call, message, false, &manner, err) < 0 ||
        post_message(agent, message, &window, err) < 0)
        return error_code(err);
    if (manner == MANNER_STREAM)
        return agents_stream(call, agent, window, err);
    json_t *answer = NULL;
    if (manner == MANNER_LEAVE)
        answer = json_pack("{s:s, s:I, s:I}", "agent", agent_id(agent), "turn",
                           (json_int_t)window.turn, "after", (json_int_t)window.after);
    else if (agents_await(call, agent, window.turn, &answer, err) < 0)
        return error_code(err);
    http_respond_json(call->request, manner == MANNER_LEAVE ? 202 : 200, answer);
    return 0;
}

int handle_agent_send(struct call *call, struct error *err)
{
    return agents_handle_send(call, NULL, err);
}

/* ---- Looking. */

int handle_agent_get(struct call *call, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    return agents_open(call, NULL, &agent, err) ?: respond_agent(call, agent, 200, NULL, err);
}

static int check_selection(const struct agent_selection *selection, struct error *err)
{
    const char *state = selection->state;
    if (state && !streq(state, "idle") && !streq(state, "working") && !streq(state, "waiting"))
        return error_set(err, EINVAL, "state must be idle, working or waiting");
    if (selection->kind && !agent_kind_named(selection->kind))
        return error_set(err, EINVAL, "there is no kind of agent \"%.64s\"", selection->kind);
    return 0;
}

/* `items` has one too many if there is another page. */
static int respond_page(struct call *call, const char *name, json_t *items, size_t limit,
                        struct error *err)
{
    char cursor[PAGING_PLACE_SIZE] = "";
    if (json_array_remove(items, limit) == 0) {
        const json_t *last = json_array_get(items, limit - 1);
        int64_t created_ms;
        if (!timestamp_parse(json_text(last, "created_at"), &created_ms))
            return error_set(err, EIO, "the agent %s has no time", json_text(last, "id"));
        paging_write_place(json_text(last, "id"), created_ms, cursor);
    }
    paging_respond(call, name, items, cursor);
    return 0;
}

int agents_handle_list(struct call *call, const struct agent_kind *kind, const char *name,
                       struct error *err)
{
    static const char *const filters[] = { "kind", "state", "parent", PAGING_NAMES };
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(agent_done) struct agent *parent = NULL;
    struct paging_place place = { .created_ms = INT64_MAX };
    if (paging_read(call, kind ? filters + 1 : filters, &paging, err) < 0 ||
        paging_read_place(&paging, &place, err) < 0)
        return error_code(err);
    const char *parent_name = paging_filter(&paging, "parent");
    if (parent_name && agent_find(call->api->agents, call->tenant, parent_name, &parent, err) < 0)
        return error_wrap(err, "parent");
    const struct agent_selection selection = {
        .tenant = call->tenant,
        .kind = kind ? kind->name : paging_filter(&paging, "kind"),
        .state = paging_filter(&paging, "state"),
        .parent = parent ? agent_id(parent) : NULL,
        .before_ms = place.created_ms,
        .before_id = place.id,
        .limit = paging.limit + 1,
    };
    cleanup(json_done) json_t *items = NULL;
    if (check_selection(&selection, err) < 0 ||
        agents_list(call->api->agents, &selection, &items, err) < 0)
        return error_code(err);
    return respond_page(call, name, items, paging.limit, err);
}

int handle_agent_list(struct call *call, struct error *err)
{
    return agents_handle_list(call, NULL, "agents", err);
}

int handle_model_list(struct call *call, struct error *err)
{
    json_t *offer = models_describe();
    if (!offer)
        return error_memory(err);
    http_respond_json(call->request, 200, offer);
    return 0;
}

/* ---- Steering. */

static const char *const no_fields[] = { NULL };

int handle_agent_configure(struct call *call, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *changes = NULL;
    if (agents_open(call, NULL, &agent, err) < 0 || call_read_object(call, &changes, err) < 0 ||
        agent_configure(agent, changes, err) < 0)
        return error_code(err);
    return respond_agent(call, agent, 200, NULL, err);
}

int handle_agent_decide(struct call *call, struct error *err)
{
    static const char *const fields[] = { "allow", "reason", NULL };
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *body = NULL;
    const char *reason = NULL;
    if (agents_open(call, NULL, &agent, err) < 0 || read_fields(call, fields, &body, err) < 0 ||
        field_text(body, "reason", &reason, err) < 0)
        return error_code(err);
    const json_t *allow = json_object_get(body, "allow");
    if (!json_is_boolean(allow))
        return error_set(err, EINVAL, "allow must be true or false");
    if (agent_decide(agent, call_param(call, "call"), json_is_true(allow), reason, err) < 0)
        return error_code(err);
    call_note(call, "%s %s %s", agent_id(agent), json_is_true(allow) ? "allow" : "deny",
              call_param(call, "call"));
    return respond_agent(call, agent, 200, NULL, err);
}

int handle_agent_stop(struct call *call, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *body = NULL;
    if (agents_open(call, NULL, &agent, err) < 0 || read_fields(call, no_fields, &body, err) < 0 ||
        agent_stop(agent, clock_ms() + STOP_WAIT_MS, err) < 0)
        return error_code(err);
    return respond_agent(call, agent, 200, NULL, err);
}

int handle_agent_clear(struct call *call, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *body = NULL;
    if (agents_open(call, NULL, &agent, err) < 0 || read_fields(call, no_fields, &body, err) < 0 ||
        agent_clear(agent, err) < 0)
        return error_code(err);
    return respond_agent(call, agent, 200, NULL, err);
}

int handle_agent_delete(struct call *call, struct error *err)
{
    cleanup(agent_done) struct agent *agent = NULL;
    if (agents_open(call, NULL, &agent, err) < 0 || agent_delete(agent, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

static int read_event(const json_t *body, int64_t *ret, struct error *err)
{
    const json_t *event = json_object_get(body, "event");
    if (!json_is_integer(event) || json_integer_value(event) < 0)
        return error_set(err, EINVAL, "event must be the number of one of the agent's events");
    *ret = json_integer_value(event);
    return 0;
}

int handle_agent_rewind(struct call *call, struct error *err)
{
    static const char *const fields[] = { "event", NULL };
    cleanup(agent_done) struct agent *agent = NULL;
    cleanup(json_done) json_t *body = NULL;
    int64_t event = 0;
    if (agents_open(call, NULL, &agent, err) < 0 || read_fields(call, fields, &body, err) < 0 ||
        read_event(body, &event, err) < 0 || agent_rewind(agent, event, err) < 0)
        return error_code(err);
    return respond_agent(call, agent, 200, NULL, err);
}

int handle_agent_branch(struct call *call, struct error *err)
{
    static const char *const fields[] = { "event", "name", NULL };
    cleanup(agent_done) struct agent *agent = NULL, *branch = NULL;
    cleanup(json_done) json_t *body = NULL;
    const char *name = NULL;
    int64_t event = 0;
    if (agents_open(call, NULL, &agent, err) < 0 || read_fields(call, fields, &body, err) < 0 ||
        read_event(body, &event, err) < 0 || field_text(body, "name", &name, err) < 0 ||
        agent_branch(agent, event, name, &branch, err) < 0)
        return error_code(err);
    introduce(call, branch);
    return respond_agent(call, branch, 200, NULL, err);
}
