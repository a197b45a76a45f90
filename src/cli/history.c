/* history, diff and restore; and gc and fsck, which look after the store. */
#include "base/text.h"
#include "cli/backup.h"
#include "cli/checkpoint.h"
#include "cli/client/connect.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project/project.h"

#include <stdio.h>

static int list(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    char path[REMOTE_PATH_SIZE] = "/v1/checkpoints";
    if (in->operand_count > 0) {
        struct remote sandbox;
        if (remote_find(server, in->operands[0], &sandbox, err) < 0)
            return error_code(err);
        text_format(path, sizeof(path), "/v1/sandbox/%s/checkpoints", sandbox.id);
    }
    return ask_for_list(server, path, "checkpoints", NULL, ret, err);
}

static void show_own(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "ID", "id" },     { "NAME", "name" },          { "PARENT", "parent" },
        { "SIZE", "size" }, { "CREATED", "created_at" }, { "EXPIRES", "expires_at" },
    };
    print_table(columns, json_object_get(answer, "checkpoints"));
}

static void show_all(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "ID", "id" },     { "NAME", "name" },          { "SANDBOX", "sandbox" },
        { "SIZE", "size" }, { "CREATED", "created_at" }, { "EXPIRES", "expires_at" },
    };
    print_table(columns, json_object_get(answer, "checkpoints"));
}

static int history_main(const struct invocation *in)
{
    return ask_and_show(in, list, in->operand_count > 0 ? show_own : show_all);
}

const struct command command_history = {
    .name = "history",
    .summary = "List a sandbox's checkpoints, or all, the newest first",
    .flags = { FLAG_FOR_JSON },
    .operands = "[SANDBOX]",
    .operands_max = 1,
    .details = "Without a sandbox it also lists those whose sandbox is gone, and imports.\n\n"
               "Examples:\n"
               "  bothy history dev\n"
               "  bothy history --json\n",
    .run = history_main,
};

/* The server takes a bare name as one of the sandbox's own, so only SANDBOX:NAME is looked up. */
static int resolve(const struct endpoint *server, const char *given, json_t **ret,
                   struct error *err)
{
    if (given && strchr(given, ':'))
        return checkpoint_id(server, given, ret, err);
    if (given && !(*ret = json_string(given)))
        return error_set(err, EINVAL, "a checkpoint's name must be UTF-8");
    return 0;
}

enum {
    DIFF_DIR,
    DIFF_FROM,
    DIFF_TO,
    DIFF_NAMES,
    DIFF_JSON
};

static int diff(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    struct remote sandbox = { 0 };
    cleanup(json_done) json_t *from = NULL, *to = NULL;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0 ||
        resolve(server, in->values[DIFF_FROM], &from, err) < 0 ||
        resolve(server, in->values[DIFF_TO], &to, err) < 0)
        return error_code(err);
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_adds(&url, "/diff");
    query_add(&url, "from", json_string_value(from));
    query_add(&url, "to", json_string_value(to));
    query_add(&url, "path", in->operands[1]);
    if (url.error)
        return error_set(err, EINVAL, "the path is too long");
    if (remote_json(&sandbox, (struct call_request){ "GET", url.data, .patient = true }, ret, err) <
        0)
        return error_code(err);
    if (json_flag(*ret, "truncated"))
        complain("there are more changes than one diff holds: give a narrower path");
    return 0;
}

static void show_patch(const json_t *answer)
{
    print_patch(json_text(answer, "diff"));
}

static void show_names(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "STATUS", "status" },
        { "TYPE", "type" },
        { "PATH", "path" },
    };
    print_table(columns, json_object_get(answer, "changes"));
}

