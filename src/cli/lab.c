/* bothy lab: the host's side of a workshop. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/repair/dir.h"

#include <fcntl.h>
#include <stdio.h>

#define LABS_PATH "/v1/labs"
#define URL_MAX KIB
#define NONE "none"

enum {
    FLAG_JSON,
    FLAG_RUNS,
    FLAG_NAME,
    FLAG_CODE,
    FLAG_SEATS,
    FLAG_TOKENS,
    FLAG_MODEL,
    FLAG_OPENS,
    FLAG_CLOSES,
    FLAG_APP,
    FLAG_NEW_CODE = FLAG_APP, /* an action's flags leave no gaps */
    FLAG_PARTICIPANT = FLAG_NAME,
};

static int set_number(json_t *body, const char *key, const struct invocation *in, int flag,
                      struct error *err)
{
    const char *text = in->values[flag];
    uint64_t number;
    if (!text)
        return 0;
    if (flag == FLAG_TOKENS && streq(text, NONE))
        return json_object_set(body, key, json_null()) < 0 ? error_memory(err) : 0;
    if (!text_to_u64(text, INT64_MAX, &number))
        return error_set(err, EINVAL, "%s takes a whole number, not %s",
                         in->command->flags[flag].name, text);
    return json_object_set_new(body, key, json_integer((json_int_t)number)) < 0 ? error_memory(err)
                                                                                : 0;
}

/* In local time, unless it ends in Z. A date alone is that day's start, or its end. */
static bool parse_time(const char *text, bool day_end, int64_t *ret_ms)
{
    static const char *const forms[] = { "%F", "%F %R", "%FT%R", "%F %T", "%FT%T" };
    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        struct tm parts = { .tm_isdst = -1 };
        const char *rest = strptime(text, forms[i], &parts);
        if (!rest || (*rest && !streq(rest, "Z")))
            continue;
        struct tm normal = parts;
        if (timegm(&normal) < 0 || normal.tm_mday != parts.tm_mday)
            return false;
        parts.tm_mday += i == 0 && day_end;
        *ret_ms = (int64_t)(*rest ? timegm(&parts) : mktime(&parts)) * 1000;
        return true;
    }
    return false;
}

static int set_time(json_t *body, const char *key, const struct invocation *in, int flag,
                    struct error *err)
{
    const char *text = in->values[flag];
    int64_t ms = 0;
    if (!text)
        return 0;
    if (!streq(text, NONE) && !parse_time(text, flag == FLAG_CLOSES, &ms))
        return error_set(err, EINVAL, "%s takes 2026-01-31, '2026-01-31 14:00' or " NONE ", not %s",
                         in->command->flags[flag].name, text);
    return json_object_set_new(body, key, json_timestamp(ms)) < 0 ? error_memory(err) : 0;
}

static int read_changes(const struct invocation *in, json_t *body, struct error *err)
{
    bool new_code = flag_value(in, "--new-code");
    if (new_code && in->values[FLAG_CODE])
        return error_set(err, EINVAL, "give --code or --new-code, not both");
    if (new_code && json_object_set_new(body, "code", json_string("")) < 0)
        return error_memory(err);
    if (set_text(body, "name", in, FLAG_NAME, err) < 0 ||
        set_text(body, "code", in, FLAG_CODE, err) < 0 ||
        set_text(body, "model", in, FLAG_MODEL, err) < 0 ||
        set_number(body, "runs", in, FLAG_RUNS, err) < 0 ||
        set_number(body, "seats", in, FLAG_SEATS, err) < 0 ||
        set_number(body, "tokens", in, FLAG_TOKENS, err) < 0 ||
        set_time(body, "opens_at", in, FLAG_OPENS, err) < 0)
        return error_code(err);
    return set_time(body, "closes_at", in, FLAG_CLOSES, err);
}

/* A directory, which gives the app its name; or else the name of one that is built in. */
static int add_app(json_t *apps, const char *given, struct error *err)
{
    cleanup(fd_done) int dir_fd = open(given, O_DIRECTORY | O_CLOEXEC);
    cleanup(mem_done) char *path = dir_fd < 0 ? NULL : realpath(given, NULL);
    json_t *files = NULL;
    if (!path && (dir_fd >= 0 || strchr(given, '/')))
        return error_set(err, EINVAL, "%s: %s", given, strerror(errno));
    if (path && task_dir_read(dir_fd, &files, err) < 0)
        return error_wrap(err, "%s", given);
    const char *id = path ? strrchr(path, '/') + 1 : given;
    json_t *app = json_pack("{so so*}", "id", json_lossy(id, strlen(id)), "files", files);
    return json_array_append_new(apps, app) < 0 ? error_memory(err) : 0;
}

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_pack("{s[]}", "apps");
    if (read_changes(in, body, err) < 0)
        return error_code(err);
    for (const char **app = in->repeated[FLAG_APP]; app && *app; app++)
        if (add_app(json_object_get(body, "apps"), *app, err) < 0)
            return error_code(err);
    return call_json(server, &(struct call_request){ "POST", LABS_PATH, body }, ret, err);
}

