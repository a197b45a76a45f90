/* `bothy image`. The server cannot read the caller's files, so they are streamed to it. */
#include "cli/image/image.h"

#include "base/base64.h"
#include "base/fs.h"
#include "base/image_limits.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/client/connect.h"
#include "cli/client/events.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <signal.h>
#include <stdio.h>

#define IMAGES_PATH "/v1/images"
#define TARGET_MAX (48 * KIB)
#define PIECE_SIZE (256 * KIB)

enum {
    FLAG_JSON,
    FLAG_START,
    FLAG_READY,
    FLAG_READY_TIMEOUT,
    FLAG_OWN,
    FLAG_TAG = FLAG_OWN,
    FLAG_INSECURE = FLAG_OWN,
    FLAG_FILE = FLAG_OWN,
    FLAG_BUILD_ARG,
    FLAG_NO_CACHE,
};

struct job {
    const struct invocation *in;
    struct endpoint server;
    struct buf target; /* the request's path and query */
    struct call *call;
    struct progress progress;
    json_t *answer;
};

static void job_done(struct job *job)
{
    buf_done(&job->target);
    call_done(&job->call);
    json_done(&job->answer);
}

static void add_parameter(struct job *job, const char *name, const char *value)
{
    if (!value)
        return;
    buf_addf(&job->target, "%c%s=", strchr(buf_str(&job->target), '?') ? '&' : '?', name);
    text_add_percent_encoded(&job->target, value);
}

static void aim(struct job *job, const char *route)
{
    buf_adds(&job->target, IMAGES_PATH "/");
    text_add_percent_encoded(&job->target, job->in->operands[0]);
    buf_adds(&job->target, route);
    add_parameter(job, "start", job->in->values[FLAG_START]);
    add_parameter(job, "ready", job->in->values[FLAG_READY]);
    add_parameter(job, "ready_timeout_s", job->in->values[FLAG_READY_TIMEOUT]);
}

static int begin(struct job *job, const char *method, bool uploads, struct error *err)
{
    if (buf_check(&job->target, err) < 0)
        return error_set(err, EINVAL, "the arguments are too long");
    struct call_request request = { method, job->target.data, .patient = uploads,
                                    .streams = uploads ? "application/octet-stream" : NULL };
    return call_open(&job->server, &request, &job->call, err);
}

static int send_piece(void *context, const void *data, size_t len, struct error *err)
{
    struct job *job = context;
    progress_add(&job->progress, len);
    return call_write(job->call, data, len, err);
}

static int send_file(struct job *job, int fd, struct error *err)
{
    static char piece[PIECE_SIZE];
    for (ssize_t len; (len = TEMP_FAILURE_RETRY(read(fd, piece, sizeof(piece)))) != 0;)
        if (len < 0 ? error_sys(err, "read the archive") : send_piece(job, piece, (size_t)len, err))
            return error_code(err);
    return 0;
}

/* A directory goes as a tar archive. */
static int upload(struct job *job, const char *method, int fd, const struct tar_options *options,
                  struct error *err)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_sys(err, "stat the input");
    if (begin(job, method, true, err) < 0)
        return error_code(err);
    job->progress = progress_begin("sending", S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0);
    int r =
        S_ISDIR(st.st_mode) ? tar_pack(fd, options, send_piece, job, err) : send_file(job, fd, err);
    progress_done(&job->progress);
    return r < 0 ? r : call_response(job->call, err);
}

static int import_from(struct job *job, int fd, struct error *err)
{
    return upload(job, "PUT", fd, NULL, err) < 0 ? error_code(err)
                                                 : call_read_json(job->call, &job->answer, err);
}

static int import(struct job *job, struct error *err)
{
    const char *path = job->in->operands[1];
    cleanup(fd_done) int fd =
        streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, EINVAL, "%s: %s", path, strerror(errno));
    if (faccessat(fd, "oci-layout", F_OK, 0) < 0 && errno == ENOENT)
        return error_set(err, EINVAL, "the directory %s is not an OCI layout: it has no oci-layout",
                         path);
    aim(job, "");
    add_parameter(job, "tag", job->in->values[FLAG_TAG]);
    return import_from(job, fd, err);
}

static int pull(struct job *job, struct error *err)
{
    const struct invocation *in = job->in;
    cleanup(download_done) struct download download = DOWNLOAD_NONE;
    /* A server that is down, or a wrong key, should not cost a download. */
    if (call_json(&job->server, &(struct call_request){ "GET", IMAGES_PATH "?limit=1" }, NULL,
                  err) < 0 ||
        download_image(in->operands[in->operand_count - 1], in->values[FLAG_INSECURE], &download,
                       err) < 0)
        return error_code(err);
    aim(job, "");
    return import_from(job, download.dir_fd, err);
}

