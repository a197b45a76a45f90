/* cp. Both directions are tar streams. Nothing that a sandbox says chooses a name outside the
 * destination: that is always worked out from what the user typed. */
#include "base/fs.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/progress.h"

#include <stdio.h>
#include <sys/socket.h>

#define DOWNLOAD_BYTES_MAX (64 * GIB)
#define DOWNLOAD_ENTRIES_MAX 2000000

enum {
    FLAG_USER,
    FLAG_JSON
};

/* A name in a directory; or, with no name, the directory's contents. */
struct spot {
    char dir[PATH_MAX], name[PATH_MAX];
};

struct facts {
    bool exists, is_directory;
    mode_t mode;
    uint64_t size; /* of a file */
};

struct copy {
    struct remote sandbox;
    const char *user, *local;
    char path[PATH_MAX]; /* in the sandbox */
    struct call *call;
    struct progress progress;
};

static void copy_done(struct copy *c)
{
    progress_done(&c->progress);
    call_done(&c->call);
}

/* What follows "SANDBOX:", or NULL for a local path. */
static const char *remote_part(const char *operand)
{
    size_t len = strcspn(operand, ":/");
    return len > 0 && operand[len] == ':' ? operand + len + 1 : NULL;
}

/* `path` is shorter than PATH_MAX. */
static struct spot spot_of(const char *path)
{
    struct spot spot = { 0 };
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    memcpy(spot.name, path + start, end - start);
    if (!spot.name[0] || streq(spot.name, ".") || streq(spot.name, "..")) {
        spot.name[0] = '\0';
        start = strlen(path);
    }
    text_format(spot.dir, sizeof(spot.dir), "%.*s", start ? (int)start : 1, start ? path : ".");
    return spot;
}

/* As cp(1) has it: into `to` if that is a directory, and otherwise under the name `to`. */
static int choose_spot(const char *from, bool is_directory, const char *to,
                       const struct facts *there, struct spot *ret, struct error *err)
{
    bool must_be_directory = is_directory || text_ends_with(to, "/");
    if (there->exists && !there->is_directory && must_be_directory)
        return error_set(err, ENOTDIR, "%s is not a directory", to);
    bool inside = there->is_directory || (!is_directory && must_be_directory);
    *ret = spot_of(inside ? from : to);
    if (inside)
        text_copy(ret->dir, sizeof(ret->dir), to);
    return 0;
}

static int stat_remote(const struct copy *c, struct facts *ret, struct error *err)
{
    cleanup(json_done) json_t *answer = NULL;
    cleanup(json_done) json_t *body =
        json_pack("{s:s, s:b, s:s*}", "path", c->path, "follow", true, "user", c->user);
    if (!body)
        return error_set(err, EINVAL, "the path in the sandbox and --user must be UTF-8");
    if (remote_json(&c->sandbox, (struct call_request){ "POST", "/tools/stat", body }, &answer,
                    err) < 0)
        return error_code(err);
    const json_t *entry = json_object_get(answer, "entry");
    *ret = (struct facts){
        .exists = true,
        .is_directory = streq(json_text(entry, "type"), "directory"),
        .mode = (mode_t)strtoul(json_text(entry, "mode"), NULL, 8) & ACCESSPERMS,
    };
    if (!ret->is_directory)
        ret->size = (uint64_t)json_int(entry, "size");
    return 0;
}

static int open_transfer(struct copy *c, const char *route, const char *path, const char *streams,
                         struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = REMOTE_URL_MAX };
    buf_adds(&url, route);
    query_add(&url, "path", path);
    query_add(&url, "user", c->user);
    if (buf_check(&url, err) < 0)
        return error_code(err);
    struct call_request request = { "POST", url.data, .streams = streams };
    return remote_open(&c->sandbox, request, &c->call, err);
}

static int send_piece(void *context, const void *data, size_t len, struct error *err)
{
    struct copy *c = context;
    progress_add(&c->progress, len);
    return call_write(c->call, data, len, err);
}

static int upload(struct copy *c, struct error *err)
{
    struct stat st = { 0 };
    cleanup(fd_done) int fd = open(c->local, O_DIRECTORY | O_CLOEXEC);
    bool is_directory = fd >= 0;
    if (!is_directory && (fd = file_open_regular(AT_FDCWD, c->local, O_RDONLY, &st, err)) < 0)
        return fd;
    struct facts there = { 0 };
    struct spot spot;
    int r = stat_remote(c, &there, err);
    if ((r < 0 && r != -ENOENT) ||
        choose_spot(c->local, is_directory, c->path, &there, &spot, err) < 0 ||
        open_transfer(c, "/hydrate", spot.dir, "application/x-tar", err) < 0)
        return error_code(err);
    c->progress = progress_begin("sent", (uint64_t)st.st_size);
    struct tar_options options = { .root_name = spot.name[0] ? spot.name : NULL };
    if (tar_pack(fd, &options, send_piece, c, err) < 0)
        return error_code(err);
    return call_response(c->call, err);
}

static ssize_t receive_piece(void *context, const char **ret, struct error *err)
{
    struct copy *c = context;
    ssize_t len = call_read(c->call, ret, err);
    progress_add(&c->progress, (size_t)MAX(len, 0));
    return len;
}

static int receive_tree(struct copy *c, int dir_fd, uint64_t entries_max, struct error *err)
{
    struct tar_limits limits = { DOWNLOAD_BYTES_MAX, entries_max };
    if (tar_unpack(dir_fd, &limits, receive_piece, c, err) == 0)
        return 0;
    return error_set(err, EIO, "%s", err->message); /* a bad archive is not bad usage */
}

