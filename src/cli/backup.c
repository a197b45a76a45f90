/* backup, and the half of restore that takes one. */
#include "cli/backup.h"

#include "base/fs.h"
#include "base/text.h"
#include "cli/checkpoint.h"
#include "cli/commands.h"

static int take(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_adds(&url, "/v1/backup");
    query_add(&url, "without", flag_value(in, "--without"));
    if (buf_check(&url, err) < 0)
        return error_wrap(err, "--without is");
    const struct call_request request = { "POST", url.data, .patient = true };
    return download(server, &request, in->operands[0], flag_value(in, "--json"), ret, err);
}

static int backup_main(const struct invocation *in)
{
    return ask_and_show(in, take, NULL);
}

const struct command command_backup = {
    .name = "backup",
    .summary = "Write all that a running server keeps to one file (- is stdout)",
    .flags = { FLAG_FOR_JSON,
               { "--without", "ID,...", "leave out the files of these sandboxes or volumes" } },
    .operands = "FILE",
    .operands_min = 1,
    .operands_max = 1,
    .details = "It needs the operator's key. The file has every tenant's data, unencrypted, and\n"
               "none of the credentials that the server holds for them.\n\n"
               "Examples:\n"
               "  bothy backup monday.bothy\n"
               "  bothy backup - | zstd > monday.bothy.zst\n"
               "  bothy restore --data-dir /srv/bothy monday.bothy\n",
    .run = backup_main,
};

int backup_restore_main(const struct invocation *in, const char *data_dir)
{
    if (in->operand_count != 1)
        return usage_error(in->command, "with --data-dir, give only the backup's FILE");
    if (flag_value(in, "--json"))
        return usage_error(in->command, "--json does not go with --data-dir");
    struct error err;
    char path[PATH_MAX];
    if (program_sibling("bothyd", path, &err) < 0)
        return command_failed(EXIT_FAILURE, err.message);
    execl(path, path, "--restore", in->operands[0], "--data-dir", data_dir, NULL);
    complain("start %s: %s", path, strerror(errno));
    return EXIT_FAILURE;
}
