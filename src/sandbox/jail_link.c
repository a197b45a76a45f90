#include "base/fs.h"
#include "base/io.h"
#include "base/log.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"
#include "wire/packet.h"

#include <signal.h>
#include <sys/socket.h>

#define REPLY_WAIT_MS (10 * 60 * 1000) /* removing millions of files is slow */
#define DYING_MS 250                   /* in which a jail that is killed closes all its sockets */

static atomic_bool worker_lost;
static int lifeline = -1; /* readable once the jail has died */

bool engine_has_failed(void)
{
    return poll(&(struct pollfd){ lifeline, POLLIN }, 1, 0) > 0;
}

struct jail_request jail_request_for(enum jail_op op, const char *id)
{
    struct jail_request request = { .op = op };
    text_copy(request.id, sizeof(request.id), id);
    return request;
}

int jail_await_all(int socket, struct jail_reply *ret, struct packet_fds *ret_fds,
                   struct error *err)
{
    struct jail_reply reply;
    if (fd_wait(socket, POLLIN, clock_ms() + REPLY_WAIT_MS, err) < 0 ||
        packet_receive(socket, &reply, sizeof(reply), ret_fds, err) < 0) {
        if (err->code == EMFILE) /* it answered, and the want is ours */
            return error_code(err);
        worker_lost = true;
        if (lifeline >= 0) /* so that the caller can tell the jail's death from a worker's */
            poll(&(struct pollfd){ lifeline, POLLIN }, 1, DYING_MS);
        return error_set(err, EIO, "no answer from bothy-jail: %s", err->message);
    }
    reply.error.message[ERROR_MESSAGE_MAX - 1] = '\0';
    if (reply.error.code)
        return error_set(err, reply.error.code, "%s", reply.error.message);
    *ret = reply;
    return 0;
}

int jail_await_reply(int socket, struct jail_reply *ret, struct error *err)
{
    return jail_await_all(socket, ret, NULL, err);
}

int jail_await_fds(int socket, struct packet_fds *ret, struct error *err)
{
    struct jail_reply reply;
    return jail_await_all(socket, &reply, ret, err);
}

int jail_await(int socket, struct jail_amount *ret, struct error *err)
{
    struct jail_reply reply;
    if (jail_await_reply(socket, &reply, err) < 0)
        return error_code(err);
    if (ret)
        *ret = reply.amount;
    return 0;
}

static int make_pair(int *ours, int *theirs, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "make a socket pair");
    *ours = pair[0];
    *theirs = pair[1];
    return 0;
}

/* With no environment, so that none of the server's secrets is in the memory that spares copy. */
static _Noreturn void exec_jail(char **argv, int control, int data_fd, int private_fd)
{
    int null = open("/dev/null", O_RDWR);
    int fds[] = {
        null,
        null,
        STDERR_FILENO,
        [JAIL_FD_CONTROL] = control,
        [JAIL_FD_DATA] = data_fd,
        [JAIL_FD_PRIVATE] = private_fd >= 0 ? private_fd : null,
    };
    char *environment[2] = { 0 };
#ifdef __SANITIZE_THREAD__
    for (char **variable = environ; *variable; variable++)
        if (text_after(*variable, "TSAN_OPTIONS="))
            environment[0] = *variable;
#endif
    sigset_t none;
    sigemptyset(&none);
    if (fds_arrange(fds, ARRAY_LEN(fds), 0) == 0 && setsid() >= 0 &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(argv[0], argv, environment);
    _exit(127);
}

int jail_launch(int data_fd, const struct engine_config *config, int *ret_curfew, struct error *err)
{
    char program[PATH_MAX];
    cleanup(fd_done) int ours = -1;
    cleanup(fd_done) int theirs = -1;
    if (program_sibling("bothy-jail", program, err) < 0 || make_pair(&ours, &theirs, err) < 0)
        return error_code(err);
    if (access(program, X_OK) < 0)
        return error_sys(err, "%s", program);
    char *argv[TOOLCHAINS_MAX + 3] = { program };
    if (config->private_fd >= 0)
        argv[1] = "--private";
    else if (ret_curfew)
        argv[1] = log_style().json ? "--node-json-log" : "--node";
    else if (log_style().json)
        argv[1] = "--json-log";
    for (size_t i = 0; config->toolchains && i < TOOLCHAINS_MAX && config->toolchains[i]; i++)
        argv[i + 2] = (char *)config->toolchains[i];
    pid_t pid = fork();
    if (pid < 0)
        return error_sys(err, "start bothy-jail");
    if (pid == 0)
        exec_jail(argv, theirs, data_fd, config->private_fd);
    fd_done(&theirs);
    cleanup(packet_fds_done) struct packet_fds fds = { 0 };
    if (jail_await_fds(ours, &fds, err) < 0)
        return error_code(err);
    if (ret_curfew && fds.count != 1)
        return error_set(err, EPROTO, "bothy-jail is of another version");
    if (ret_curfew)
        *ret_curfew = fds.fd[--fds.count];
    lifeline = take_fd(&ours);
    return lifeline;
}

int jail_send(struct engine *engine, const struct jail_request *request, int fd, struct error *err)
{
    cleanup(fd_done) int ours = -1;
    cleanup(fd_done) int theirs = -1;
    if (make_pair(&ours, &theirs, err) < 0)
        return error_code(err);
    struct packet_fds fds = { { theirs, fd }, fd >= 0 ? 2 : 1 };
    if (packet_send(engine->jail, request, sizeof(*request), &fds, err) < 0)
        return error_set(err, EIO, "bothy-jail cannot be reached: %s", err->message);
    return take_fd(&ours);
}

int jail_call(struct engine *engine, const struct jail_request *request, int fd, struct error *err)
{
    cleanup(fd_done) int socket = jail_send(engine, request, fd, err);
    return socket < 0 ? socket : jail_await(socket, NULL, err);
}

int jail_ask(struct engine *engine, enum jail_op op, const char *id, struct error *err)
{
    const struct jail_request request = jail_request_for(op, id);
    return jail_call(engine, &request, -1, err);
}

void jail_mend(struct engine *engine)
{
    if (!atomic_exchange(&worker_lost, false))
        return;
    /* The reply is not awaited: it comes only after every checkpoint that is under way. */
    struct error err;
    cleanup(fd_done) int socket = jail_send(engine, &(struct jail_request){ JAIL_THAW }, -1, &err);
    if (socket < 0)
        log_warn("%s", err.message);
}
