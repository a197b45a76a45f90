#include "guest/spawn.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/trust.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define SHELL_WORDS 4 /* sh -c SCRIPT sh */
#define STALL_MS 500

/* The shell's state, as `struct capture` has it, however the command ends. */
#define REPORTING(fd)                                                                              \
    "trap '{ printf \"%s\\0\" \"$PWD\" && command -p cat /proc/self/environ && printf \"\\0\"; } " \
    "2>/dev/null >&" #fd "' EXIT; \"$@\""

static const struct shell {
    char *name, *reporting;
    int report_fd; /* out of scripts' way, as far as the shell allows */
} shells[] = {
    { "bash", REPORTING(199), 199 },
    { "sh", REPORTING(9), 9 },
};

static int oom_score = -1;
static char own_oom_score[16] = "0";

/* Shared with the vfork() child, which may allocate nothing. */
struct launch {
    const struct spawn *what;
    char **words; /* SHELL_WORDS, then the arguments */
    char **env;
    const char *path, *cwd;
    const char *other_cwd; /* optional: if `cwd` has gone */
    int report_fd;         /* -1 outside a session */
    int setback_fd;        /* to the guest, from a child that shares no memory with it; else -1 */
    volatile struct setback {
        const char *step;
        int code;
    } setback; /* set by the child */
};

void spawn_init(void)
{
    oom_score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    /* What was inherited may be a floor: systemd puts one of 100 under all of a user's services. */
    if (read(oom_score, own_oom_score, sizeof(own_oom_score) - 1) > 0 && *own_oom_score == '-')
        strcpy(own_oom_score, "0");
}

static size_t count_fields(const struct frame *request, uint32_t tag)
{
    size_t count = 0;
    fields_foreach(field, request, tag)
        count++;
    return count;
}

/* Returns only if it could not. */
static void exec_on_path(const char *path, char **argv, char **env)
{
    errno = ENOENT;
    if (!argv[0])
        return;
    if (strchr(argv[0], '/')) {
        execve(argv[0], argv, env);
        return;
    }
    for (const char *dir = path, *end; dir; dir = *end ? end + 1 : NULL) {
        char file[PATH_MAX];
        end = strchrnul(dir, ':');
        if (text_format(file, sizeof(file), "%.*s%s%s", (int)(end - dir), dir, end > dir ? "/" : "",
                        argv[0]) &&
            access(file, X_OK) == 0) {
            execve(file, argv, env);
            if (errno != EACCES)
                return;
        }
    }
    errno = ENOENT;
}

static const char *enter(const struct launch *launch)
{
    sigset_t none;
    sigemptyset(&none);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        tree_join(launch->what->tree) < 0)
        return "start a session";
    for (int fd = 0; fd < 3; fd++)
        if (dup2(launch->what->stdio[fd], fd) < 0)
            return "connect the standard streams";
    if (launch->what->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return "take the terminal";
    if (account_become(launch->what->account) < 0)
        return "change user";
    /* After the change of user, which would be refused while a fork bomb holds the lower limit. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_max > GUEST_PROCESS_RESERVE) {
        limit.rlim_cur = limit.rlim_max -= GUEST_PROCESS_RESERVE;
        if (setrlimit(RLIMIT_NPROC, &limit) < 0)
            return "limit processes";
    }
    if (launch->setback_fd >= 0) /* or other commands' pipes would stay open while it stalls */
        fds_close_except((int[]){ launch->setback_fd, launch->report_fd }, 2);
    bool entered = chdir(launch->cwd) == 0 ||
                   (errno != EACCES && launch->other_cwd && chdir(launch->other_cwd) == 0);
    return entered ? NULL : launch->cwd;
}

static void complain(const char *subject, int code)
{
    char message[512];
    text_format(message, sizeof(message), "%.256s: %s\n", subject, strerrordesc_np(code));
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, message, strlen(message)));
}

static _Noreturn void give_up(struct launch *launch, struct setback setback, int status)
{
    launch->setback = setback;
    if (launch->setback_fd >= 0 &&
        send(launch->setback_fd, &setback, sizeof(setback), MSG_NOSIGNAL) < 0)
        complain(setback.step, setback.code); /* the guest has stopped waiting */
    _exit(status);
}

