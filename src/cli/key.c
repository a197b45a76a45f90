#include "base/random.h"
#include "base/suggest.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"

#include <stdio.h>

#define KEYS_PATH "/v1/keys"
#define PATH_SIZE 256

enum {
    FLAG_TENANT,
    FLAG_NAME,
    FLAG_JSON,
};

struct action {
    const char *name;
    bool takes_tenant, takes_name, takes_id;
    question *ask;
    void (*show)(const json_t *answer);
};

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body =
        json_pack("{s:s?, s:s?}", "tenant", in->values[FLAG_TENANT], "name", in->values[FLAG_NAME]);
    if (!body)
        return error_set(err, EINVAL, "--tenant and --name must be UTF-8");
    return call_json(server, &(struct call_request){ "POST", KEYS_PATH, body }, ret, err);
}

static void show_created(const json_t *key)
{
    puts(json_text(key, "key"));
    complain("made key %s for tenant %s; it will not be shown again", json_text(key, "id"),
             json_text(key, "tenant"));
}

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(buf_done) struct buf path = { .limit = PATH_SIZE };
    const char *tenant = in->values[FLAG_TENANT];
    buf_adds(&path, tenant ? KEYS_PATH "?tenant=" : KEYS_PATH);
    text_add_percent_encoded(&path, tenant ? tenant : "");
    if (buf_check(&path, err) < 0)
        return error_set(err, EINVAL, "--tenant is too long");
    return call_json(server, &(struct call_request){ "GET", buf_str(&path) }, ret, err);
}

static void show_list(const json_t *answer)
{
    const json_t *keys = json_object_get(answer, "keys"), *key;
    size_t i;
    int width = (int)strlen("TENANT");
    json_array_foreach(keys, i, key)
        width = MAX(width, (int)strlen(json_text(key, "tenant")));
    printf("%-26s  %-*s  %-24s  %s\n", "ID", width, "TENANT", "CREATED", "NAME");
    json_array_foreach(keys, i, key)
        printf("%-26s  %-*s  %-24s  %s\n", json_text(key, "id"), width, json_text(key, "tenant"),
               json_text(key, "created_at"), json_text(key, "name"));
}

static int revoke_key(const struct endpoint *server, const struct invocation *in, json_t **ret,
                      struct error *err)
{
    const char *id = in->operands[1];
    if (!id_valid(id))
        return error_set(err, EINVAL, "that is not a key's id; `bothy key ls` shows them");
    char path[PATH_SIZE];
    text_format(path, sizeof(path), KEYS_PATH "/%s", id);
    if (call_json(server, &(struct call_request){ "DELETE", path }, NULL, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:s, s:b}", "id", id, "revoked", true);
    return *ret ? 0 : error_memory(err);
}

static void show_revoked(const json_t *key)
{
    printf("revoked %s\n", json_text(key, "id"));
}

static const struct action actions[] = {
    { "create", .takes_tenant = true, .takes_name = true, .ask = create, .show = show_created },
    { "ls", .takes_tenant = true, .ask = list, .show = show_list },
    { "revoke", .takes_id = true, .ask = revoke_key, .show = show_revoked },
};

static int perform(const struct action *action, const struct invocation *in)
{
    if (in->values[FLAG_TENANT] && !action->takes_tenant)
        return usage_error(in->command, "key %s takes no --tenant", action->name);
    if (in->values[FLAG_NAME] && !action->takes_name)
        return usage_error(in->command, "key %s takes no --name", action->name);
    if (action->takes_id != (in->operand_count > 1))
        return usage_error(in->command, "key %s takes %s", action->name,
                           action->takes_id ? "a key's id" : "no argument");

    return ask_and_show(in, action->ask, action->show);
}

static int key(const struct invocation *in)
{
    struct suggestion suggestion = { .typed = in->operands[0] };
    for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
        if (action_is(in->operands[0], actions[i].name))
            return perform(&actions[i], in);
        suggestion_offer(&suggestion, actions[i].name);
    }
    if (suggestion.best)
        return usage_error(in->command, "unknown action %s; did you mean %s?", in->operands[0],
                           suggestion.best);
    return usage_error(in->command, "unknown action %s", in->operands[0]);
}

const struct command command_key = {
    .name = "key",
    .summary = "Create, list and revoke tenants' API keys",
    .flags = {
        [FLAG_TENANT] = { "--tenant", "TENANT", "whose key to create (default), or whose to list" },
        [FLAG_NAME] = { "--name", "NAME", "a note of what the new key is for" },
        [FLAG_JSON] = FLAG_FOR_JSON,
    },
    .operands = "create | ls | revoke ID",
    .operands_min = 1,
    .operands_max = 2,
    .details = "Needs a running server, at BOTHY_URL or else http://127.0.0.1:8787, and the\n"
               "operator's key: BOTHY_API_KEY, or the one in the default data directory.\n"
               "A new key is printed once. The server keeps only its hash.\n\n"
               "Examples:\n"
               "  bothy key create --tenant acme --name ci\n"
               "  bothy key ls --tenant acme\n"
               "  bothy key revoke 4fq2mzk7hw3xv5tj6ybnd2rcpa\n",
    .run = key,
};
