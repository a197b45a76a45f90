#include "guest/process.h"

#include "base/fs.h"
#include "base/text.h"
#include "guest/room.h"
#include "guest/spawn.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

#define TIMEOUT_GRACE_MS 1000 /* clients hang up five seconds after their timeout */
#define ENDING_CHECK_MS 20
#define HANG_UP_GRACE_MS 1000
#define PIPE_DEFAULT_SIZE (64 * KIB)
#define TERMINAL_BUFFERED_MAX (128 * KIB)

/* Of finished background processes, the latest are kept. */
#define KEPT_MAX 256
#define KEPT_OUTPUT_MAX (16 * MIB)
#define REJOINABLE_KEPT_MAX 64 /* besides those, and without their output */
#define MEMO_KEPT_MAX (16 * KIB)

struct process *processes;
static size_t process_count;
static int64_t clock_stopped_at; /* or 0 */

static uint64_t oom_kills(void)
{
    static const char label[] = "\noom_kill ";
    char text[512];
    ssize_t len = pread(GUEST_FD_OOM, text, sizeof(text) - 1, 0);
    text[MAX(len, 0)] = '\0';
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static void process_free(struct process **pointer)
{
    cleanup(mem_done) struct process *process = take_ptr(pointer);
    if (!process)
        return;
    for (int i = 0; i < STREAMS; i++) {
        fd_done(&process->streams[i].fd);
        ring_done(&process->streams[i].ring);
    }
    fd_done(&process->input_fd);
    buf_done(&process->input);
    capture_done(&process->capture);
    free(process->label);
    free(process->memo);
}

/* Our end is the reading one if `reading`. The user owns it, or /dev/stdout could not be opened. */
static int make_pipe(const struct account *account, bool reading, int *ours, int *theirs,
                     struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "make a pipe");
    *ours = ends[!reading];
    *theirs = ends[reading];
    if (fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 || fchown(*ours, account->uid, (gid_t)-1) < 0)
        return error_sys(err, "set up a pipe");
    return 0;
}

static int make_pipes(struct process *process, const struct account *account, int stdio[3],
                      struct error *err)
{
    if (process->input.len == 0 && process->input_ends)
        stdio[0] = fcntl(STDIN_FILENO /* /dev/null */, F_DUPFD_CLOEXEC, 3);
    else if (make_pipe(account, false, &process->input_fd, &stdio[0], err) < 0)
        return error_code(err);
    if (make_pipe(account, true, &process->streams[STREAM_OUT].fd, &stdio[1], err) < 0)
        return error_code(err);
    return make_pipe(account, true, &process->streams[STREAM_ERR].fd, &stdio[2], err);
}

int process_resize(const struct process *process, const struct frame *size, struct error *err)
{
    struct winsize window = {
        .ws_row = (unsigned short)field_get_number(size, FIELD_ROWS),
        .ws_col = (unsigned short)field_get_number(size, FIELD_COLUMNS),
    };
    if (process->input_fd >= 0 && ioctl(process->input_fd, TIOCSWINSZ, &window) < 0)
        return error_sys(err, "resize the terminal");
    return 0;
}

static int make_terminal(struct process *process, const struct account *account, int stdio[3],
                         struct error *err)
{
    int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 && errno == ENOSPC)
        return error_set(err, EAGAIN, "the sandbox has its limit of terminals");
    process->streams[STREAM_OUT].fd = master;
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 || tcgetattr(master, &modes) < 0)
        return error_sys(err, "open a terminal");
    modes.c_iflag |= IUTF8;
    process->input_fd = fcntl(master, F_DUPFD_CLOEXEC, 3);
    for (int i = 0; i < 3; i++)
        stdio[i] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (process->input_fd < 0 || tcsetattr(master, TCSANOW, &modes) < 0 ||
        fchown(stdio[0], account->uid, (gid_t)-1) < 0)
        return error_sys(err, "set up a terminal");
    return 0;
}

static void spawn_done(struct spawn *what)
{
    for (int i = 0; i < 3; i++)
        fd_done(&what->stdio[i]);
}

