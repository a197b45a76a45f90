/* create, fork, ls and rm. */
#include "base/text.h"
#include "cli/checkpoint.h"
#include "cli/commands.h"
#include "cli/network.h"
#include "cli/output.h"

#include <limits.h>

#define SANDBOXES "/v1/sandbox"

enum {
    CREATE_NAME,
    CREATE_TYPE,
    CREATE_ENV,
    CREATE_METADATA,
    CREATE_TIMEOUT,
    CREATE_IDLE,
    CREATE_REMOTE,
    CREATE_SERVICE,
    CREATE_NETWORK,
    CREATE_JSON = CREATE_NETWORK + NETWORK_FLAG_COUNT,
    CREATE_IMAGE, /* a fork has the flags before this one */
    CREATE_FROM
};

static int set_fields(json_t *body, const struct invocation *in, struct error *err)
{
    if (set_text(body, "name", in, CREATE_NAME, err) < 0 ||
        set_text(body, "image", in, CREATE_IMAGE, err) < 0 ||
        set_text(body, "instance_type", in, CREATE_TYPE, err) < 0 ||
        set_text(body, "git_remote", in, CREATE_REMOTE, err) < 0 ||
        set_list(body, "services", in->repeated[CREATE_SERVICE], err) < 0 ||
        set_pairs(body, "env", in, CREATE_ENV, true, err) < 0 ||
        set_pairs(body, "metadata", in, CREATE_METADATA, false, err) < 0 ||
        set_network(body, in, CREATE_NETWORK, err) < 0 ||
        set_seconds(body, "timeout_s", in, CREATE_TIMEOUT, err) < 0)
        return error_code(err);
    return set_seconds(body, "idle_s", in, CREATE_IDLE, err);
}

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_object(), *from = NULL;
    if (set_fields(body, in, err) < 0 ||
        (in->values[CREATE_FROM] && checkpoint_id(server, in->values[CREATE_FROM], &from, err) < 0))
        return error_code(err);
    if (from && json_object_set(body, "from", from) < 0)
        return error_memory(err);
    return call_json(server, &(struct call_request){ "POST", SANDBOXES, body, .patient = from },
                     ret, err);
}

static int create_main(const struct invocation *in)
{
    return ask_and_show(in, create, show_id);
}

const struct command command_create = {
    .name = "create",
    .summary = "Create a sandbox that lasts, and print its id",
    .flags = {
        [CREATE_NAME] = { "--name", "NAME", "if one has this name already, get that one as it is" },
        [CREATE_IMAGE] = { "--image", "IMAGE", "what it starts from (host)" },
        [CREATE_FROM] = { "--from", "CHECKPOINT", "start with these files: an id, or SANDBOX:NAME" },
        [CREATE_TYPE] = FLAG_FOR_TYPE,
        [CREATE_ENV] = FLAG_FOR_ENV,
        [CREATE_METADATA] = { "--metadata", "KEY=VALUE", "a label to find it by", true },
        [CREATE_TIMEOUT] = { "--timeout", "SECONDS", "delete it after this long" },
        [CREATE_IDLE] = { "--idle", "SECONDS", "sleep when unused for this long; 0 is never" },
        [CREATE_REMOTE] = { "--remote", "NAME", "give it this git remote, made if need be" },
        [CREATE_SERVICE] = FLAG_FOR_SERVICE,
        [CREATE_NETWORK] = NETWORK_FLAGS,
        [CREATE_JSON] = FLAG_FOR_JSON,
    },
    .details = "Needs a running server, at BOTHY_URL or else http://127.0.0.1:8787.\n"
               "--env, --metadata, --allow and --deny may be repeated.\n\n"
               "Examples:\n"
               "  bothy create --name dev\n"
               "  bothy create --env CI=1 --metadata team=web --timeout 3600\n",
    .run = create_main,
};

static int ask_for_fork(const struct endpoint *server, const struct invocation *in, json_t **ret,
                        struct error *err)
{
    cleanup(json_done) json_t *body = json_object();
    struct remote parent = { 0 };
    if (set_fields(body, in, err) < 0 || remote_find(server, in->operands[0], &parent, err) < 0)
        return error_code(err);
    return remote_json(&parent, (struct call_request){ "POST", "/fork", body, .patient = true },
                       ret, err);
}

static int fork_main(const struct invocation *in)
{
    return ask_and_show(in, ask_for_fork, show_id);
}

