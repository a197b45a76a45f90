/* checkpoint, and its actions. */
#include "cli/checkpoint.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <stdio.h>

#define CHECKPOINTS "/v1/checkpoints"
#define PIECE_SIZE (256 * KIB)
#define GIVEN_AS "A CHECKPOINT is an id, or SANDBOX:NAME.\n\n"

int checkpoint_id(const struct endpoint *server, const char *given, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    const char *name = strchr(given, ':');
    if (name) {
        char owner[REMOTE_PATH_SIZE];
        struct remote sandbox;
        text_format(owner, sizeof(owner), "%.*s", (int)(name++ - given), given);
        if (remote_find(server, owner, &sandbox, err) < 0)
            return error_code(err);
        buf_addf(&url, "/v1/sandbox/%s/checkpoints/", sandbox.id);
    } else {
        buf_adds(&url, CHECKPOINTS "/");
        name = given;
    }
    text_add_percent_encoded(&url, name);
    cleanup(json_done) json_t *answer = NULL;
    int r = -ENOENT;
    if (*name && !url.error)
        r = call_json(server, &(struct call_request){ "GET", url.data }, &answer, err);
    if (r == -ENOENT)
        return error_set(err, ENOENT, "there is no checkpoint %s; give an id, or SANDBOX:NAME",
                         given);
    if (r < 0)
        return r;
    if (!id_valid(json_text(answer, "id")))
        return error_set(err, EPROTO, "the server gave no checkpoint id");
    *ret = json_incref(json_object_get(answer, "id"));
    return 0;
}

static int url_of(const struct endpoint *server, const char *given, const char *rest,
                  char ret[static REMOTE_PATH_SIZE], struct error *err)
{
    cleanup(json_done) json_t *id = NULL;
    if (checkpoint_id(server, given, &id, err) < 0)
        return error_code(err);
    text_format(ret, REMOTE_PATH_SIZE, CHECKPOINTS "/%s%s", json_string_value(id), rest);
    return 0;
}

enum {
    FLAG_JSON,
    FLAG_EXPIRES,
    FLAG_NAME
};

static int create(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    cleanup(json_done) json_t *body = json_object();
    struct remote sandbox = { 0 };
    if (set_text(body, "name", in, FLAG_NAME, err) < 0 ||
        set_seconds(body, "expires_s", in, FLAG_EXPIRES, err) < 0 ||
        remote_find(server, in->operands[0], &sandbox, err) < 0)
        return error_code(err);
    struct call_request request = { "POST", "/checkpoints", body, .patient = true };
    return remote_json(&sandbox, request, ret, err);
}

static int create_main(const struct invocation *in)
{
    return ask_and_show(in, create, show_id);
}

/* All are found before any is deleted, so that a slip in one name costs nothing. */
static int remove_all(const struct endpoint *server, const struct invocation *in, json_t **ret,
                      struct error *err)
{
    cleanup(json_done) json_t *ids = json_array();
    json_t *id = NULL;
    for (char **given = in->operands; *given; given++) {
        if (checkpoint_id(server, *given, &id, err) < 0)
            return error_code(err);
        if (json_array_append_new(ids, id) < 0)
            return error_memory(err);
    }
    size_t i;
    json_array_foreach(ids, i, id) {
        char url[REMOTE_PATH_SIZE];
        text_format(url, sizeof(url), CHECKPOINTS "/%s", json_string_value(id));
        int r = call_json(server, &(struct call_request){ "DELETE", url }, NULL, err);
        if (r < 0 && r != -ENOENT)
            return error_wrap(err, "deleted %zu of %zu", i, json_array_size(ids));
    }
    *ret = json_pack("{s:O}", "deleted", ids);
    return *ret ? 0 : error_memory(err);
}

static int rm_main(const struct invocation *in)
{
    return ask_and_show(in, remove_all, show_deleted);
}

