/* An image's start command and ready check. The first caller after each start runs them, and other
 * callers wait. The sandbox's lock is not held meanwhile, so it can be deleted at any moment. */
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/image.h"
#include "sandbox/internal.h"
#include "sandbox/process.h"

#include <poll.h>

#define START_ID "image-start" /* among the background processes */
#define UNCHECKED_WAIT_MS 1000 /* for a start command to end, if there is no check to ask */
#define RETRY_MIN_MS 5
#define RETRY_MAX_MS 250
#define TAIL_MAX 350 /* two must fit in an error */

/* The commands that boot a sandbox are calls on it too, and must not wait for themselves. */
static _Thread_local const struct sandbox *booting;

struct command {
    struct process *process; /* NULL unless it runs */
    struct process_exit exit;
    struct buf tail;
};

static void command_done(struct command *command)
{
    process_done(&command->process);
    buf_done(&command->tail);
}

/* It exists from a start until the boot has ended, for a server that takes over in between. */
static void marker_of(const char *id, char ret[static 64])
{
    text_format(ret, 64, "sockets/%s.booting", id);
}

int boot_expect(struct sandbox *sandbox, struct error *err)
{
    if (!json_object_get(sandbox->config, "start") && !json_object_get(sandbox->config, "ready"))
        return 0;
    char marker[64];
    marker_of(sandbox->row.id, marker);
    sandbox->unready = true;
    return file_write(AT_FDCWD, marker, "", 0, 0600, err);
}

bool boot_forget(const char *id)
{
    char marker[64];
    marker_of(id, marker);
    return unlink(marker) == 0;
}

bool boot_is_due(const struct sandbox *sandbox)
{
    return sandbox->unready && booting != sandbox;
}

static int launch(struct sandbox *sandbox, const json_t *words, bool lasting,
                  struct command *command, struct error *err)
{
    cleanup(mem_done) const char **argv = json_texts(words);
    if (!argv)
        return error_memory(err);
    buf_clear(&command->tail);
    struct process_spec spec = {
        .argv = argv,
        .id = lasting ? START_ID : NULL,
        .background = lasting,
        .kill_on_close = !lasting,
    };
    int r = process_start(sandbox, &spec, &command->process, err);
    if (r < 0 || !lasting)
        return r;
    process_done(&command->process);
    return process_watch(sandbox, START_ID, &(struct process_watch){ .follow = true },
                         &command->process, err);
}

/* Takes one event, if there is one. Returns how many. */
static int attend(struct command *command, struct error *err)
{
    struct process_event event;
    int r = command->process ? process_next(command->process, 0, &event, err) : -ETIMEDOUT;
    if (r < 0)
        return r == -ETIMEDOUT ? 0 : r;
    if (event.kind == PROCESS_EXIT) {
        command->exit = event.exit;
        process_done(&command->process);
        return 1;
    }
    if (event.kind != PROCESS_STDOUT && event.kind != PROCESS_STDERR)
        return 1;
    struct buf *tail = &command->tail;
    size_t len = MIN(event.len, TAIL_MAX);
    buf_drop(tail, tail->len - MIN(tail->len, TAIL_MAX - len));
    buf_add(tail, event.data + event.len - len, len);
    return 1;
}

/* Collects output until `awaited` (which may be NULL) ends or the deadline passes. */
static int follow(struct command *start, struct command *check, const struct command *awaited,
                  int64_t deadline, struct error *err)
{
    while ((!awaited || awaited->process) && clock_ms() < deadline) {
        int first = attend(start, err), second = first < 0 ? first : attend(check, err);
        if (second < 0)
            return second;
        if (start->exit.code != 0)
            return error_set(err, EHOSTDOWN, "the image's start command exited with %d: %s",
                             start->exit.code, buf_str(&start->tail));
        struct pollfd fds[] = {
            { start->process ? process_fd(start->process) : -1, POLLIN },
            { check->process ? process_fd(check->process) : -1, POLLIN },
        };
        if (first + second == 0)
            poll(fds, ARRAY_LEN(fds), deadline_left(deadline));
    }
    return 0;
}

static int run_commands(struct sandbox *sandbox, struct error *err)
{
    const json_t *start_words = json_object_get(sandbox->config, "start");
    const json_t *check_words = json_object_get(sandbox->config, "ready");
    json_int_t limit_s = json_int(sandbox->config, "ready_timeout_s");
    limit_s = limit_s ? limit_s : IMAGE_READY_DEFAULT_S;
    int64_t deadline = clock_ms() + limit_s * 1000;

    cleanup(command_done) struct command start = { .tail.limit = TAIL_MAX };
    cleanup(command_done) struct command check = { .tail.limit = TAIL_MAX };
    if (start_words && launch(sandbox, start_words, true, &start, err) < 0)
        return error_wrap(err, "the image's start command");
    if (!check_words)
        return follow(&start, &check, &start, clock_ms() + UNCHECKED_WAIT_MS, err);

    for (int pause = RETRY_MIN_MS; clock_ms() < deadline; pause = MIN(pause * 2, RETRY_MAX_MS)) {
        if (launch(sandbox, check_words, false, &check, err) < 0)
            return error_wrap(err, "the image's ready check");
        if (follow(&start, &check, &check, deadline, err) < 0)
            return error_code(err);
        if (!check.process && check.exit.code == 0)
            return 0;
        if (follow(&start, &check, NULL, MIN(clock_ms() + pause, deadline), err) < 0)
            return error_code(err);
    }
    return error_set(err, EHOSTDOWN, "the image's ready check did not pass in %d s: %s%s%s",
                     (int)limit_s, buf_str(&check.tail),
                     start.tail.len ? "\nthe start command's last output: " : "",
                     buf_str(&start.tail));
}

static void give_up(struct sandbox *sandbox)
{
    HOLD(&sandbox->lock);
    struct error err;
    if (sandbox->awake && sandbox_halt(sandbox, &err) < 0)
        log_warn("sandbox %s: %s", sandbox->row.id, err.message);
}

int boot_run(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->boot_lock);
    if (!sandbox->unready)
        return 0;
    booting = sandbox;
    int r = run_commands(sandbox, err);
    booting = NULL;
    if (r == 0) {
        boot_forget(sandbox->row.id);
        sandbox->unready = false;
        return 0;
    }
    give_up(sandbox); /* so that the next call starts afresh */
    if (r == -EIDRM || r == -EAGAIN || r == -ECOMM)
        return r;
    return error_set(err, EHOSTDOWN, "the sandbox could not be started: %s", err->message);
}