static int list(const struct endpoint *server, maybe_unused const struct invocation *in,
                json_t **ret, struct error *err)
{
    return call_json(server, &(struct call_request){ "GET", LABS_PATH }, ret, err);
}

static int event_url(struct buf *url, const struct invocation *in, const char *rest,
                     struct error *err)
{
    *url = (struct buf){ .limit = URL_MAX };
    buf_adds(url, LABS_PATH "/");
    text_add_percent_encoded(url, in->operands[0]);
    buf_adds(url, rest);
    return url->error || !*in->operands[0] ? error_set(err, EINVAL, "give an event's id or code")
                                           : 0;
}

/* `request.path` is what follows the event's. */
static int call_event(const struct endpoint *server, const struct invocation *in,
                      struct call_request request, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf url = { 0 };
    if (event_url(&url, in, request.path, err) < 0)
        return error_code(err);
    request.path = url.data;
    return call_json(server, &request, ret, err);
}

/* With no flag it only shows the event. */
static int set(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    cleanup(json_done) json_t *body = json_object();
    if (read_changes(in, body, err) < 0)
        return error_code(err);
    return call_event(server, in, (struct call_request){ "PATCH", "", body }, ret, err);
}

static int pause_or_resume(const struct endpoint *server, const struct invocation *in, json_t **ret,
                           struct error *err)
{
    cleanup(json_done) json_t *body =
        json_pack("{sb}", "paused", text_ends_with(in->command->name, "pause"));
    return call_event(server, in, (struct call_request){ "PATCH", "", body }, ret, err);
}

static int participants(const struct endpoint *server, const struct invocation *in, json_t **ret,
                        struct error *err)
{
    return call_event(server, in, (struct call_request){ "GET", "/participants" }, ret, err);
}

static int top_up(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_object();
    if (!in->values[FLAG_RUNS])
        return error_set(err, EINVAL, "lab top-up needs --runs");
    if (set_number(body, "runs", in, FLAG_RUNS, err) < 0 ||
        set_number(body, "participant", in, FLAG_PARTICIPANT, err) < 0)
        return error_code(err);
    return call_event(server, in, (struct call_request){ "POST", "/top-up", body }, ret, err);
}

static int export(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    if (in->values[FLAG_JSON])
        return call_event(server, in, (struct call_request){ "GET", "/results" }, ret, err);
    cleanup(buf_done) struct buf url = { 0 };
    cleanup(call_done) struct call *call = NULL;
    if (event_url(&url, in, "/results?format=csv", err) < 0 ||
        call_open(server, &(struct call_request){ "GET", url.data }, &call, err) < 0 ||
        call_response(call, err) < 0)
        return error_code(err);
    const char *piece;
    ssize_t len;
    while ((len = call_read(call, &piece, err)) > 0)
        fwrite(piece, 1, (size_t)len, stdout);
    return (int)len;
}

static int delete_event(const struct endpoint *server, const struct invocation *in, json_t **ret,
                        struct error *err)
{
    if (call_event(server, in, (struct call_request){ "DELETE", "" }, NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s[s]}", "deleted", in->operands[0]);
    return *ret ? 0 : error_memory(err);
}

static void show_event(const json_t *event)
{
    static const char *const keys[] = { "id",     "name",         "code",     "apps",
                                        "model",  "runs",         "seats",    "participants",
                                        "tokens", "tokens_spent", "opens_at", "closes_at",
                                        "paused" };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        const json_t *value = json_object_get(event, keys[i]);
        cleanup(buf_done) struct buf line = { .limit = 4 * KIB };
        buf_addf(&line, "%-13s ", keys[i]);
        for (size_t j = 0; j < json_array_size(value); j++)
            buf_addf(&line, "%s%s", j ? ", " : "", json_string_value(json_array_get(value, j)));
        if (json_is_string(value) || json_is_null(value))
            buf_adds(&line, json_is_null(value) ? NONE : json_string_value(value));
        else if (!json_is_array(value))
            json_write(&line, value, JSON_ENCODE_ANY);
        print_line(buf_str(&line));
    }
}

static void show_created(const json_t *event)
{
    show_event(event);
    complain("participants open /lab on this server, and enter %s", json_text(event, "code"));
}

static void show_events(const json_t *answer)
{
    static const struct column columns[] = {
        { "ID", "id" },
        { "CODE", "code" },
        { "PEOPLE", "participants" },
        { "RUNS", "runs" },
        { "CLOSES", "closes_at" },
        { "NAME", "name" },
        { 0 },
    };
    print_table(columns, json_object_get(answer, "labs"));
}

static void show_participants(const json_t *answer)
{
    static const struct column columns[] = {
        { "NUMBER", "number" },
        { "USED", "used" },
        { "LEFT", "left" },
        { "NOW", "now" },
        { "ENTERED", "entered_at" },
        { "NAME", "name" },
        { 0 },
    };
    const json_t *rows = json_object_get(answer, "participants");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_update(row, json_object_get(row, "runs"));
        if (json_flag(row, "running"))
            json_object_set_new(row, "now", json_string("running"));
    }
    print_table(columns, rows);
}

