/* bothy, the command line. It links nothing heavy, so that it starts in about a millisecond. */
#include "base/suggest.h"
#include "base/text.h"
#include "cli/commands.h"

#include <fcntl.h>
#include <stdio.h>

static const struct command *const commands[] = {
    &command_run,        &command_create,  &command_ls,           &command_exec,
    &command_shell,      &command_cp,      &command_ps,           &command_logs,
    &command_kill,       &command_expose,  &command_port_forward, &command_network,
    &command_sleep,      &command_pause,   &command_resume,       &command_rm,
    &command_checkpoint, &command_history, &command_diff,         &command_restore,
    &command_fork,       &command_app,     &command_deploy,       &command_rollback,
    &command_mount,      &command_unmount, &command_agent,        &command_delegate,
    &command_build,      &command_repair,  &command_improve,      &command_lab,
    &command_mcp,        &command_apply,   &command_image,        &command_remote,
    &command_services,   &command_serve,   &command_console,      &command_drain,
    &command_node,       &command_key,     &command_gc,           &command_fsck,
    &command_backup,     &command_migrate, &command_doctor,       &command_env,
};

static void print_overview(FILE *to)
{
    fputs("Usage: bothy COMMAND [ARGUMENTS]\n\n"
          "A self-hosted computer for AI agents.\n\n",
          to);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        fprintf(to, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  bothy run -- python3 -c 'print(6 * 7)'\n"
          "  bothy create --name dev && bothy shell dev\n"
          "  bothy repair examples/delivery-quote\n"
          "  bothy serve --listen 127.0.0.1:8787\n\n"
          "'bothy COMMAND --help' describes a command; 'bothy --version' prints the version.\n",
          to);
}

/* Or the first socket that we open would become a standard stream. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            abort();
}

static int dispatch(int argc, char **argv)
{
    struct suggestion suggestion = { .typed = argv[0] };
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (streq(argv[0], commands[i]->name))
            return command_main(commands[i], argc, argv);
        suggestion_offer(&suggestion, commands[i]->name);
    }
    suggestion_offer(&suggestion, "--help");
    suggestion_offer(&suggestion, "--version");
    const char *kind = argv[0][0] == '-' ? "flag" : "command";
    if (suggestion.best)
        return usage_error(NULL, "unknown %s %s; did you mean %s?", kind, argv[0], suggestion.best);
    return usage_error(NULL, "unknown %s %s", kind, argv[0]);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (streq(argv[1], "--version")) {
        puts("bothy " BOTHY_VERSION);
        return output_finish(EXIT_SUCCESS);
    }
    if (streq(argv[1], "help") && argc > 2)
        return dispatch(2, (char *[]){ argv[2], "--help", NULL });
    if (streq(argv[1], "help") || streq(argv[1], "--help") || streq(argv[1], "-h")) {
        print_overview(stdout);
        return output_finish(EXIT_SUCCESS);
    }
    command_guess_json(argv);
    return dispatch(argc - 1, argv + 1);
}
