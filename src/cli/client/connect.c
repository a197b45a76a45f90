#include "cli/client/connect.h"

#include "base/data_dir.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define START_MS 30000
#define END_MS 60000
#define DEFAULT_URL "http://127.0.0.1:8787"
#define KEY_VARIABLE "BOTHY_API_KEY"
#define LIFELINE_FD 3
#define LIFELINE_FD_TEXT "3"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int read_local_key(struct buf *key, struct error *err)
{
    char dir[PATH_MAX];
    char path[PATH_MAX + sizeof(DATA_DIR_KEY_FILE)];
    if (data_dir_default(dir, err) < 0)
        return error_code(err);
    text_format(path, sizeof(path), "%s/%s", dir, DATA_DIR_KEY_FILE);
    if (file_read(AT_FDCWD, path, key, err) < 0)
        return error_code(err);
    buf_truncate(key, strcspn(buf_str(key), "\r\n"));
    return 0;
}

int connection_find_lasting(struct endpoint *ret, struct error *err)
{
    const char *url = variable("BOTHY_URL");
    const char *key = variable(KEY_VARIABLE);
    cleanup(buf_done) struct buf local = { .limit = API_KEY_SIZE };
    int found = key ? 0 : read_local_key(&local, err);
    struct error missing = found < 0 ? *err : (struct error){ 0 };
    if (endpoint_parse(url ? url : DEFAULT_URL, key ? key : buf_str(&local), ret, err) < 0)
        return error_wrap(err, "%s", url ? "BOTHY_URL" : DEFAULT_URL);
    if (!key && !endpoint_is_loopback(ret))
        return error_set(err, ENOKEY,
                         "BOTHY_URL needs a key: set " KEY_VARIABLE
                         " (this machine's own key is sent only to loopback)");
    if (found < 0)
        return error_set(err, ENOKEY, "%s " KEY_VARIABLE " (%s)",
                         url ? "BOTHY_URL needs a key: set"
                             : "this needs a server: start `bothy serve`, or set BOTHY_URL and",
                         missing.message);
    return 0;
}

int connection_open(struct connection *ret, struct error *err)
{
    return variable("BOTHY_URL") ? connection_find_lasting(&ret->server, err)
                                 : connection_open_private(ret, err);
}

/* This program's environment, with `assignment` in place of any key. Free the array alone. */
static char **environment_with(char *assignment)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **list = calloc(count + 2, sizeof(*list));
    if (!list)
        return NULL;
    char **next = list;
    for (size_t i = 0; i < count; i++)
        if (!text_after(environ[i], KEY_VARIABLE "="))
            *next++ = environ[i];
    *next = assignment;
    return list;
}

/* In a session of its own: Ctrl-C is for us, and it must stay to clean up. Returns an errno. */
static int spawn_detached(char **argv, char **env, int lifeline, pid_t *ret)
{
    posix_spawn_file_actions_t fds;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&fds);
    int r = ENOMEM;
    if (posix_spawn_file_actions_adddup2(&fds, lifeline, LIFELINE_FD) == 0 &&
        posix_spawn_file_actions_addopen(&fds, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
        posix_spawn_file_actions_addopen(&fds, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawn_file_actions_addclosefrom_np(&fds, LIFELINE_FD + 1) == 0)
        r = posix_spawn(ret, argv[0], &fds, &attributes, argv, env);
    posix_spawn_file_actions_destroy(&fds);
    posix_spawnattr_destroy(&attributes);
    return r;
}

static int spawn_server(struct connection *c, const char *key, struct error *err)
{
    char program[PATH_MAX];
    if (program_sibling("bothyd", program, err) < 0)
        return error_code(err);
    char assignment[API_KEY_SIZE];
    text_format(assignment, sizeof(assignment), KEY_VARIABLE "=%s", key);
    cleanup(mem_done) char **env = environment_with(assignment);
    if (!env)
        return error_memory(err);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "socketpair");
    cleanup(fd_done) int ours = pair[0];
    cleanup(fd_done) int theirs = pair[1];
    char *argv[] = { program,          "--data-dir",
                     c->data_dir,      "--private-fd",
                     LIFELINE_FD_TEXT, c->offer ? "--offer" : NULL,
                     c->offer,         NULL };
    pid_t pid = 0;
    errno = spawn_detached(argv, env, theirs, &pid);
    if (errno)
        return error_sys(err, "%s", program);
    c->pid = pid;
    c->lifeline = take_fd(&ours);
    return 0;
}

static int await_address(struct connection *c, const char *key, struct error *err)
{
    char line[128];
    int64_t deadline = clock_ms() + START_MS;
    for (size_t len = 0; len < sizeof(line);) {
        if (fd_wait(c->lifeline, POLLIN, deadline, err) < 0)
            return error_code(err);
        ssize_t n = read(c->lifeline, line + len, sizeof(line) - len);
        if (n <= 0)
            return error_set(err, ECHILD, "it ended before it was ready");
        len += (size_t)n;
        if (line[len - 1] == '\n') {
            line[len - 1] = '\0';
            return endpoint_parse(line, key, &c->server, err);
        }
    }
    return error_set(err, EPROTO, "it gave no address");
}

/* For a server that never came up, and so cannot be trusted to clean up. */
static void abandon(struct connection *c)
{
    if (c->pid > 0) {
        kill(c->pid, SIGKILL);
        connection_done(c);
    }
    struct error ignored; /* the caller is already reporting why the server failed */
    if (tree_remove(AT_FDCWD, c->data_dir, &ignored) == 0)
        c->data_dir[0] = '\0';
}

int connection_open_private(struct connection *ret, struct error *err)
{
    /* Not /tmp, which is often memory, and sandboxes write here. */
    const char *parent = variable("TMPDIR") ? variable("TMPDIR") : "/var/tmp";
    struct connection c = { .offer = ret->offer };
    text_format(c.data_dir, sizeof(c.data_dir), "%s/bothy-XXXXXX", parent);
    if (!mkdtemp(c.data_dir))
        return error_set(err, EIO, "make a directory in %s: %s", parent, strerror(errno));

    char key[48] = "e2b_";
    random_hex(key + strlen(key), 40);
    if (spawn_server(&c, key, err) < 0 || await_address(&c, key, err) < 0) {
        abandon(&c);
        return error_set(err, ECHILD, "start a private server: %s", err->message);
    }
    *ret = c;
    return 0;
}

void connection_done(struct connection *c)
{
    if (c->pid <= 0)
        return;
    shutdown(c->lifeline, SHUT_WR);
    struct error err;
    int64_t deadline = clock_ms() + END_MS;
    char byte;
    int r;
    while ((r = fd_wait(c->lifeline, POLLIN, deadline, &err)) == 0 &&
           read(c->lifeline, &byte, 1) > 0)
        continue;
    waitpid(c->pid, NULL, r == 0 ? 0 : WNOHANG); /* a slow one finishes without us */
    fd_done(&c->lifeline);
    c->pid = 0;
}