static _Noreturn void child(struct launch *launch)
{
    const char *failed = enter(launch);
    if (failed)
        give_up(launch, (struct setback){ failed, errno }, 126);
    char **argv = launch->words + SHELL_WORDS;
    exec_on_path(launch->path, argv, launch->env);
    int failure = errno;

    if (launch->what->terminal)
        give_up(launch, (struct setback){ argv[0], failure }, 127);

    /* It may be a builtin, or a script with no #! line. If not, a shell words the failure best. */
    for (const struct shell *s = shells; s < shells + ARRAY_LEN(shells) && failure != E2BIG; s++) {
        bool reports = launch->report_fd >= 0 && dup2(launch->report_fd, s->report_fd) >= 0 &&
                       fcntl(s->report_fd, F_SETFD, 0) == 0;
        char *words[SHELL_WORDS] = { s->name, "-c", reports ? s->reporting : "\"$@\"", s->name };
        memcpy(launch->words, words, sizeof(words));
        exec_on_path(GUEST_DEFAULT_PATH, launch->words, launch->env);
    }
    complain(argv[0], failure);
    _exit(failure == ENOENT ? 127 : 126);
}

static void set_oom_score(const char *score)
{
    TEMP_FAILURE_RETRY(pwrite(oom_score, score, strlen(score), 0));
}

static pid_t start_child(struct launch *launch)
{
    /* NOLINTBEGIN(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork): posix_spawn cannot setuid */
    pid_t pid = vfork();
    if (pid == 0)
        child(launch);
    /* NOLINTEND(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
    return pid;
}

/* vfork() would stop the guest for as long as the child's directory or program does not answer. */
static pid_t start_child_warily(struct launch *launch)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    cleanup(fd_done) int ours = pair[0];
    /* Where neither a standard stream nor a shell's report will take its place. */
    launch->setback_fd = fcntl(pair[1], F_DUPFD_CLOEXEC, shells->report_fd + 1);
    close(pair[1]);
    pid_t pid = launch->setback_fd < 0 ? -1 : fork();
    if (pid == 0)
        child(launch);
    fd_done(&launch->setback_fd);
    struct setback setback;
    struct error slow;
    if (pid > 0 && fd_wait(ours, POLLIN, clock_ms() + STALL_MS, &slow) == 0 &&
        recv(ours, &setback, sizeof(setback), MSG_DONTWAIT) == sizeof(setback))
        launch->setback = setback;
    return pid;
}

static pid_t run(struct launch *launch, bool may_stall, struct error *err)
{
    /* The child inherits the score, so that the kernel kills commands before it kills the guest. */
    set_oom_score("1000");
    pid_t pid = may_stall ? start_child_warily(launch) : start_child(launch);
    int failure = errno;
    set_oom_score(own_oom_score);
    prctl(PR_SET_DUMPABLE, 0); /* the child's change of user may have reset it for us both */

    if (pid < 0)
        return error_set(err, EAGAIN, "the sandbox is at its limit of %s",
                         failure == ENOMEM ? "memory" : "processes");
    const char *step = launch->setback.step;
    if (!step)
        return pid;
    const char *verb = step == launch->cwd                  ? "enter the directory "
                       : step == launch->words[SHELL_WORDS] ? "run "
                                                            : "";
    return error_set(err, EINVAL, "cannot %s%s: %s", verb, step,
                     strerrordesc_np(launch->setback.code));
}

static int start_from_home(const char *path, const char *home, char ret[static PATH_MAX],
                           struct error *err)
{
    if (*path == '~' && path[1] != '/' && path[1] != '\0')
        return error_set(err, EINVAL, "cannot expand \"%s\": ~ stands only for the user's own home",
                         path);
    const char *start = *path == '/' ? "" : *home ? home : "/";
    const char *joint = *path == '/' || *path == '~' ? "" : "/";
    if (!text_format(ret, PATH_MAX, "%s%s%s", start, joint, path + (*path == '~')))
        return error_set(err, EINVAL, "the directory's path is too long");
    return 0;
}