const struct command command_fork = {
    .name = "fork",
    .summary = "Start an independent sandbox with another's files, and print its id",
    .flags = {
        [CREATE_NAME] = { "--name", "NAME", "what to call it" },
        [CREATE_TYPE] = { "--type", "TYPE", "its instance type (the parent's)" },
        [CREATE_ENV] = { "--env", "KEY=VALUE", "a variable, in place of all the parent's", true },
        [CREATE_METADATA] = { "--metadata", "KEY=VALUE", "a label, likewise", true },
        [CREATE_TIMEOUT] = { "--timeout", "SECONDS", "delete it after this long" },
        [CREATE_IDLE] = { "--idle", "SECONDS", "sleep when unused for this long (as the parent)" },
        [CREATE_REMOTE] = { "--remote", "NAME", "give it this git remote, made if need be" },
        [CREATE_SERVICE] = FLAG_FOR_SERVICE,
        [CREATE_NETWORK] = NETWORK_FLAGS,
        [CREATE_JSON] = FLAG_FOR_JSON,
    },
    .operands = "SANDBOX",
    .operands_min = 1,
    .operands_max = 1,
    .details = "Files are forked, and processes are not. The parent's go on running.\n\n"
               "Example:\n"
               "  bothy fork dev --name attempt-2 --timeout 600\n",
    .run = fork_main,
};

enum {
    LS_NAME,
    LS_STATE,
    LS_METADATA,
    LS_JSON
};

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *filters = json_object(), *given = json_object();
    if (set_text(filters, "name", in, LS_NAME, err) < 0 ||
        set_text(filters, "state", in, LS_STATE, err) < 0 ||
        set_pairs(given, "metadata", in, LS_METADATA, false, err) < 0)
        return error_code(err);
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(given, "metadata"), key, value) {
        char name[REMOTE_URL_MAX];
        text_format(name, sizeof(name), "metadata.%s", key);
        if (json_object_set(filters, name, value) < 0)
            return error_memory(err);
    }
    return ask_for_list(server, SANDBOXES, "sandboxes", filters, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "ID", "id" },
        { "NAME", "name" },
        { "STATE", "state" },
        { "IMAGE", "image" },
        { "TYPE", "instance_type" },
        { "CREATED", "created_at" },
        { "EXPIRES", "expires_at" },
    };
    print_table(columns, json_object_get(answer, "sandboxes"));
}

static int ls_main(const struct invocation *in)
{
    return ask_and_show(in, list, show_list);
}

const struct command command_ls = {
    .name = "ls",
    .summary = "List sandboxes, the newest first",
    .flags = {
        [LS_NAME] = { "--name", "NAME", "only the one of this name" },
        [LS_STATE] = { "--state", "STATE", "only those that are running, sleeping or paused" },
        [LS_METADATA] = { "--metadata", "KEY=VALUE", "only those with every such label", true },
        [LS_JSON] = FLAG_FOR_JSON,
    },
    .details = "Examples:\n"
               "  bothy ls\n"
               "  bothy ls --state running --metadata team=web --json\n",
    .run = ls_main,
};

enum {
    RM_ALL,
    RM_JSON
};

/* All are found before any is deleted, so that a slip in one name costs nothing. */
static int find_named(const struct endpoint *server, char **names, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *found = json_array();
    for (; *names; names++) {
        struct remote sandbox;
        if (remote_find(server, *names, &sandbox, err) < 0)
            return error_code(err);
        if (json_array_append_new(found, json_pack("{s:s}", "id", sandbox.id)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&found);
    return 0;
}

static int delete (const struct endpoint *server, const struct invocation *in, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *doomed = NULL, *deleted = json_array();
    if ((in->values[RM_ALL] ? ask_all_pages(server, SANDBOXES, "sandboxes", NULL, &doomed, err)
                            : find_named(server, in->operands, &doomed, err)) < 0)
        return error_code(err);
    size_t i;
    const json_t *each;
    json_array_foreach(doomed, i, each) {
        struct remote sandbox;
        if (remote_from_json(server, each, &sandbox, err) < 0 || remote_delete(&sandbox, err) < 0)
            return error_wrap(err, "deleted %zu of %zu", i, json_array_size(doomed));
        if (json_array_append(deleted, json_object_get(each, "id")) < 0)
            return error_memory(err);
    }
    *ret = json_pack("{s:O}", "deleted", deleted);
    return *ret ? 0 : error_memory(err);
}

static int rm_main(const struct invocation *in)
{
    if ((in->operand_count > 0) == (in->values[RM_ALL] != NULL))
        return usage_error(in->command, "rm takes either sandboxes or --all");
    return ask_and_show(in, delete, show_deleted);
}

const struct command command_rm = {
    .name = "rm",
    .summary = "Delete sandboxes, with their processes and files",
    .flags = {
        [RM_ALL] = { "--all", NULL, "every sandbox of this key's tenant" },
        [RM_JSON] = FLAG_FOR_JSON,
    },
    .operands = "[SANDBOX...]",
    .operands_max = INT_MAX,
    .details = "Prints their ids. If any name is unknown, nothing is deleted.\n\n"
               "Examples:\n"
               "  bothy rm dev build-17\n"
               "  bothy rm --all\n",
    .run = rm_main,
};
