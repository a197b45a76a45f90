/* Three threads: the main one copies output, one copies input, and one waits for a signal. The
 * first that has cause to end the run takes `lock` for good, and cleans up. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/remote.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#define EXIT_RUN_FAILED 125
#define TIMEOUT_SECONDS_MAX (365 * 24 * 3600)

enum {
    FLAG_DIR,
    FLAG_TIMEOUT,
};

struct run {
    pthread_mutex_t lock; /* held to make what leave() removes */
    struct connection connection;
    struct remote sandbox;
    char process_id[REMOTE_ID_SIZE];
    sigset_t signals;
};

/* `failure` may be NULL. A second signal ends even this. */
static void leave(struct run *run, const char *failure)
{
    pthread_mutex_lock(&run->lock);
    if (failure)
        complain("%s", failure);
    struct error err;
    if (run->connection.pid == 0 && remote_delete(&run->sandbox, &err) < 0)
        complain("%s", err.message);
    connection_done(&run->connection); /* a private server deletes its own */
}

/* By the signal itself, so that a shell's loop stops as it would for any other program. */
static _Noreturn void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    _exit(128 + number);
}

static void *watch_signals(void *context)
{
    struct run *run = context;
    int number;
    if (sigwait(&run->signals, &number) != 0)
        return NULL;
    pthread_sigmask(SIG_UNBLOCK, &run->signals, NULL);
    leave(run, NULL);
    die_of(number);
}

static void *copy_input(void *context)
{
    struct run *run = context;
    struct error err;
    if (remote_feed(&run->sandbox, run->process_id, STDIN_FILENO, &err) == 0)
        return NULL;
    leave(run, err.message);
    _exit(EXIT_RUN_FAILED);
}

static int start_thread(void *(*body)(void *), struct run *run, struct error *err)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, body, run);
    if (errno)
        return error_sys(err, "start a thread");
    pthread_detach(thread);
    return 0;
}

static int catch_signals(struct run *run, struct error *err)
{
    static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
    sigemptyset(&run->signals);
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        struct sigaction inherited;
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&run->signals, endings[i]);
    }
    pthread_sigmask(SIG_BLOCK, &run->signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN); /* in the background we take no input, rather than stop */
    return start_thread(watch_signals, run, err);
}

static int open_sandbox(struct run *run, bool *ret_bad_input, struct error *err)
{
    pthread_mutex_lock(&run->lock);
    int r = connection_open(&run->connection, err);
    *ret_bad_input = r == -EINVAL;
    if (r == 0)
        r = remote_create(&run->connection.server, &run->sandbox, err);
    pthread_mutex_unlock(&run->lock);
    return r;
}

static int upload(struct run *run, int dir_fd, const char *name, struct error *err)
{
    /* The private server's own directory may lie inside the one to copy. */
    const char *own = strrchr(run->connection.data_dir, '/');
    char pattern[NAME_MAX];
    text_format(pattern, sizeof(pattern), "*%s", own ? own + 1 : "");
    struct tar_options options = { (const char *[]){ pattern }, own ? 1 : 0 };
    return remote_upload(&run->sandbox, dir_fd, &options, err) < 0
               ? error_wrap(err, "copy %s", name)
               : 0;
}

static int execute(struct run *run, const json_t *request, struct ending *ret, struct error *err)
{
    cleanup(call_done) struct call *exec = NULL;
    if (remote_exec(&run->sandbox, request, &exec, err) < 0)
        return error_code(err);
    /* There is no id if the command could not start: the stream then says why. */
    if (remote_process_id(exec, run->process_id, err) == 0 &&
        start_thread(copy_input, run, err) < 0)
        return error_code(err);
    return remote_follow(exec, STDOUT_FILENO, STDERR_FILENO, ret, err);
}

static int add_timeout(json_t *request, const char *text, struct error *err)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || text[strspn(text, "0123456789.")] || seconds < 0.001 ||
        seconds > TIMEOUT_SECONDS_MAX)
        return error_set(err, EINVAL, "--timeout takes seconds from 0.001 to %d, not %s",
                         TIMEOUT_SECONDS_MAX, text);
    json_t *ms = json_integer((json_int_t)(seconds * 1000 + 0.5));
    return json_object_set_new(request, "timeout_ms", ms) < 0 ? error_memory(err) : 0;
}

static int build_request(const struct invocation *in, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *request =
        json_pack("{s:[], s:b, s:b}", "argv", "keep_stdin", true, "kill_on_close", true);
    for (char **arg = in->operands; *arg; arg++) {
        if (!utf8_valid(*arg, strlen(*arg)))
            return error_set(err, EINVAL, "word %td of the command is not UTF-8",
                             arg - in->operands + 1);
        if (json_array_append_new(json_object_get(request, "argv"), json_string(*arg)) < 0)
            return error_memory(err);
    }
    if (in->values[FLAG_TIMEOUT] && add_timeout(request, in->values[FLAG_TIMEOUT], err) < 0)
        return error_code(err);
    *ret = take_ptr(&request);
    return 0;
}

static int run_main(const struct invocation *in)
{
    struct error err;
    cleanup(json_done) json_t *request = NULL;
    if (build_request(in, &request, &err) < 0)
        return usage_error(in->command, "%s", err.message);
    const char *dir = in->values[FLAG_DIR];
    cleanup(fd_done) int dir_fd = dir ? open(dir, O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir && dir_fd < 0)
        return usage_error(in->command, "--dir %s: %s", dir, strerror(errno));

    static struct run run = { .lock = PTHREAD_MUTEX_INITIALIZER }; /* threads outlive this call */
    struct ending ending;
    bool bad_input = false;
    if (catch_signals(&run, &err) < 0 || open_sandbox(&run, &bad_input, &err) < 0 ||
        (dir && upload(&run, dir_fd, dir, &err) < 0)) {
        leave(&run, err.message);
        return bad_input ? EXIT_USAGE : EXIT_RUN_FAILED;
    }
    int r = execute(&run, request, &ending, &err);
    leave(&run, r < 0 && r != -EPIPE ? err.message : NULL);
    if (r == -EPIPE)
        die_of(SIGPIPE);
    if (r < 0)
        return EXIT_RUN_FAILED;
    /* The server has already announced a timeout or a lack of memory, on the command's stderr. */
    if (ending.signal[0])
        complain("the command was killed by %s", ending.signal);
    return ending.exit_code;
}

const struct command command_run = {
    .name = "run",
    .summary = "Run one command in a fresh sandbox",
    .flags = {
        [FLAG_DIR] = { "--dir", "DIR", "start with a copy of DIR as /workspace" },
        [FLAG_TIMEOUT] = { "--timeout", "SECONDS", "end the command after this long" },
    },
    .operands = "-- CMD...",
    .operands_min = 1,
    .operands_max = INT_MAX,
    .takes_command = true,
    .details = "Input, output and the exit status pass through. DIR itself is never changed.\n"
               "The status is 124 after a timeout, 125 if bothy failed, and 2 for bad usage.\n"
               "The sandbox is on the server at BOTHY_URL, or else on a private one.\n\n"
               "Examples:\n"
               "  bothy run -- python3 -c 'print(6 * 7)'\n"
               "  bothy run --dir . --timeout 60 -- make test\n"
               "  bothy run -- sort < names.txt\n",
    .run = run_main,
};