static int launch(struct process *process, const struct frame *request, struct error *err)
{
    struct account account;
    if (account_find(field_get_text(request, FIELD_USER), &account, err) < 0) {
        err->code = field_get_number(request, FIELD_LOGIN) ? EKEYREJECTED : err->code;
        return error_code(err);
    }
    const char *memo = field_get_text(request, FIELD_MEMO);
    if (memo && !(process->memo = strdup(memo)))
        return error_memory(err);
    fields_foreach(field, request, FIELD_INPUT)
        buf_add(&process->input, field.data, field.len);
    if (buf_check(&process->input, err) < 0)
        return error_code(err);

    cleanup(spawn_done) struct spawn what = {
        request, &account, &process->tree, { -1, -1, -1 }, process->terminal,
    };
    if ((process->terminal ? make_terminal : make_pipes)(process, &account, what.stdio, err) < 0 ||
        (process->terminal && process_resize(process, request, err) < 0))
        return error_code(err);
    process->pid = spawn(&what, &process->capture, err);
    return MIN(process->pid, 0);
}

int process_add(const char *id, const char *label, struct process **ret, struct error *err)
{
    if (!id || strlen(id) >= GUEST_NAME_SIZE)
        return error_set(err, EINVAL, "the process's id is missing or too long");
    const struct process *namesake = process_find(id);
    if (namesake && !namesake->ended_ms && !namesake->foreground)
        return error_set(err, EEXIST, "a process with the id \"%s\" is running", id);
    if (process_count == PROCESSES_MAX)
        return error_set(err, EAGAIN, "the sandbox has its limit of %d commands", PROCESSES_MAX);
    struct process *process = malloc(sizeof(*process));
    if (!process)
        return error_memory(err);
    *process = (struct process){
        .next = processes,
        .label = label ? strndup(label, GUEST_LABEL_SIZE - 1) : NULL,
        .tree = tree_new(),
        .streams = { { .fd = -1, .hold = HOLD_NONE }, { .fd = -1, .hold = HOLD_NONE } },
        .input_fd = -1,
        .input.limit = GUEST_REQUEST_MAX,
        .timeout_at = NEVER,
        .kill_at = NEVER,
    };
    text_copy(process->id, sizeof(process->id), id);
    process_count++;
    *ret = processes = process;
    return 0;
}

static void unlink_process(struct process **link)
{
    struct process *process = *link;
    *link = process->next;
    process_count--;
    process_free(&process);
}

static void succeed(struct process *next, uint64_t series)
{
    for (struct process *process = processes; series && process; process = process->next) {
        if (process->series != series)
            continue;
        process->series = 0;
        process->background = false;
        process->accounted = true;
    }
    next->series = series;
}

int process_start(const struct frame *request, struct process **ret, struct error *err)
{
    const char *id = field_get_text(request, FIELD_ID);
    struct process *namesake = process_find(id), *process;
    if (process_add(id, field_get_text(request, FIELD_LABEL), &process, err) < 0)
        return error_code(err);
    uint64_t timeout = field_get_number(request, FIELD_TIMEOUT_MS);
    if (timeout && timeout < NEVER / 2)
        process->timeout_at = clock_ms() + (int64_t)timeout;
    process->background = field_get_number(request, FIELD_BACKGROUND);
    process->dispensable = field_get_number(request, FIELD_DISPENSABLE);
    process->rejoinable = field_get_number(request, FIELD_REJOINABLE);
    process->terminal = field_get_number(request, FIELD_COLUMNS);
    process->input_ends = !process->terminal && !field_get_number(request, FIELD_KEEP_STDIN);
    process->oom_kills = oom_kills();
    process->started_ms = clock_wall_ms();
    if (launch(process, request, err) < 0) {
        unlink_process(&processes);
        return error_code(err);
    }
    if (namesake)
        namesake->background = false;
    succeed(process, field_get_number(request, FIELD_SERIES));
    *ret = process;
    return 0;
}

bool process_is_listed(const struct process *process)
{
    return process->background || !process->ended_ms;
}

struct process *process_find(const char *id)
{
    struct process *process = processes;
    while (process &&
           !(id && streq(process->id, id) && (process_is_listed(process) || process->rejoinable)))
        process = process->next;
    return process;
}

bool process_finished(const struct process *process)
{
    return process->reaped && process->kill_at == NEVER && process->streams[STREAM_OUT].fd < 0 &&
           process->streams[STREAM_ERR].fd < 0;
}

static bool is_dispensable(struct tree tree)
{
    for (const struct process *process = processes; process; process = process->next)
        if (process->tree.mark == tree.mark)
            return process->dispensable;
    return false;
}