static int receive(struct call *call, int fd, uint64_t *ret_bytes, struct error *err)
{
    cleanup(progress_done) struct progress progress = progress_begin("received", 0);
    const char *piece = NULL;
    for (ssize_t len; (len = call_read(call, &piece, err)) != 0;) {
        if (len < 0 || fd_write_all(fd, piece, (size_t)len, err) < 0)
            return error_code(err);
        progress_add(&progress, (size_t)len);
    }
    *ret_bytes = progress.done;
    return 0;
}

/* A part must never pass for the whole, nor take the place of an earlier export. */
static int receive_file(struct call *call, const char *path, uint64_t *ret_bytes, struct error *err)
{
    struct stat st;
    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(err, EEXIST, "%s is there already, and is not a regular file", path);
    char part[PATH_MAX];
    if (!text_format(part, sizeof(part), "%s.part-XXXXXX", path))
        return error_set(err, EINVAL, "the file's name is too long");
    cleanup(fd_done) int fd = mkostemp(part, O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "write beside %s", path);
    int r = receive(call, fd, ret_bytes, err);
    if (r == 0 && (fsync(fd) < 0 || rename(part, path) < 0))
        r = error_sys(err, "%s", path);
    if (r < 0)
        unlink(part);
    return r;
}

int download(const struct endpoint *server, const struct call_request *request, const char *path,
             bool prints_json, json_t **ret, struct error *err)
{
    bool to_stdout = streq(path, "-");
    if (to_stdout && (prints_json || isatty(STDOUT_FILENO)))
        return error_set(err, EINVAL, "an export cannot go to a terminal, or beside --json");
    cleanup(call_done) struct call *call = NULL;
    uint64_t bytes = 0;
    if (call_open(server, request, &call, err) < 0 || call_response(call, err) < 0 ||
        (to_stdout ? receive(call, STDOUT_FILENO, &bytes, err)
                   : receive_file(call, path, &bytes, err)) < 0)
        return error_code(err);
    *ret = json_pack("{s:I}", "bytes", (json_int_t)bytes);
    return *ret ? 0 : error_memory(err);
}

static int export(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    char url[REMOTE_PATH_SIZE];
    if (url_of(server, in->operands[0], "/export", url, err) < 0)
        return error_code(err);
    return download(server, &(struct call_request){ "GET", url, .patient = true }, in->operands[1],
                    in->values[FLAG_JSON], ret, err);
}

static int export_main(const struct invocation *in)
{
    return ask_and_show(in, export, NULL);
}

static int send_all(struct call *call, int fd, const char *name, struct error *err)
{
    static char piece[PIECE_SIZE];
    cleanup(progress_done) struct progress progress = progress_begin("sent", 0);
    for (ssize_t len; (len = read(fd, piece, sizeof(piece))) != 0;) {
        if (len < 0)
            return error_sys(err, "read %s", name);
        if (call_write(call, piece, (size_t)len, err) < 0)
            return error_code(err);
        progress_add(&progress, (size_t)len);
    }
    return call_response(call, err);
}

static int import(const struct endpoint *server, const struct invocation *in, json_t **ret,
                  struct error *err)
{
    const char *path = in->operands[0];
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_adds(&url, CHECKPOINTS "/import");
    query_add(&url, "expires_s", in->values[FLAG_EXPIRES]);
    cleanup(fd_done) int fd =
        streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_sys(err, "%s", path);
    struct call_request request = { "POST", url.data, .streams = "application/octet-stream",
                                    .patient = true };
    cleanup(call_done) struct call *call = NULL;
    if (buf_check(&url, err) < 0 || call_open(server, &request, &call, err) < 0 ||
        send_all(call, fd, path, err) < 0)
        return error_code(err);
    return call_read_json(call, ret, err);
}

static int import_main(const struct invocation *in)
{
    return ask_and_show(in, import, show_id);
}

static int to_image(const struct endpoint *server, const struct invocation *in, json_t **ret,
                    struct error *err)
{
    char url[REMOTE_PATH_SIZE];
    cleanup(json_done) json_t *body = json_pack("{s:s}", "name", in->operands[1]);
    if (!body)
        return error_set(err, EINVAL, "the image's name must be UTF-8");
    if (url_of(server, in->operands[0], "/image", url, err) < 0)
        return error_code(err);
    return call_json(server, &(struct call_request){ "POST", url, body, .patient = true }, ret,
                     err);
}

