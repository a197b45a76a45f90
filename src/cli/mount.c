/* mount and unmount. */
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

enum {
    MOUNT_JSON,
    MOUNT_ENDPOINT,
    MOUNT_REGION,
    MOUNT_PREFIX,
    MOUNT_READ_ONLY,
};

enum {
    UNMOUNT_JSON,
    UNMOUNT_FORCE,
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Never from flags, which would show in the process list. */
static json_t *credentials(void)
{
    const char *id = variable("AWS_ACCESS_KEY_ID");
    return id ? json_pack("{s:s, s:s*, s:s*}", "accessKeyId", id, "secretAccessKey",
                          variable("AWS_SECRET_ACCESS_KEY"), "sessionToken",
                          variable("AWS_SESSION_TOKEN"))
              : NULL;
}

static int post(const struct endpoint *server, const struct invocation *in, const char *route,
                json_t *taken, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *body = taken;
    struct remote sandbox;
    if (!body)
        return error_set(err, EINVAL, "the arguments must be UTF-8");
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "POST", route, body }, ret, err);
}

static int mount_one(const struct endpoint *server, const struct invocation *in, json_t **ret,
                     struct error *err)
{
    const char *endpoint = in->values[MOUNT_ENDPOINT];
    json_t *body = json_pack(
        "{s:s, s:s, s:{s:s*, s:s*, s:s*, s:b, s:o*}}", endpoint ? "bucket" : "binding",
        in->operands[1], "mountPath", in->operands[2], "options", "endpoint", endpoint, "region",
        in->values[MOUNT_REGION], "prefix", in->values[MOUNT_PREFIX], "readOnly",
        in->values[MOUNT_READ_ONLY] != NULL, "credentials", endpoint ? credentials() : NULL);
    return post(server, in, "/mount", body, ret, err);
}

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    struct remote sandbox;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    return remote_json(&sandbox, (struct call_request){ "GET", "/mounts" }, ret, err);
}

static void show_list(const json_t *answer)
{
    static const struct column columns[] = {
        { "PATH", "mountPath" },     { "BUCKET", "bucket" },
        { "BINDING", "binding" },    { "PREFIX", "prefix" },
        { "READ-ONLY", "readOnly" }, { "STATE", "state" },
        { "ERROR", "error" },        { 0 },
    };
    print_table(columns, json_object_get(answer, "mounts"));
}

static int mount_main(const struct invocation *in)
{
    if (in->operand_count == 2)
        return usage_error(in->command, "mount needs the path at which to mount it");
    return in->operand_count == 1 ? ask_and_show(in, list, show_list)
                                  : ask_and_show(in, mount_one, NULL);
}

static int unmount_one(const struct endpoint *server, const struct invocation *in, json_t **ret,
                       struct error *err)
{
    json_t *body = json_pack("{s:s, s:b}", "mountPath", in->operands[1], "force",
                             in->values[UNMOUNT_FORCE] != NULL);
    return post(server, in, "/unmount", body, ret, err);
}

static int unmount_main(const struct invocation *in)
{
    return ask_and_show(in, unmount_one, NULL);
}

const struct command command_mount = {
    .name = "mount",
    .summary = "Mount an S3 bucket in a sandbox, or list its mounts",
    .flags = {
        [MOUNT_JSON] = FLAG_FOR_JSON,
        [MOUNT_ENDPOINT] = { "--endpoint", "URL", "the S3 server; without it BUCKET is a binding" },
        [MOUNT_REGION] = { "--region", "REGION", "if the endpoint needs one and does not name it" },
        [MOUNT_PREFIX] = { "--prefix", "/DIR", "mount only what is below this" },
        [MOUNT_READ_ONLY] = { "--read-only", NULL, "refuse all writes" },
    },
    .operands = "SANDBOX [BUCKET PATH]",
    .operands_min = 1,
    .operands_max = 3,
    .details = "With --endpoint, the keys are AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and\n"
               "AWS_SESSION_TOKEN. They never enter the sandbox. To renew them, mount again.\n\n"
               "Examples:\n"
               "  bothy mount --endpoint https://s3.eu-west-1.amazonaws.com dev photos /mnt/photos\n"
               "  bothy mount --read-only --prefix /2024 dev datasets /data\n"
               "  bothy mount dev\n",
    .run = mount_main,
};

const struct command command_unmount = {
    .name = "unmount",
    .summary = "Unmount a bucket",
    .flags = {
        [UNMOUNT_JSON] = FLAG_FOR_JSON,
        [UNMOUNT_FORCE] = { "--force", NULL, "even if it is in use, losing unclosed files' data" },
    },
    .operands = "SANDBOX PATH",
    .operands_min = 2,
    .operands_max = 2,
    .details = "Examples:\n"
               "  bothy unmount dev /mnt/photos\n",
    .run = unmount_main,
};