bool processes_are_dispensable(void)
{
    return trees_all(is_dispensable);
}

static size_t signal_all(struct process *process, int signal)
{
    /* A group is signalled at one instant, which a fork bomb cannot outrun. */
    if (signal == SIGKILL && !process->reaped)
        kill(-process->pid, signal);
    if (process->foreground) {
        if (signal == SIGKILL)
            kill(-process->foreground, signal);
        return signal == 0 && kill(-process->foreground, 0) == 0;
    }
    return tree_signal(&process->tree, signal);
}

void process_end(struct process *process, int grace_ms)
{
    process->foreground = 0;
    process->slain = false;
    if (process->kill_at == NEVER && grace_ms > 0)
        signal_all(process, SIGTERM);
    process->kill_at = MIN(process->kill_at, clock_ms() + grace_ms);
}

static void close_terminal(struct process *process)
{
    fd_done(&process->streams[STREAM_OUT].fd);
    fd_done(&process->input_fd);
    buf_done(&process->input);
    process->input_at = 0;
}

void process_hang_up(struct process *process)
{
    if (process->reaped || process->kill_at != NEVER)
        return;
    pid_t foreground = tcgetpgrp(process->input_fd);
    process->foreground = foreground > 1 ? foreground : process->pid;
    process->kill_at = clock_ms() + HANG_UP_GRACE_MS;
    close_terminal(process);
}

static size_t room_in(const struct stream *stream)
{
    return stream->hold == HOLD_NONE ? RING_SIZE : stream->hold + RING_SIZE - stream->ring.end;
}

bool stream_has_room(const struct stream *stream)
{
    return stream->fd >= 0 && room_in(stream) > 0;
}

void stream_read(struct stream *stream)
{
    ssize_t n = ring_fill(&stream->ring, stream->fd, room_in(stream));
    if (n == 0 || (n < 0 && errno != EAGAIN && errno != ENOMEM))
        fd_done(&stream->fd);
    /* Only a busy pipe is widened, since a user may have only so many wide ones. */
    if (n == PIPE_DEFAULT_SIZE && !stream->widened) {
        fcntl(stream->fd, F_SETPIPE_SZ, (int)GUEST_CHUNK_MAX);
        stream->widened = true;
    }
}

void process_write_input(struct process *process)
{
    size_t left = process->input.len - process->input_at;
    ssize_t n = left ? write(process->input_fd, process->input.data + process->input_at, left) : 0;
    if (n < 0 && errno == EAGAIN)
        return;
    process->input_at += n < 0 ? left : (size_t)n;
    if (process->input_at < process->input.len / 2 + process->input.len % 2)
        return; /* moving the rest down after every write would take quadratic time */
    buf_drop(&process->input, process->input_at);
    process->input_at = 0;
    if (process->input.len == 0 && (n < 0 || process->input_ends)) {
        fd_done(&process->input_fd);
        buf_done(&process->input);
    }
}

/* The kernel gives only a count of its kills. A failure after one is put down to it, unless another
 * command has died of that kill. */
static void blame_memory(struct process *failed)
{
    uint64_t kills = oom_kills();
    failed->out_of_memory = kills > failed->oom_kills;
    if (!failed->out_of_memory || failed->code != 128 + SIGKILL)
        return;
    for (struct process *other = processes; other; other = other->next)
        other->oom_kills = MIN(other->oom_kills + 1, kills);
}

void processes_reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        for (struct process *process = processes; process; process = process->next) {
            if (process->pid != pid || process->reaped || WIFSTOPPED(status))
                continue;
            process->reaped = true;
            process->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
            process->code = process->signal ? 128 + process->signal : WEXITSTATUS(status);
            process->drain_to = process->streams[STREAM_OUT].ring.end + TERMINAL_BUFFERED_MAX;
            if (process->capture)
                capture_apply(process->capture);
            capture_done(&process->capture);
            if (status != 0)
                blame_memory(process);
            process->disk_full = status != 0 && !process->killed && room_is_gone();
        }
    }
}

/* Once its tree is gone and its pipes are empty, whatever holds them open is a stranger, and is not
 * waited for. */