static void show_name(const json_t *image)
{
    print_line(json_text(image, "name"));
}

static int image_main(const struct invocation *in)
{
    return ask_and_show(in, to_image, show_name);
}

/* clang-format off */
#define EXPIRES_FLAG { "--expires", "SECONDS", "delete it after this long" }
#define CREATE_FLAGS {                                                                             \
    [FLAG_JSON] = FLAG_FOR_JSON,                                                                   \
    [FLAG_EXPIRES] = EXPIRES_FLAG,                                                                 \
    [FLAG_NAME] = { "--name", "NAME", "what to call it, among this sandbox's" },                   \
}
/* clang-format on */

static const struct command actions[] = {
    {
        .name = "checkpoint create",
        .summary = "Checkpoint a sandbox's files, and print the checkpoint's id",
        .flags = CREATE_FLAGS,
        .operands = "SANDBOX",
        .operands_min = 1,
        .operands_max = 1,
        .details = "Example:\n"
                   "  bothy checkpoint create dev --name tests-pass\n",
        .run = create_main,
    },
    {
        .name = "checkpoint rm",
        .summary = "Delete checkpoints; sandboxes that were started from them keep their files",
        .flags = { [FLAG_JSON] = FLAG_FOR_JSON },
        .operands = "CHECKPOINT...",
        .operands_min = 1,
        .operands_max = INT_MAX,
        .details = GIVEN_AS "Example:\n"
                            "  bothy checkpoint rm dev:tests-pass\n",
        .run = rm_main,
    },
    {
        .name = "checkpoint export",
        .summary = "Write a checkpoint, with its image, to one file (- is stdout)",
        .flags = { [FLAG_JSON] = FLAG_FOR_JSON },
        .operands = "CHECKPOINT FILE",
        .operands_min = 2,
        .operands_max = 2,
        .details = GIVEN_AS "Example:\n"
                            "  bothy checkpoint export dev:tests-pass dev.bothy\n",
        .run = export_main,
    },
    {
        .name = "checkpoint import",
        .summary = "Make a checkpoint of an exported file (- is stdin), and print its id",
        .flags = { [FLAG_JSON] = FLAG_FOR_JSON, [FLAG_EXPIRES] = EXPIRES_FLAG },
        .operands = "FILE",
        .operands_min = 1,
        .operands_max = 1,
        .details = "Example:\n"
                   "  bothy create --from \"$(bothy checkpoint import dev.bothy)\"\n",
        .run = import_main,
    },
    {
        .name = "checkpoint image",
        .summary = "Make an image of a checkpoint, replacing any of that name",
        .flags = { [FLAG_JSON] = FLAG_FOR_JSON },
        .operands = "CHECKPOINT NAME",
        .operands_min = 2,
        .operands_max = 2,
        .details = GIVEN_AS "Example:\n"
                            "  bothy checkpoint image dev:tests-pass my-app\n",
        .run = image_main,
    },
};

static int checkpoint_main(const struct invocation *in)
{
    return command_dispatch_or_first(in, actions, ARRAY_LEN(actions));
}

const struct command command_checkpoint = {
    .name = "checkpoint",
    .summary = "Checkpoint a sandbox's files; delete, export and import checkpoints",
    .flags = CREATE_FLAGS,
    .operands = "[create] SANDBOX | rm | export | import | image ...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details = "Prints the checkpoint's id. Files are kept, and processes are not.\n"
               "'bothy checkpoint ACTION --help' describes an action.\n\n"
               "Examples:\n"
               "  bothy checkpoint dev --name tests-pass\n"
               "  bothy checkpoint export dev:tests-pass dev.bothy\n"
               "  bothy checkpoint image dev:tests-pass my-app\n",
    .run = checkpoint_main,
};