static int action_main(const struct invocation *in)
{
    static const struct {
        const char *name;
        question *ask;
        void (*show)(const json_t *answer);
    } ways[] = {
        { "lab create", create, show_created },
        { "lab ls", list, show_events },
        { "lab set", set, show_event },
        { "lab pause", pause_or_resume },
        { "lab resume", pause_or_resume },
        { "lab participants", participants, show_participants },
        { "lab top-up", top_up },
        { "lab export", export },
        { "lab rm", delete_event, show_deleted },
    };
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(ways) && !streq(ways[i].name, in->command->name))
        i++;
    return ask_and_show(in, ways[i].ask, ways[i].show);
}

/* clang-format off */
#define EVENT_FLAGS                                                                                \
    [FLAG_JSON] = FLAG_FOR_JSON,                                                                   \
    [FLAG_RUNS] = { "--runs", "N", "each participant's budget of runs; 30 at first" },             \
    [FLAG_NAME] = { "--name", "NAME", "the event's name, which participants see" },                \
    [FLAG_CODE] = { "--code", "CODE", "what they type to enter; random at first" },                \
    [FLAG_SEATS] = { "--seats", "N", "how many may enter; 500 at first" },                         \
    [FLAG_TOKENS] = { "--tokens", "N", "the whole event's cap on model tokens, or none" },         \
    [FLAG_MODEL] = { "--model", "ID", "who proposes; else the server's BOTHY_MODEL" },             \
    [FLAG_OPENS] = { "--opens", "TIME", "no entry and no runs before this" },                      \
    [FLAG_CLOSES] = { "--closes", "TIME", "nor after this" }

#define TIME_HELP "TIME is 2026-01-31 or '2026-01-31 14:00', local unless it ends in Z; or none.\n"
#define EXAMPLE(text) "Examples:\n  bothy lab " text "\n"

static const struct command actions[] = {
    { "lab create", "Create an event",
      { EVENT_FLAGS,
        [FLAG_APP] = { "--app", "APP", "a task's directory or a built-in app; may be repeated", true } },
      .run = action_main,
      .details = "Without --app, the event has all the apps that are built in.\n" TIME_HELP "\n"
                 EXAMPLE("create --name 'Friday workshop' --runs 40 --closes 2030-05-17") },
    { "lab ls", "List the events", { FLAG_FOR_JSON }, .run = action_main,
      .details = EXAMPLE("ls") },
    { "lab set", "Change an event, and show it",
      { EVENT_FLAGS, [FLAG_NEW_CODE] = { "--new-code", NULL, "replace the code by a random one" } },
      "EVENT", 1, 1, .run = action_main,
      .details = "A new code signs nobody out.\n" TIME_HELP "\n"
                 EXAMPLE("set K7QM-2XPD-9HRT --new-code --tokens 2000000") },
    { "lab pause", "Let no run begin", { FLAG_FOR_JSON }, "EVENT", 1, 1, .run = action_main,
      .details = EXAMPLE("pause K7QM-2XPD-9HRT") },
    { "lab resume", "Let runs begin again", { FLAG_FOR_JSON }, "EVENT", 1, 1, .run = action_main,
      .details = EXAMPLE("resume K7QM-2XPD-9HRT") },
    { "lab participants", "List who has entered", { FLAG_FOR_JSON }, "EVENT", 1, 1,
      .run = action_main, .details = EXAMPLE("participants K7QM-2XPD-9HRT") },
    { "lab top-up", "Give more runs to all who have entered, or to one",
      { FLAG_FOR_JSON, [FLAG_RUNS] = { "--runs", "N", "how many" },
        [FLAG_PARTICIPANT] = { "--participant", "NUMBER", "only to this one" } },
      "EVENT", 1, 1, .run = action_main,
      .details = EXAMPLE("top-up K7QM-2XPD-9HRT --runs 10 --participant 17") },
    { "lab export", "Print everybody's last results, as CSV", { FLAG_FOR_JSON }, "EVENT", 1, 1,
      .run = action_main, .details = EXAMPLE("export K7QM-2XPD-9HRT > results.csv") },
    { "lab rm", "Delete an event and its workspaces", { FLAG_FOR_JSON }, "EVENT", 1, 1,
      .run = action_main, .details = EXAMPLE("rm K7QM-2XPD-9HRT") },
};
/* clang-format on */

static int lab_main(const struct invocation *in)
{
    return command_dispatch(in, actions, ARRAY_LEN(actions));
}

const struct command command_lab = {
    .name = "lab",
    .summary = "Host a repair workshop, which people join in a browser",
    .operands = "create | ls | set|pause|resume|participants|top-up|export|rm EVENT",
    .operands_min = 1,
    .operands_max = INT32_MAX,
    .takes_command = true,
    .details = "EVENT is an event's id or code. Needs a running server, and the operator's key.\n"
               "'bothy lab ACTION --help' describes an action.\n\n"
               "Examples:\n"
               "  bothy lab create --runs 40 --tokens 2000000\n"
               "  bothy lab participants K7QM-2XPD-9HRT\n"
               "  bothy lab export K7QM-2XPD-9HRT > results.csv\n",
    .run = lab_main,
};
