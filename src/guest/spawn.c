#include "guest/spawn.h"

#include "base/fs.h"
#include "base/text.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define VARIABLES_MAX 4096
#define DEFAULT_VARIABLES 6
#define SHELL_WORDS 4 /* sh -c '"$@"' sh */

static int oom_score = -1;
static char own_oom_score[16] = "0";

/* Shared with the vfork() child, which may allocate nothing. */
struct launch {
    char **words; /* SHELL_WORDS, then the arguments */
    char **env;
    const char *path, *cwd;
    const struct account *account;
    const struct tree *tree;
    const int *stdio;
    const char *volatile failed; /* the step, set by the child */
    volatile int failure;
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

/* `env` has room. "NAME=value" replaces an earlier NAME. */
static void set_variable(char **env, const char *item)
{
    size_t len = strcspn(item, "=") + 1;
    while (*env && strncmp(*env, item, len) != 0)
        env++;
    *env = (char *)item;
}

static const char *path_in(char **env)
{
    const char *value = NULL;
    for (; *env && !value; env++)
        value = text_after(*env, "PATH=");
    return value ? value : DEFAULT_PATH;
}

/* Returns only if it could not. */
static void exec_on_path(const char *path, char **argv, char **env)
{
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
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 || tree_join(launch->tree) < 0)
        return "start a session";
    for (int fd = 0; fd < 3; fd++)
        if (dup2(launch->stdio[fd], fd) < 0)
            return "connect the standard streams";
    if (account_become(launch->account) < 0)
        return "change user";
    /* After the change of user, which would be refused while a fork bomb holds the lower limit. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_max > GUEST_PROCESS_RESERVE) {
        limit.rlim_cur = limit.rlim_max -= GUEST_PROCESS_RESERVE;
        if (setrlimit(RLIMIT_NPROC, &limit) < 0)
            return "limit processes";
    }
    return chdir(launch->cwd) < 0 ? launch->cwd : NULL;
}

static _Noreturn void child(struct launch *launch)
{
    if ((launch->failed = enter(launch))) {
        launch->failure = errno;
        _exit(126);
    }
    char **argv = launch->words + SHELL_WORDS;
    exec_on_path(launch->path, argv, launch->env);
    int failure = errno;

    /* It may be a builtin, or a script with no #! line. If not, a shell words the failure best. */
    static char *const shells[] = { "bash", "sh" };
    for (size_t i = 0; i < ARRAY_LEN(shells) && failure != E2BIG; i++) {
        char *words[SHELL_WORDS] = { shells[i], "-c", "\"$@\"", shells[i] };
        memcpy(launch->words, words, sizeof(words));
        exec_on_path(DEFAULT_PATH, launch->words, launch->env);
    }
    char message[512];
    text_format(message, sizeof(message), "%.256s: %s\n", argv[0], strerrordesc_np(failure));
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, message, strlen(message)));
    _exit(failure == ENOENT ? 127 : 126);
}

static void set_oom_score(const char *score)
{
    TEMP_FAILURE_RETRY(pwrite(oom_score, score, strlen(score), 0));
}

static pid_t run(struct launch *launch, struct error *err)
{
    /* The child inherits the score, so that the kernel kills commands before it kills the guest. */
    set_oom_score("1000");
    /* NOLINTBEGIN(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork): posix_spawn cannot setuid */
    pid_t pid = vfork();
    if (pid == 0)
        child(launch);
    /* NOLINTEND(clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
    int failure = errno;
    set_oom_score(own_oom_score);
    prctl(PR_SET_DUMPABLE, 0); /* the child's change of user may have reset it for us both */

    if (pid < 0)
        return error_set(err, EAGAIN, "the sandbox is at its limit of %s",
                         failure == ENOMEM ? "memory" : "processes");
    if (!launch->failed)
        return pid;
    return error_set(err, EINVAL, "cannot %s%s: %s",
                     launch->failed == launch->cwd ? "enter the directory " : "", launch->failed,
                     strerrordesc_np(launch->failure));
}

pid_t spawn(const struct frame *request, const struct account *account, const struct tree *tree,
            const int stdio[3], struct error *err)
{
    size_t argc = count_fields(request, FIELD_ARG), variables = count_fields(request, FIELD_ENV);
    const char *cwd = field_get_text(request, FIELD_PATH);
    if (argc == 0 || !cwd)
        return error_set(err, EINVAL, "a command needs a program and a directory");
    if (variables > VARIABLES_MAX)
        return error_set(err, E2BIG, "more than %d environment variables", VARIABLES_MAX);
    cleanup(mem_done) char **words = calloc(SHELL_WORDS + argc + 1, sizeof(char *));
    cleanup(mem_done) char **env = calloc(DEFAULT_VARIABLES + variables + 1, sizeof(char *));
    if (!words || !env)
        return error_memory(err);

    char **word = words + SHELL_WORDS;
    fields_foreach(field, request, FIELD_ARG)
        *word++ = (char *)field.data;

    const char *const defaults[DEFAULT_VARIABLES][2] = {
        { "PATH", DEFAULT_PATH },  { "LANG", "C.UTF-8" },        { "HOME", account->home },
        { "USER", account->name }, { "LOGNAME", account->name }, { "SHELL", account->shell },
    };
    char items[DEFAULT_VARIABLES][sizeof(account->home) + 16];
    for (size_t i = 0; i < DEFAULT_VARIABLES; i++) {
        text_format(items[i], sizeof(items[i]), "%s=%s", defaults[i][0], defaults[i][1]);
        env[i] = items[i];
    }
    fields_foreach(field, request, FIELD_ENV)
        set_variable(env, field.data);

    return run(&(struct launch){ words, env, path_in(env), cwd, account, tree, stdio }, err);
}