static void tend_ending(struct process *process, int64_t now)
{
    if (!process->slain &&
        (signal_all(process, now >= process->kill_at ? SIGKILL : 0) > 0 || !process->reaped))
        return;
    process->slain = true;
    for (int i = 0; i < STREAMS; i++) {
        int unread = 0;
        if (ioctl(process->streams[i].fd, FIONREAD, &unread) == 0 && unread > 0)
            return;
        fd_done(&process->streams[i].fd);
    }
    process->kill_at = NEVER;
}

/* A terminal ends with its shell, whatever jobs still have it open. Only a read can tell that
 * nothing is left on its way through the kernel. */
static void drain_terminal(struct process *process)
{
    struct stream *stream = &process->streams[STREAM_OUT];
    while (stream->fd >= 0 && stream->ring.end < process->drain_to) {
        uint64_t before = stream->ring.end;
        if (!stream_has_room(stream))
            return;
        stream_read(stream);
        if (stream->ring.end == before)
            break;
    }
    close_terminal(process);
}

/* Returns when it needs tending again. */
static int64_t tend(struct process *process, int64_t now)
{
    if (now >= process->timeout_at && !process_finished(process)) {
        process->timed_out = true;
        process->timeout_at = NEVER;
        process_end(process, process->rejoinable ? 0 : TIMEOUT_GRACE_MS);
    }
    if (process->terminal && process->reaped)
        drain_terminal(process);
    bool news = process->kill_at != NEVER || !process->ended_ms;
    if (process->kill_at != NEVER)
        tend_ending(process, now);
    if (news && process_finished(process)) {
        if (!process->ended_ms)
            process->ended_ms = clock_wall_ms();
        process->timeout_at = NEVER;
        fd_done(&process->input_fd);
        buf_done(&process->input);
        process->input_at = 0;
        return now; /* for its clients to hear of it */
    }
    bool draining = process->terminal && process->reaped && !process->ended_ms;
    return process->kill_at != NEVER || draining ? now + ENDING_CHECK_MS : process->timeout_at;
}

/* Returns whether too much was being kept. */
static bool forget_oldest(void)
{
    size_t count = 0, output = 0;
    struct process *oldest = NULL;
    for (struct process *process = processes; process; process = process->next) {
        if (!process->background || !process->ended_ms)
            continue;
        count++;
        for (int i = 0; i < STREAMS; i++)
            output += process->streams[i].ring.end - ring_start(&process->streams[i].ring);
        if (!oldest || process->ended_ms <= oldest->ended_ms)
            oldest = process;
    }
    if (!oldest || (count <= KEPT_MAX && output <= KEPT_OUTPUT_MAX))
        return false;
    oldest->background = false;
    return true;
}

/* Of a finished process that nobody watches. `count` is of the later ones that were kept so. */
static void keep_for_rejoining(struct process *process, size_t *count)
{
    if (process->memo && strnlen(process->memo, MEMO_KEPT_MAX) == MEMO_KEPT_MAX)
        free(take_ptr(&process->memo));
    process->background |= !process->accounted || process->series;
    process->accounted = true;
    if (process->background)
        return;
    for (int i = 0; i < STREAMS; i++) {
        struct ring *ring = &process->streams[i].ring;
        ring_done(ring);
        ring->first = ring->end;
    }
    process->rejoinable = ++*count <= REJOINABLE_KEPT_MAX;
}

void processes_stop_clock(bool stopped)
{
    if (stopped == (clock_stopped_at != 0))
        return;
    int64_t lost = stopped ? 0 : clock_ms() - clock_stopped_at;
    clock_stopped_at = stopped ? clock_ms() : 0;
    for (struct process *process = processes; process; process = process->next) {
        process->timeout_at += process->timeout_at == NEVER ? 0 : lost;
        process->kill_at += process->kill_at == NEVER ? 0 : lost;
    }
}

int64_t processes_tend(void)
{
    if (clock_stopped_at)
        return NEVER;
    int64_t now = clock_ms(), next = NEVER;
    size_t kept = 0;
    for (struct process **link = &processes, *process; (process = *link);) {
        int64_t due = tend(process, now);
        next = MIN(next, due);
        bool idle = process_finished(process) && process->clients == 0;
        if (idle && process->rejoinable)
            keep_for_rejoining(process, &kept);
        if (idle && !process->background && !process->rejoinable)
            unlink_process(link);
        else
            link = &process->next;
    }
    while (forget_oldest())
        continue;
    return next;
}
