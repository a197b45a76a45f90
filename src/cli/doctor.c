#include "base/fs.h"
#include "base/text.h"
#include "cli/client/connect.h"
#include "cli/client/remote.h"
#include "cli/commands.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define TRIAL_TIMEOUT_MS 10000

static const struct program {
    const char *name, *package, *needed_for;
    bool required;
} programs[] = {
    { "bash", "bash", "every shell command", true },
    { "python3", "python3", "repairing Python" },
    { "node", "nodejs", "repairing JavaScript" },
    { "sudo", "sudo", "becoming root in a sandbox" },
};

static void report(const char *verdict, const char *what, const char *detail)
{
    printf("%-8s %s: %s\n", verdict, what, detail);
}

static int ask_jail(bool *ret_ok, struct error *err)
{
    char path[PATH_MAX];
    if (program_sibling("bothy-jail", path, err) < 0)
        return error_code(err);
    pid_t pid;
    int status;
    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, there would be no status to wait for */
    errno = posix_spawn(&pid, path, NULL, NULL, (char *[]){ path, "--doctor", NULL }, environ);
    if (errno || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_sys(err, "run %s", path);
    if (!WIFEXITED(status))
        return error_set(err, ECHILD, "%s died of signal %d", path, WTERMSIG(status));
    *ret_ok = WEXITSTATUS(status) == 0;
    return 0;
}

static bool check_kernel(void)
{
    struct error err;
    bool ok = false;
    if (ask_jail(&ok, &err) < 0)
        report("MISSING", "kernel features", err.message);
    return ok;
}

/* Sandboxes see only the host's /usr, so a link from there to a home directory does not count. */
static bool find_in_image(const char *name, char ret[static PATH_MAX])
{
    static const char *const directories[] = { "/usr/local/bin", "/usr/bin" };
    for (size_t i = 0; i < ARRAY_LEN(directories); i++) {
        char real[PATH_MAX];
        text_format(ret, PATH_MAX, "%s/%s", directories[i], name);
        if (realpath(ret, real) && text_after(real, "/usr/") && access(real, X_OK) == 0)
            return true;
    }
    return false;
}

static bool check_program(const struct program *program)
{
    char detail[PATH_MAX];
    bool found = find_in_image(program->name, detail);
    if (!found)
        text_format(detail, sizeof(detail), "not under /usr, and needed for %s: apt install %s",
                    program->needed_for, program->package);
    const char *lack = program->required ? "MISSING" : "weaker";
    report(found ? "ok" : lack, program->name, detail);
    return found || !program->required;
}

static int try_sandbox(struct error *err)
{
    cleanup(json_done) json_t *request =
        json_pack("{s:[s,s,s], s:i}", "argv", "bash", "-c", "pwd >probe && cat probe", "timeout_ms",
                  TRIAL_TIMEOUT_MS);
    cleanup(fd_done) int output = memfd_create("output", MFD_CLOEXEC);
    if (!request || output < 0)
        return error_memory(err);
    cleanup(connection_done) struct connection connection = { 0 };
    cleanup(call_done) struct call *exec = NULL;
    struct remote sandbox;
    struct ending ending;
    if (connection_open_private(&connection, err) < 0 ||
        remote_create(&connection.server, NULL, &sandbox, err) < 0 ||
        remote_exec(&sandbox, request, &exec, err) < 0 ||
        remote_follow(exec, output, STDERR_FILENO, &ending, err) < 0)
        return error_code(err);
    char text[32] = { 0 };
    if (ending.exit_code != 0)
        return error_set(err, EIO, "a trial command ended with status %d", ending.exit_code);
    if (pread(output, text, sizeof(text) - 1, 0) < 0 || !streq(text, "/workspace\n"))
        return error_set(err, EIO, "a trial command gave the wrong output");
    return 0;
}

static bool check_sandbox(void)
{
    struct error err;
    fflush(stdout); /* before whatever the server has to say */
    bool ok = try_sandbox(&err) == 0;
    report(ok ? "ok" : "MISSING", "a real sandbox", ok ? "ran a command" : err.message);
    return ok;
}

static int doctor(const struct invocation *in)
{
    (void)in;
    bool ok = check_kernel();
    for (size_t i = 0; i < ARRAY_LEN(programs); i++)
        ok &= check_program(&programs[i]);
    ok &= check_sandbox();
    puts(ok ? "\nSandboxes work here."
            : "\nSandboxes do not work here: see what is missing above.");
    return output_finish(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check that this machine can run sandboxes",
    .details = "Tries each kernel feature, looks for the programs that sandboxes need, and runs a\n"
               "command in a real one. Says what is missing and how to get it. The status is 1 if\n"
               "sandboxes cannot work.\n\n"
               "Examples:\n"
               "  bothy doctor\n"
               "  sudo bothy doctor\n",
    .run = doctor,
};
