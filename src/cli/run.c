#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/network.h"

#include <fcntl.h>

enum {
    FLAG_DIR,
    FLAG_TIMEOUT,
    FLAG_IMAGE,
    FLAG_TYPE,
    FLAG_ENV,
    FLAG_SERVICE,
    FLAG_NETWORK,
};

static int open_sandbox(struct foreground *run, json_t *fields, bool *ret_bad_input,
                        struct error *err)
{
    pthread_mutex_lock(&run->lock);
    run->throwaway = true;
    int r = connection_open(&run->connection, err);
    if (r == 0)
        r = remote_create(&run->connection.server, fields, &run->sandbox, err);
    *ret_bad_input = r == -EINVAL;
    pthread_mutex_unlock(&run->lock);
    return r;
}

static int upload(struct foreground *run, int dir_fd, const char *name, struct error *err)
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

static int run_main(const struct invocation *in)
{
    struct error err;
    cleanup(json_done) json_t *request = NULL, *fields = json_object();
    if (command_request(in, in->operands, &request, &err) < 0 ||
        set_text(fields, "image", in, FLAG_IMAGE, &err) < 0 ||
        set_text(fields, "instance_type", in, FLAG_TYPE, &err) < 0 ||
        set_pairs(fields, "env", in, FLAG_ENV, true, &err) < 0 ||
        set_list(fields, "services", in->repeated[FLAG_SERVICE], &err) < 0 ||
        set_network(fields, in, FLAG_NETWORK, &err) < 0)
        return usage_error(in->command, "%s", err.message);
    const char *dir = in->values[FLAG_DIR];
    cleanup(fd_done) int dir_fd = dir ? open(dir, O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir && dir_fd < 0)
        return usage_error(in->command, "--dir %s: %s", dir, strerror(errno));

    struct foreground *run = foreground_begin(&err);
    if (!run)
        return command_failed(EXIT_RUN_FAILED, err.message);
    bool bad_input = false;
    if (open_sandbox(run, fields, &bad_input, &err) < 0 ||
        (dir && upload(run, dir_fd, dir, &err) < 0)) {
        foreground_leave(run, err.message);
        return bad_input ? EXIT_USAGE : EXIT_RUN_FAILED;
    }
    return foreground_run(run, request, false);
}

const struct command command_run = {
    .name = "run",
    .summary = "Run one command in a fresh sandbox",
    .flags = {
        [FLAG_DIR] = { "--dir", "DIR", "start with a copy of DIR as /workspace" },
        [FLAG_TIMEOUT] = { "--timeout", "SECONDS", "end the command after this long" },
        [FLAG_IMAGE] = { "--image", "IMAGE", "what it starts from (host); others need BOTHY_URL" },
        [FLAG_TYPE] = FLAG_FOR_TYPE,
        [FLAG_ENV] = FLAG_FOR_ENV,
        [FLAG_SERVICE] = FLAG_FOR_SERVICE,
        [FLAG_NETWORK] = NETWORK_FLAGS,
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
               "  bothy run --allow pypi.org -- curl -I https://pypi.org\n"
               "  bothy run -- sort < names.txt\n",
    .run = run_main,
};