static int add_build_args(struct job *job, struct error *err)
{
    cleanup(json_done) json_t *args = json_object();
    for (const char *const *arg = job->in->repeated[FLAG_BUILD_ARG]; arg && *arg; arg++) {
        const char *equals = strchr(*arg, '=');
        if (!equals ||
            json_object_setn_new(args, *arg, (size_t)(equals - *arg), json_string(equals + 1)) < 0)
            return error_set(err, EINVAL, "--build-arg takes NAME=value, in UTF-8");
    }
    cleanup(buf_done) struct buf text = { .limit = TARGET_MAX };
    json_write(&text, args, 0);
    add_parameter(job, "args", text.data);
    return buf_check(&text, err) < 0 ? error_wrap(err, "the build's arguments") : 0;
}

/* Everything but the result goes to stderr. */
static int show_event(struct job *job, const struct events *event, struct error *err)
{
    if (streq(event->name, "stdout") || streq(event->name, "stderr")) {
        cleanup(buf_done) struct buf output = { .limit = event->data.len + 3 };
        if (base64_decode(&output, event->data.data, event->data.len, err) < 0)
            return error_code(err);
        return fd_write_all(STDERR_FILENO, output.data, output.len, err);
    }
    cleanup(json_done) json_t *data = NULL;
    if (json_parse(event->data.data, event->data.len, &data, err) < 0)
        return error_set(err, EPROTO, "the server sent an event that is %s", err->message);
    if (streq(event->name, "error"))
        return error_set(err, ECANCELED, "%s", json_text(data, "error"));
    if (streq(event->name, "image"))
        job->answer = take_ptr(&data);
    else if (streq(event->name, "step"))
        complain("step %d/%d: %.200s%s", (int)json_int(data, "number"),
                 (int)json_int(data, "count"), json_text(data, "instruction"),
                 json_flag(data, "cached") ? " (cached)" : "");
    return 0;
}