static void apply_sandbox_variables(const struct frame *request, struct environment *env)
{
    const char *authorities = field_get_text(request, FIELD_AUTHORITIES);
    fields_foreach(field, request, FIELD_ENV) {
        if (authorities && field.data > authorities)
            trust_apply(take_ptr(&authorities), env);
        environment_apply(env, field.data);
    }
    if (authorities)
        trust_apply(authorities, env);
}

/* Each layer over the last. `own` gets the text of the first. */
static int compose_environment(const struct spawn *what, const struct session *session,
                               struct buf *own, struct environment *env, struct error *err)
{
    const struct account *account = what->account;
    const char *const defaults[][2] = {
        { "LANG", "C.UTF-8" },        { "HOME", account->home },   { "USER", account->name },
        { "LOGNAME", account->name }, { "SHELL", account->shell },
    };
    buf_adds(own, "PATH=" GUEST_DEFAULT_PATH);
    if (account->uid != 0 && !streq(account->home, "/"))
        buf_addf(own, ":%s/.local/bin", account->home); /* where pip and npm install for a user */
    buf_addc(own, '\0');
    for (size_t i = 0; i < ARRAY_LEN(defaults); i++)
        buf_addf(own, "%s=%s%c", defaults[i][0], defaults[i][1], '\0');
    if (!env->items || own->error)
        return error_memory(err);

    packed_foreach(item, own->data, own->len)
        environment_apply(env, item);
    if (what->terminal)
        environment_apply(env, "TERM=xterm-256color");
    apply_sandbox_variables(what->request, env);
    if (session)
        packed_foreach(item, buf_str(&session->changes), session->changes.len)
            environment_apply(env, item);
    fields_foreach(field, what->request, FIELD_CALL_ENV)
        environment_apply(env, field.data);
    if (env->overflowed)
        return error_set(err, E2BIG, "more than %d environment variables", VARIABLES_MAX);
    return 0;
}

pid_t spawn(const struct spawn *what, struct capture **ret_capture, struct error *err)
{
    const struct frame *request = what->request;
    const char *session_id = field_get_text(request, FIELD_SESSION);
    struct session *session = NULL;
    if (session_id && session_get(session_id, &session, err) < 0)
        return error_code(err);
    size_t argc = count_fields(request, FIELD_ARG);
    const char *asked = field_get_text(request, FIELD_CALL_PATH);
    const char *usual = field_get_text(request, FIELD_PATH);
    const char *cwd = asked ? asked : session && session->cwd ? session->cwd : usual;
    if (argc == 0 || !cwd)
        return error_set(err, EINVAL, "a command needs a program and a directory");
    char expanded[PATH_MAX];
    if (field_get_number(request, FIELD_LOGIN)) {
        if (start_from_home(cwd, what->account->home, expanded, err) < 0)
            return error_code(err);
        cwd = expanded;
    }

    cleanup(mem_done) char **words = calloc(SHELL_WORDS + argc + 1, sizeof(char *));
    if (!words)
        return error_memory(err);
    char **word = words + SHELL_WORDS;
    fields_foreach(field, request, FIELD_ARG)
        *word++ = (char *)field.data;

    cleanup(buf_done) struct buf own = { .limit = 4 * KIB };
    cleanup(environment_done) struct environment env = environment_make();
    if (compose_environment(what, session, &own, &env, err) < 0 ||
        (session && !what->terminal && capture_begin(session, cwd, &env, ret_capture, err) < 0))
        return error_code(err);
    const char *path = environment_find(&env, "PATH");
    struct launch launch = {
        .what = what,
        .words = words,
        .env = (char **)env.items,
        .path = path ? path + strlen("PATH=") : GUEST_DEFAULT_PATH,
        .cwd = cwd,
        /* A session whose directory has gone must still be able to `cd` elsewhere. */
        .other_cwd = asked ? NULL : usual,
        .setback_fd = -1,
        .report_fd = *ret_capture ? (*ret_capture)->fd : -1,
    };
    return run(&launch, field_get_number(request, FIELD_MAY_STALL), err);
}
