/* A private server whose data lasts. Commands share it, and each holds a shared lock on USERS until
 * it ends, in whatever way. A keeper, who waits for that lock, then stops the server. */
#include "base/data_dir.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/client/connect.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>

#define HOME_SUFFIX "-projects"
#define USERS "users"
#define ADDRESS "address" /* the server's output, which its keeper has locked while it runs */
#define LOG "log"
#define DATA "data"
#define GREETING "bothy: listening on "
#define START_MS 30000
#define GLANCE_MS 5

static int open_locked(int home, const char *name, int how)
{
    cleanup(fd_done) int fd = openat(home, name, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd < 0 || flock(fd, how) < 0 ? -1 : take_fd(&fd);
}

/* -EAGAIN until the server has said where it is. */
static int read_address(int home, struct endpoint *ret, struct error *err)
{
    cleanup(buf_done) struct buf said = { .limit = (size_t)2 * PATH_MAX };
    cleanup(buf_done) struct buf key = { .limit = API_KEY_SIZE };
    if (file_read(home, ADDRESS, &said, err) < 0)
        return error_code(err);
    if (!text_after(buf_str(&said), GREETING) || !strchr(said.data, '\n'))
        return error_set(err, EAGAIN, "it gave no address");
    if (file_read(home, DATA "/" DATA_DIR_KEY_FILE, &key, err) < 0)
        return error_code(err);
    buf_truncate(&said, strcspn(said.data, "\n"));
    buf_truncate(&key, strcspn(buf_str(&key), "\r\n"));
    return endpoint_parse(said.data + strlen(GREETING), buf_str(&key), ret, err);
}

/* Sandboxes outlive their server, and nothing else would end what they run. */
static int put_to_sleep(int home, struct error *err)
{
    struct endpoint server;
    cleanup(json_done) json_t *all = NULL, *force = json_pack("{s:b}", "force", true);
    if (read_address(home, &server, err) < 0 ||
        ask_all_pages(&server, "/v1/sandbox", "sandboxes", NULL, &all, err) < 0)
        return error_code(err);
    int result = 0;
    for (size_t i = 0; i < json_array_size(all); i++) {
        struct remote sandbox;
        if (remote_from_json(&server, json_array_get(all, i), &sandbox, err) < 0 ||
            remote_json(&sandbox, (struct call_request){ "POST", "/sleep", force }, NULL, err) < 0)
            result = error_code(err);
    }
    return result;
}

static _Noreturn void become_server(const char *program, const char *data, int home)
{
    int said = openat(home, ADDRESS, O_WRONLY | O_CLOEXEC);
    unsetenv("BOTHY_API_KEY");
    if (said >= 0 && dup2(said, STDOUT_FILENO) >= 0)
        execl(program, program, "--alone", "--listen", "127.0.0.1:0", "--data-dir", data,
              (char *)NULL);
    complain("start %s: %s", program, strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Closing standard output tells the parent that the server is up, or has failed. */
static _Noreturn void keep(const char *program, const char *data, int home, int address)
{
    home = openat(home, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC); /* without the parent's lock */
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int log = openat(home, LOG, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (null < 0 || log < 0 || setsid() < 0 || chdir("/") < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(log, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    fds_close_except((int[]){ home, address }, 2);
    signal(SIGCHLD, SIG_DFL);
    pid_t server = fork();
    if (server == 0)
        become_server(program, data, home);

    struct error err;
    struct endpoint unused;
    while (server > 0 && read_address(home, &unused, &err) == -EAGAIN)
        if (waitpid(server, NULL, WNOHANG) == 0)
            sleep_ms(GLANCE_MS);
        else
            server = -1;
    if (server < 0 || dup2(STDIN_FILENO, STDOUT_FILENO) < 0)
        _exit(EXIT_FAILURE);

    if (open_locked(home, USERS, LOCK_EX) >= 0 && put_to_sleep(home, &err) < 0)
        complain("%s", err.message);
    kill(server, SIGTERM);
    waitpid(server, NULL, 0);
    close(address); /* before USERS, or the next command would think that it still runs */
    _exit(EXIT_SUCCESS);
}

/* Returns once the server is up or has failed, at which the keeper closes its end of a pipe. */
static int start(const char *path, int home, int address, struct error *err)
{
    char program[PATH_MAX], data[PATH_MAX + sizeof(DATA)];
    text_format(data, sizeof(data), "%s/" DATA, path);
    int ends[2];
    if (program_sibling("bothyd", program, err) < 0)
        return error_code(err);
    if (ftruncate(address, 0) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "prepare");
    cleanup(fd_done) int ours = ends[0];
    pid_t keeper = fork();
    if (keeper == 0 && dup2(ends[1], STDOUT_FILENO) < 0)
        _exit(EXIT_FAILURE);
    if (keeper == 0)
        keep(program, data, home, address);
    close(ends[1]);
    return keeper < 0 ? error_sys(err, "fork") : fd_wait(ours, POLLIN, clock_ms() + START_MS, err);
}

int connection_find_kept(struct endpoint *ret, struct error *err)
{
    const char *url = getenv("BOTHY_URL");
    if (url && *url)
        return connection_find_lasting(ret, err);
    char usual[PATH_MAX], wanted[PATH_MAX + sizeof(HOME_SUFFIX)], path[PATH_MAX];
    if (data_dir_default(usual, err) < 0)
        return error_code(err);
    text_format(wanted, sizeof(wanted), "%s" HOME_SUFFIX, usual);
    if (dir_make(AT_FDCWD, wanted, S_IRWXU | S_IXGRP | S_IXOTH, err) < 0)
        return error_code(err);
    cleanup(fd_done) int home =
        realpath(wanted, path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    /* The first lock is never closed. The second lets one command at a time start a server. */
    if (home < 0 || open_locked(home, USERS, LOCK_SH) < 0 || flock(home, LOCK_EX) < 0)
        return error_sys(err, "lock %s", wanted);
    cleanup(fd_done) int address = open_locked(home, ADDRESS, LOCK_EX | LOCK_NB);
    int r = address >= 0 ? start(path, home, address, err) : 0;
    if (r < 0 || read_address(home, ret, err) < 0)
        return error_set(err, ECHILD, "start a private server: %s; see %s/" LOG, err->message,
                         path);
    return 0;
}