static int diff_main(const struct invocation *in)
{
    void (*show)(const json_t *) = in->values[DIFF_NAMES] ? show_names : show_patch;
    if (in->operand_count > 0 && in->values[DIFF_DIR])
        return usage_error(in->command, "give --dir or a sandbox, not both");
    if (in->operand_count > 0)
        return ask_and_show(in, diff, show);
    if (in->values[DIFF_FROM] || in->values[DIFF_TO])
        return usage_error(in->command, "--from and --to need a sandbox");
    cleanup(json_done) json_t *answer = NULL;
    struct error err;
    if (project_diff(in->values[DIFF_DIR] ?: ".", &answer, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    (in->values[DIFF_JSON] ? print_json : show)(answer);
    return output_finish(EXIT_SUCCESS);
}

const struct command command_diff = {
    .name = "diff",
    .summary = "Show what changed in a sandbox, or in an agent's copy of a project",
    .flags = {
        [DIFF_DIR] = { "--dir", "DIR", "the project, if no sandbox is given (.)" },
        [DIFF_FROM] = { "--from", "CHECKPOINT", "an id, a name, or image (the last checkpoint)" },
        [DIFF_TO] = { "--to", "CHECKPOINT", "an id or a name (now)" },
        [DIFF_NAMES] = { "--names", NULL, "list every changed path instead of the patch" },
        [DIFF_JSON] = FLAG_FOR_JSON,
    },
    .operands = "[SANDBOX [PATH]]",
    .operands_max = 2,
    .details = "With no SANDBOX, it shows what `bothy apply` would take.\n"
               "A relative PATH hangs off /workspace. The patch's names start from PATH, or /.\n\n"
               "Examples:\n"
               "  bothy diff\n"
               "  bothy diff dev --from image --names\n"
               "  bothy diff dev . | git apply\n",
    .run = diff_main,
};

static int restore(const struct endpoint *server, const struct invocation *in, json_t **ret,
                   struct error *err)
{
    struct remote sandbox = { 0 };
    cleanup(json_done) json_t *target = NULL;
    if (remote_find(server, in->operands[0], &sandbox, err) < 0 ||
        resolve(server, in->operands[1], &target, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *body = json_pack("{s:O}", "checkpoint", target);
    struct call_request request = { "POST", "/restore", body, .patient = true };
    return body ? remote_json(&sandbox, request, ret, err) : error_memory(err);
}

static void show_undo(const json_t *answer)
{
    print_line(json_text(answer, "undo"));
}

static int restore_main(const struct invocation *in)
{
    const char *data_dir = flag_value(in, "--data-dir");
    if (data_dir)
        return backup_restore_main(in, data_dir);
    if (in->operand_count != 2)
        return usage_error(in->command, "give SANDBOX CHECKPOINT, or --data-dir DIR and a backup");
    return ask_and_show(in, restore, show_undo);
}

const struct command command_restore = {
    .name = "restore",
    .summary = "Put a sandbox's files back to a checkpoint, or restore a backup",
    .flags = { FLAG_FOR_JSON,
               { "--data-dir", "DIR",
                 "restore the backup FILE (- is stdin) into this directory" } },
    .operands = "SANDBOX CHECKPOINT | --data-dir DIR FILE",
    .operands_min = 1,
    .operands_max = 2,
    .details = "It ends the sandbox's processes, checkpoints the present, and prints that id:\n"
               "restore it to undo. A backup needs no server, and a DIR that is new or empty.\n\n"
               "Examples:\n"
               "  bothy restore dev tests-pass\n"
               "  bothy restore --data-dir /srv/bothy monday.bothy\n",
    .run = restore_main,
};

static int collect(const struct endpoint *server, maybe_unused const struct invocation *in,
                   json_t **ret, struct error *err)
{
    return call_json(server, &(struct call_request){ "POST", "/v1/gc", .patient = true }, ret, err);
}

static void show_freed(const json_t *answer)
{
    printf("freed %lld objects, of %lld bytes\n", json_int(answer, "objects"),
           json_int(answer, "bytes"));
    if (json_object_get(answer, "bucket_bytes"))
        printf("freed %lld bytes in the bucket\n", json_int(answer, "bucket_bytes"));
}

static int gc_main(const struct invocation *in)
{
    return ask_and_show(in, collect, show_freed);
}

const struct command command_gc = {
    .name = "gc",
    .summary = "Free the space of deleted checkpoints and images now",
    .flags = { FLAG_FOR_JSON },
    .details = "Needs the operator's key. The server also collects by itself.\n\n"
               "Example:\n"
               "  bothy gc\n",
    .run = gc_main,
};

static void show_damage(const json_t *answer)
{
    static const struct column columns[COLUMNS_MAX] = {
        { "CHECKPOINT", "checkpoint" },
        { "PATH", "path" },
        { "DAMAGE", "message" },
    };
    const json_t *damage = json_object_get(answer, "damage");
    bool more = json_flag(answer, "truncated");
    if (json_array_size(damage) > 0)
        print_table(columns, damage);
    printf("checked %lld checkpoints and %lld objects, of %lld bytes: %s%zu damaged\n",
           json_int(answer, "checkpoints"), json_int(answer, "objects"), json_int(answer, "bytes"),
           more ? "over " : "", json_array_size(damage));
}

static int fsck_main(const struct invocation *in)
{
    struct endpoint server;
    struct error err;
    cleanup(json_done) json_t *answer = NULL;
    struct call_request request = { "POST", "/v1/fsck", .patient = true };
    if (connection_find_lasting(&server, &err) < 0 ||
        call_json(&server, &request, &answer, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    (flag_value(in, "--json") ? print_json : show_damage)(answer);
    return output_finish(json_flag(answer, "ok") ? EXIT_SUCCESS : EXIT_FAILURE);
}

const struct command command_fsck = {
    .name = "fsck",
    .summary = "Verify every checkpoint, and name what is damaged",
    .flags = { FLAG_FOR_JSON },
    .details = "Needs the operator's key. Exits with 0 only if all is sound.\n\n"
               "Example:\n"
               "  bothy fsck\n",
    .run = fsck_main,
};
