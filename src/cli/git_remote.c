/* bothy remote: the git remotes that the server keeps. */
#include "base/suggest.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

#define REMOTES "/v1/remotes"

enum {
    FLAG_READ_ONLY,
    FLAG_JSON,
};

/* Only the client knows by what address the server is reached. */
static int add_url(const struct endpoint *server, json_t *remote, struct error *err)
{
    json_t *url = json_sprintf("%s://%s%s%s", server->tls ? "https" : "http", server->authority,
                               server->prefix, json_text(remote, "path"));
    return json_object_set_new(remote, "url", url) < 0 ? error_memory(err) : 0;
}

static int call_on(const struct endpoint *server, const char *method, const char *name,
                   json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = REMOTE_PATH_SIZE };
    buf_adds(&path, REMOTES "/");
    text_add_percent_encoded(&path, name);
    if (!*name || buf_check(&path, err) < 0)
        return error_set(err, EINVAL, "that is not a remote's name");
    return call_json(server, &(struct call_request){ method, buf_str(&path) }, ret, err);
}

static int list(const struct endpoint *server, maybe_unused const struct invocation *in,
                json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *all = NULL;
    if (ask_all_pages(server, REMOTES, "remotes", NULL, &all, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(all); i++)
        if (add_url(server, json_array_get(all, i), err) < 0)
            return error_code(err);
    *ret = json_pack("{s:O}", "remotes", all);
    return *ret ? 0 : error_memory(err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[] = {
        { "NAME", "name" },
        { "BYTES", "size" },
        { "CREATED", "created_at" },
        { "URL", "url" },
        { 0 },
    };
    print_table(columns, json_object_get(answer, "remotes"));
}

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_pack("{s:s}", "name", in->operands[1]);
    if (call_json(server, &(struct call_request){ "POST", REMOTES, body }, ret, err) < 0)
        return error_code(err);
    return add_url(server, *ret, err);
}

static int get(const struct endpoint *server, const struct invocation *in, json_t **ret,
               struct error *err)
{
    return call_on(server, "GET", in->operands[1], ret, err) < 0 ? error_code(err)
                                                                 : add_url(server, *ret, err);
}

static void show_url(const json_t *remote)
{
    print_line(json_text(remote, "url"));
}

static int delete_remote(const struct endpoint *server, const struct invocation *in, json_t **ret,
                         struct error *err)
{
    if (call_on(server, "DELETE", in->operands[1], NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:[s]}", "deleted", in->operands[1]);
    return *ret ? 0 : error_memory(err);
}

static int attach(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_pack("{s:s, s:b}", "name", in->operands[2], "read_only",
                                                in->values[FLAG_READ_ONLY] != NULL);
    struct remote sandbox = { 0 };
    if (remote_find(server, in->operands[1], &sandbox, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "PUT", "/git-remote", body }, ret, err);
}

static int detach(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    struct remote sandbox = { 0 };
    if (remote_find(server, in->operands[1], &sandbox, err) < 0 ||
        remote_json(&sandbox, (struct call_request){ "DELETE", "/git-remote" }, NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:s}", "detached", sandbox.id);
    return *ret ? 0 : error_memory(err);
}

static const struct action {
    const char *name, *takes;
    int operand_count;
    question *ask;
    void (*show)(const json_t *answer);
} actions[] = {
    { "ls", "no argument", 1, list, show_list },
    { "create", "a name", 2, create, show_url },
    { "url", "a name", 2, get, show_url },
    { "rm", "a name", 2, delete_remote, show_deleted },
    { "attach", "a sandbox and a name", 3, attach, show_url },
    { "detach", "a sandbox", 2, detach },
};

static int remote_main(const struct invocation *in)
{
    struct suggestion near = { .typed = in->operands[0] };
    for (const struct action *action = actions; action < actions + ARRAY_LEN(actions); action++) {
        suggestion_offer(&near, action->name);
        if (!action_is(near.typed, action->name))
            continue;
        if (in->operand_count != action->operand_count)
            return usage_error(in->command, "remote %s takes %s", action->name, action->takes);
        if (in->values[FLAG_READ_ONLY] && action->ask != attach)
            return usage_error(in->command, "--read-only is for remote attach");
        return ask_and_show(in, action->ask, action->show);
    }
    return near.best ? usage_error(in->command, "remote has no %s; did you mean %s?", near.typed,
                                   near.best)
                     : usage_error(in->command, "remote has no %s", near.typed);
}

const struct command command_remote = {
    .name = "remote",
    .summary = "Keep git remotes on the server, and give them to sandboxes",
    .flags = {
        [FLAG_READ_ONLY] = { "--read-only", NULL, "with attach: the sandbox may not push" },
        [FLAG_JSON] = FLAG_FOR_JSON,
    },
    .operands = "ls | create|url|rm NAME | attach SANDBOX NAME | detach SANDBOX",
    .operands_min = 1,
    .operands_max = 3,
    .details = "A sandbox finds its remote's URL in BOTHY_GIT_REMOTE. From outside, git asks for\n"
               "a user, which may be any, and a password, which is your API key.\n\n"
               "Examples:\n"
               "  bothy remote attach dev site\n"
               "  bothy exec dev -- sh -c 'git push \"$BOTHY_GIT_REMOTE\" main'\n"
               "  git clone \"$(bothy remote url site)\"\n",
    .run = remote_main,
};