static int follow(struct job *job, struct error *err)
{
    cleanup(events_done) struct events events = events_of(job->call);
    while (!job->answer) {
        int more = events_next(&events, err);
        if (more == 0)
            return error_set(err, EPROTO, "the server ended the build without an image");
        if (more < 0 || show_event(job, &events, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int build(struct job *job, struct error *err)
{
    const char *dir = job->in->operands[1], *file = job->in->values[FLAG_FILE];
    cleanup(fd_done) int dir_fd = open(dir, O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return error_set(err, EINVAL, "%s: %s", dir, strerror(errno));
    cleanup(buf_done) struct buf dockerfile = { .limit = DOCKERFILE_MAX };
    cleanup(dockerignore_done) struct dockerignore ignore = { 0 };
    if (file_read(file ? AT_FDCWD : dir_fd, file ? file : "Dockerfile", &dockerfile, err) < 0 ||
        dockerignore_load(dir_fd, &ignore, err) < 0)
        return error_set(err, EINVAL, "%s", err->message);

    aim(job, "/build");
    add_parameter(job, "dockerfile", DOCKERFILE_MEMBER);
    add_parameter(job, "no_cache", job->in->values[FLAG_NO_CACHE] ? "true" : NULL);
    struct tar_options options = {
        .choose = dockerignore_choose,
        .context = &ignore,
        .extras =
            &(struct tar_file){ DOCKERFILE_MEMBER, buf_str(&dockerfile), dockerfile.len, 0644 },
        .extra_count = 1,
    };
    if (add_build_args(job, err) < 0 || upload(job, "POST", dir_fd, &options, err) < 0)
        return error_code(err);
    return follow(job, err);
}

static int list(struct job *job, struct error *err)
{
    return call_json(&job->server, &(struct call_request){ "GET", IMAGES_PATH }, &job->answer, err);
}

static int remove_image(struct job *job, struct error *err)
{
    aim(job, "");
    if (begin(job, "DELETE", false, err) < 0 || call_response(job->call, err) < 0)
        return error_code(err);
    job->answer = json_pack("{ss sb}", "name", job->in->operands[0], "removed", true);
    return job->answer ? 0 : error_memory(err);
}

static void show_list(const json_t *images)
{
    size_t i;
    const json_t *image;
    int width = (int)strlen("NAME");
    json_array_foreach(images, i, image)
        width = MAX(width, (int)strlen(json_text(image, "name")));
    printf("%-*s  %-26s  %-24s  %s\n", width, "NAME", "ID", "CREATED", "SIZE");
    json_array_foreach(images, i, image)
        printf("%-*s  %-26s  %-24s  %.1f MB\n", width, json_text(image, "name"),
               json_text(image, "id"), json_text(image, "created_at"),
               json_number_value(json_object_get(image, "size")) / 1e6);
}

static int perform(const struct invocation *in, int (*ask)(struct job *, struct error *))
{
    signal(SIGPIPE, SIG_IGN);
    cleanup(job_done) struct job job = { in, .target.limit = TARGET_MAX };
    struct error err;
    if (connection_find_lasting(&job.server, &err) < 0 || ask(&job, &err) < 0)
        return err.code == EFBIG ? usage_error(in->command, "%s", err.message)
                                 : ask_failed(in, EXIT_FAILURE, &err);
    if (in->values[FLAG_JSON]) {
        print_json(job.answer);
    } else if (ask == list) {
        show_list(json_object_get(job.answer, "images"));
    } else {
        puts(json_text(job.answer, "name"));
    }
    return output_finish(EXIT_SUCCESS);
}

static int import_main(const struct invocation *in)
{
    return perform(in, import);
}

static int pull_main(const struct invocation *in)
{
    return perform(in, pull);
}

static int build_main(const struct invocation *in)
{
    return perform(in, build);
}

static int list_main(const struct invocation *in)
{
    return perform(in, list);
}

static int remove_main(const struct invocation *in)
{
    return perform(in, remove_image);
}

/* clang-format off */
#define JSON_FLAG [FLAG_JSON] = FLAG_FOR_JSON
#define MAKING_FLAGS JSON_FLAG,                                                                    \
    [FLAG_START] = { "--start", "COMMAND", "run this whenever a sandbox starts or wakes" },        \
    [FLAG_READY] = { "--ready", "COMMAND", "calls wait until this succeeds" },                     \
    [FLAG_READY_TIMEOUT] = { "--ready-timeout", "SECONDS", "for that many seconds; 60 by default" }

static const struct command actions[] = {
    { "image import", "Make an image from an archive",
      { MAKING_FLAGS, [FLAG_TAG] = { "--tag", "TAG", "which image, if the archive has several" } },
      "NAME PATH", 2, 2, .run = import_main,
      .details = "PATH is an OCI layout (a directory or an archive), a `docker save` archive or a\n"
                 "tarball of a root file system, plain or in gzip, zstd or xz; - is standard input.\n\n"
                 "Examples:\n"
                 "  bothy image import alpine alpine-minirootfs.tar.gz\n"
                 "  docker save my-app | bothy image import my-app -\n" },
    { "image pull", "Fetch an image from a registry, through skopeo",
      { MAKING_FLAGS, [FLAG_INSECURE] = { "--insecure", NULL, "allow HTTP, and any certificate" } },
      "NAME [REFERENCE]", 1, 2, .run = pull_main,
      .details = "REFERENCE is NAME unless it is given. `skopeo login` keeps credentials.\n\n"
                 "Examples:\n"
                 "  bothy image pull python:3.12-slim\n"
                 "  bothy image pull cache redis:7 --start redis-server --ready 'redis-cli ping'\n" },
    { "image build", "Build an image from a Dockerfile of one stage",
      { MAKING_FLAGS,
        [FLAG_FILE] = { "--file", "FILE", "instead of DIR/Dockerfile" },
        [FLAG_BUILD_ARG] = { "--build-arg", "A=B", "a value for ARG; may be repeated", true },
        [FLAG_NO_CACHE] = { "--no-cache", NULL, "run every step again" } },
      "NAME DIR", 2, 2, .run = build_main,
      .details = "DIR, less what its .dockerignore names, is sent to the server. Steps run there in\n"
                 "sandboxes, with the default network, and their output goes to stderr.\n\n"
                 "Examples:\n"
                 "  bothy image build my-app .\n"
                 "  bothy image build my-app . --file docker/Dockerfile --build-arg MODE=test\n" },
    { "image ls", "List the images", { JSON_FLAG }, .run = list_main,
      .details = "The image `host` is built in, and is not listed.\n\n"
                 "Examples:\n"
                 "  bothy image ls --json\n" },
    { "image rm", "Remove an image", { JSON_FLAG }, "NAME", 1, 1, .run = remove_main,
      .details = "Its files stay for as long as a sandbox or another image needs them.\n\n"
                 "Examples:\n"
                 "  bothy image rm my-app\n" },
};
/* clang-format on */

static int image_main(const struct invocation *in)
{
    return command_dispatch(in, actions, ARRAY_LEN(actions));
}

const struct command command_image = {
    .name = "image",
    .summary = "Import, pull, build, list and remove images",
    .operands = "import | pull | build | ls | rm ...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details = "Needs a running server, at BOTHY_URL or else http://127.0.0.1:8787.\n"
               "'bothy image ACTION --help' describes an action.\n\n"
               "Examples:\n"
               "  bothy image pull python:3.12-slim\n"
               "  bothy image build my-app .\n"
               "  bothy image ls\n",
    .run = image_main,
};
