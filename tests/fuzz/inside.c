/* The guest's own side: requests, mementos, and the state that a session's shell reports. Nothing
 * is run or signalled, and no file is touched. */
#include "fuzz.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static pid_t pretend_exit(int *ret_status);

static int signal_nobody(maybe_unused pid_t pid, maybe_unused int signal)
{
    errno = ESRCH;
    return -1;
}

#define kill signal_nobody
#define waitpid(pid, status, flags) pretend_exit(status)
#define accept4(connection, address, len, flags) (connection)

/* The daemon has these names too. */
#define account_find find_own_account
#define process_resize guest_process_resize
#define process_start guest_process_start
#define session_create guest_session_create
#define session_delete guest_session_delete
#define worker_start start_no_worker

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "guest/client.c"
#include "guest/environment.c"
#include "guest/process.c"
#include "guest/record.c"
#include "guest/requests.c"
#include "guest/ring.c"
#include "guest/room.c"
#include "guest/session.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define CONNECTIONS_MAX 16
#define NESTING_MAX 3
#define TURNS 3 /* of the guest's loop, after each connection */

/* ---- In place of the rest of the guest. */

struct tree tree_new(void)
{
    return (struct tree){ 0 };
}

size_t tree_signal(maybe_unused const struct tree *tree, maybe_unused int signal)
{
    return 0;
}

bool trees_all(bool (*holds)(struct tree))
{
    return holds(tree_new());
}

void trees_name(maybe_unused struct buf *out)
{
}

int account_find(maybe_unused const char *spec, struct account *ret, maybe_unused struct error *err)
{
    *ret = (struct account){ geteuid(), getegid() };
    return 0;
}

int worker_start(maybe_unused struct channel *channel, maybe_unused const struct frame *request,
                 struct error *err)
{
    return error_set(err, ENOSYS, "there are no workers");
}

int sockets_give_wires(struct client *client, const struct frame *request, struct error *err)
{
    return worker_start(&client->channel, request, err);
}

int sockets_give_new(struct client *client, const struct frame *request, struct error *err)
{
    return worker_start(&client->channel, request, err);
}

struct buf error_fields(maybe_unused const struct error *err)
{
    return (struct buf){ 0 };
}

/* A command prints its first argument. In a session, it reports its CALL_ENV as its state. */
pid_t spawn(const struct spawn *what, struct capture **ret_capture, struct error *err)
{
    const struct frame *request = what->request;
    const char *said = field_get_text(request, FIELD_ARG) ?: "";
    const char *id = field_get_text(request, FIELD_SESSION);
    struct session *session = NULL;
    if (id && session_get(id, &session, err) < 0)
        return error_code(err);
    REQUIRE(write(what->stdio[STDOUT_FILENO], said, strnlen(said, KIB)) >= 0);
    if (session) {
        cleanup(environment_done) struct environment env = environment_make();
        packed_foreach(item, buf_str(&session->changes), session->changes.len)
            environment_apply(&env, item);
        REQUIRE(capture_begin(session, "/", &env, ret_capture, err) == 0);
        fields_foreach(field, request, FIELD_CALL_ENV)
            REQUIRE(write((*ret_capture)->fd, field.data, field.len + 1) >= 0);
    }
    return (pid_t)process_count + 1;
}

/* One with a label runs until it is ended. */
static pid_t pretend_exit(int *ret_status)
{
    *ret_status = W_EXITCODE(1, 0);
    for (const struct process *process = processes; process; process = process->next)
        if (!process->reaped && (!process->label || process->kill_at != NEVER))
            return process->pid;
    return 0;
}

/* ---- The target. */

/* A line is a number, which is a frame's type or within one a field's tag, and then "=TEXT",
 * "#NUMBER", or "{" with fields on the lines up to "}". Lengths are thus right, as a fuzzer's
 * seldom are; wrong ones are for the target `guest`. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX */
static void encode(char **lines, int depth, struct buf *out)
{
    for (char *line; (line = strsep(lines, "\n")) && *line != '}';) {
        BUF(body);
        uint32_t tag = (uint32_t)strtoul(line, &line, 10);
        if (*line == '=')
            buf_adds(&body, line + 1);
        else if (*line == '#')
            buf_add(&body, &(uint64_t){ strtoull(line + 1, NULL, 10) }, sizeof(uint64_t));
        else if (*line == '{' && depth < NESTING_MAX)
            encode(lines, depth + 1, &body);
        else
            continue;
        field_add(out, tag, body.data, body.len);
        buf_truncate(out, out->len - (depth == 0)); /* a frame has no NUL */
    }
}

static void turn(void)
{
    clients_serve();
    processes_tend();
    for (struct process *process = processes; process; process = process->next) {
        for (int i = 0; i < STREAMS; i++)
            if (stream_has_room(&process->streams[i]))
                stream_read(&process->streams[i]);
        if (process->input.len > 0)
            process_write_input(process);
    }
    processes_reap();
}

/* Ends all that there is, and leaves its memento. */
static void fall_asleep(struct buf *memento)
{
    memento_write(memento);
    for (struct client *client = clients; client; client = client->next)
        client_close(client);
    clients_serve();
    while (processes)
        unlink_process(&processes);
    while (sessions)
        REQUIRE(session_delete(sessions->id, ERR) == 0);
    processes_stop_clock(false);
    REQUIRE(!clients && !memento->error);
}

static void wake_and_sleep(const struct buf *memento, struct buf *next)
{
    REQUIRE(memento_read(&(struct frame){ GUEST_RECALL, memento->data, memento->len }, ERR) == 0);
    fall_asleep(next);
}

/* One part for each connection. */
FUZZ(guest_requests, "guest/requests.c guest/client.c guest/process.c guest/record.c "
                     "guest/session.c guest/ring.c guest/environment.c")
{
    for (int i = 0; i < CONNECTIONS_MAX && in.len > 0; i++) {
        BUF(frames);
        char *lines = next_text(&in);
        encode(&lines, 0, &frames);
        clients_accept(
            socket_with((struct input){ buf_str(&frames), MIN(frames.len, 64 * KIB) }, NULL));
        for (int turns = 0; turns < TURNS; turns++)
            turn();
    }

    /* A guest takes back whatever it wrote, and further sleeps change nothing. */
    BUF(first);
    BUF(second);
    BUF(third);
    fall_asleep(&first);
    wake_and_sleep(&first, &second);
    wake_and_sleep(&second, &third);
    REQUIRE(same_bytes(input_of(&second), input_of(&third)));
    return third.len > 0;
}
