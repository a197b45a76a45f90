#include "guest/process.h"

#include "base/fs.h"
#include "base/text.h"
#include "guest/spawn.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#define TIMEOUT_GRACE_MS 1000 /* clients hang up five seconds after their timeout */
#define ENDING_CHECK_MS 20
#define PIPE_DEFAULT_SIZE (64 * KIB)

struct process *processes;
static size_t process_count;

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

static int launch(struct process *process, const struct frame *request, struct error *err)
{
    struct account account;
    if (account_find(field_get_text(request, FIELD_USER), &account, err) < 0)
        return error_code(err);
    cleanup(fd_done) int in = -1;
    cleanup(fd_done) int out = -1;
    cleanup(fd_done) int errors = -1;
    bool has_input = process->input.len > 0 || !process->input_ends;
    if ((has_input && make_pipe(&account, false, &process->input_fd, &in, err) < 0) ||
        make_pipe(&account, true, &process->streams[STREAM_OUT].fd, &out, err) < 0 ||
        make_pipe(&account, true, &process->streams[STREAM_ERR].fd, &errors, err) < 0)
        return error_code(err);
    int stdio[] = { has_input ? in : STDIN_FILENO /* /dev/null */, out, errors };
    process->pid = spawn(request, &account, &process->tree, stdio, err);
    return MIN(process->pid, 0);
}

int process_start(const struct frame *request, struct process **ret, struct error *err)
{
    const char *id = field_get_text(request, FIELD_ID);
    if (!id || !id_valid(id) || process_find(id))
        return error_set(err, EINVAL, "the command's id is malformed or in use");
    if (process_count == PROCESSES_MAX)
        return error_set(err, EAGAIN, "the sandbox is running %d commands", PROCESSES_MAX);
    cleanup(process_free) struct process *process = malloc(sizeof(*process));
    if (!process)
        return error_memory(err);

    uint64_t timeout = field_get_number(request, FIELD_TIMEOUT_MS);
    *process = (struct process){
        .next = processes,
        .tree = tree_new(),
        .streams = { { .fd = -1, .hold = HOLD_NONE }, { .fd = -1, .hold = HOLD_NONE } },
        .input_fd = -1,
        .input.limit = GUEST_REQUEST_MAX,
        .input_ends = !field_get_number(request, FIELD_KEEP_STDIN),
        .timeout_at = timeout && timeout < NEVER / 2 ? clock_ms() + (int64_t)timeout : NEVER,
        .kill_at = NEVER,
        .oom_kills = oom_kills(),
    };
    text_copy(process->id, sizeof(process->id), id);
    fields_foreach(field, request, FIELD_INPUT)
        buf_add(&process->input, field.data, field.len);
    if (buf_check(&process->input, err) < 0 || launch(process, request, err) < 0)
        return error_code(err);
    process_count++;
    *ret = processes = take_ptr(&process);
    return 0;
}

struct process *process_find(const char *id)
{
    struct process *process = processes;
    while (process && !(id && streq(process->id, id)))
        process = process->next;
    return process;
}

bool process_finished(const struct process *process)
{
    return process->reaped && process->kill_at == NEVER && process->streams[STREAM_OUT].fd < 0 &&
           process->streams[STREAM_ERR].fd < 0;
}

static size_t signal_all(struct process *process, int signal)
{
    /* A group is signalled at one instant, which a fork bomb cannot outrun. */
    if (signal == SIGKILL && !process->reaped)
        kill(-process->pid, signal);
    return tree_signal(&process->tree, signal);
}

void process_end(struct process *process, int grace_ms)
{
    if (process->kill_at == NEVER && grace_ms > 0)
        signal_all(process, SIGTERM);
    process->kill_at = MIN(process->kill_at, clock_ms() + grace_ms);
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
    if (process->input_at < process->input.len)
        return;
    process->input_at = 0;
    buf_clear(&process->input);
    if (n < 0 || process->input_ends) {
        fd_done(&process->input_fd);
        buf_done(&process->input);
    }
}

void processes_reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        for (struct process *process = processes; process; process = process->next) {
            if (process->pid != pid || process->reaped || WIFSTOPPED(status))
                continue;
            process->reaped = true;
            process->status = status;
            process->out_of_memory = status != 0 && oom_kills() > process->oom_kills;
        }
    }
}

/* Once its tree is gone and its pipes are empty, whatever holds them open is a stranger, and is not
 * waited for. */
static void tend_ending(struct process *process, int64_t now)
{
    if (signal_all(process, now >= process->kill_at ? SIGKILL : 0) > 0 || !process->reaped)
        return;
    for (int i = 0; i < STREAMS; i++) {
        int unread = 0;
        if (ioctl(process->streams[i].fd, FIONREAD, &unread) == 0 && unread > 0)
            return;
        fd_done(&process->streams[i].fd);
    }
    process->kill_at = NEVER;
}

int64_t processes_tend(void)
{
    int64_t now = clock_ms(), next = NEVER;
    for (struct process **link = &processes, *process; (process = *link);) {
        if (process_finished(process))
            process->timeout_at = NEVER;
        if (now >= process->timeout_at) {
            process->timed_out = true;
            process->timeout_at = NEVER;
            process_end(process, TIMEOUT_GRACE_MS);
        }
        if (process->kill_at != NEVER)
            tend_ending(process, now);
        next = MIN(next, process->kill_at == NEVER ? process->timeout_at : now + ENDING_CHECK_MS);

        if (process_finished(process) && process->clients == 0) {
            *link = process->next;
            process_count--;
            process_free(&process);
        } else {
            link = &process->next;
        }
    }
    return next;
}