static int receive_directory(struct copy *c, int parent, const char *name, mode_t mode,
                             struct error *err)
{
    bool made = *name && mkdirat(parent, name, 0700) == 0;
    if (*name && !made && errno != EEXIST)
        return error_sys(err, "make %s", name);
    /* An earlier copy from the sandbox may have left a symlink under this name. */
    cleanup(fd_done) int fd =
        openat(parent, *name ? name : ".", O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "%s", name);
    if (receive_tree(c, fd, DOWNLOAD_ENTRIES_MAX, err) < 0)
        return error_code(err);
    return made && fchmod(fd, mode) < 0 ? error_sys(err, "set the mode of %s", name) : 0;
}

static int receive_through(struct copy *c, int parent, const char *stage, const char *name,
                           struct error *err)
{
    struct spot source = spot_of(c->path);
    struct stat st;
    cleanup(fd_done) int fd = openat(parent, stage, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "%s", stage);
    if (receive_tree(c, fd, 1, err) < 0)
        return error_code(err);
    if (fstatat(fd, source.name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
        return error_set(err, EPROTO, "the sandbox sent something other than that file");
    return renameat(fd, source.name, parent, name) < 0 ? error_sys(err, "%s", name) : 0;
}

/* By way of a directory of its own, so that only the file that was asked for can arrive. */
static int receive_file(struct copy *c, int parent, const char *name, struct error *err)
{
    struct stat st;
    if (fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(st.st_mode) &&
        !S_ISLNK(st.st_mode))
        return error_set(err, EEXIST, "%s is there already, and is not a regular file", name);
    char stage[32] = ".bothy-";
    random_hex(stage + strlen(stage), 16);
    if (mkdirat(parent, stage, 0700) < 0)
        return error_sys(err, "write beside %s", name);
    int r = receive_through(c, parent, stage, name, err);
    struct error later;
    int removed = tree_remove(parent, stage, r < 0 ? &later : err);
    return r < 0 ? r : removed;
}

static volatile sig_atomic_t download_fd = -1, interrupted_by;

/* Cuts the transfer, whose failure then removes the unfinished file. */
static void interrupt(int number)
{
    interrupted_by = number;
    shutdown(download_fd, SHUT_RDWR);
}

static void catch_interruptions(int fd)
{
    static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
    struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESTART | SA_RESETHAND },
                     old;
    download_fd = fd;
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
}

static int download(struct copy *c, struct error *err)
{
    struct stat st;
    struct facts source, here = { .exists = stat(c->local, &st) == 0 };
    here.is_directory = here.exists && S_ISDIR(st.st_mode);
    struct spot spot;
    if (stat_remote(c, &source, err) < 0 ||
        choose_spot(c->path, source.is_directory, c->local, &here, &spot, err) < 0 ||
        open_transfer(c, "/persist", c->path, NULL, err) < 0 || call_response(c->call, err) < 0 ||
        dir_make(AT_FDCWD, spot.dir, 0777, err) < 0)
        return error_code(err);
    cleanup(fd_done) int parent = open(spot.dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return error_sys(err, "%s", spot.dir);
    catch_interruptions(call_fd(c->call));
    c->progress = progress_begin("received", source.size);
    return source.is_directory ? receive_directory(c, parent, spot.name, source.mode, err)
                               : receive_file(c, parent, spot.name, err);
}

static int copy(const struct endpoint *server, const struct invocation *in, json_t **ret,
                struct error *err)
{
    bool down = remote_part(in->operands[0]);
    const char *remote = in->operands[!down], *path = remote_part(remote);
    cleanup(copy_done) struct copy c = { .user = in->values[FLAG_USER],
                                         .local = in->operands[down] };
    char name[PATH_MAX];
    text_format(name, sizeof(name), "%.*s", (int)(path - 1 - remote), remote);
    if (!*c.local || strlen(c.local) >= PATH_MAX ||
        !text_format(c.path, sizeof(c.path), "%s%s", *path == '/' ? "" : "/workspace/", path))
        return error_set(err, EINVAL, "a path is empty, or too long");
    if (remote_find(server, name, &c.sandbox, err) < 0)
        return error_code(err);
    int r = down ? download(&c, err) : upload(&c, err);
    if (interrupted_by)
        die_of(interrupted_by);
    if (r < 0)
        return error_wrap(err, "copy %s", in->operands[0]);
    *ret = json_pack("{s:s, s:I}", "sandbox", c.sandbox.id, "bytes", (json_int_t)c.progress.done);
    return *ret ? 0 : error_memory(err);
}

static int cp_main(const struct invocation *in)
{
    if (!remote_part(in->operands[0]) == !remote_part(in->operands[1]))
        return usage_error(in->command, "exactly one of the two must be SANDBOX:PATH");
    return ask_and_show(in, copy, NULL);
}

const struct command command_cp = {
    .name = "cp",
    .summary = "Copy a file or a directory to or from a sandbox",
    .flags = {
        [FLAG_USER] = { "--user", "USER", "who reads or writes in the sandbox" },
        [FLAG_JSON] = FLAG_FOR_JSON,
    },
    .operands = "SOURCE DESTINATION",
    .operands_min = 2,
    .operands_max = 2,
    .details = "One of the two is SANDBOX:PATH, where a relative PATH hangs off /workspace.\n"
               "If DESTINATION is a directory the copy goes into it; DIR/. means DIR's contents.\n"
               "Write a local name that has a colon as ./NAME.\n\n"
               "Examples:\n"
               "  bothy cp . dev:\n"
               "  bothy cp dev:build/report.html .\n"
               "  bothy cp --user root pip.conf dev:/etc\n",
    .run = cp_main,
};
