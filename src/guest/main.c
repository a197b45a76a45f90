/* bothy-guest: the first process of a sandbox. One thread and one loop own its commands and their
 * output. It has no tie to the daemon, which may come and go. */
#include "guest/client.h"
#include "guest/curfew.h"
#include "guest/fusermount.h"
#include "guest/spawn.h"
#include "wire/guest.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#define WATCHES_MAX (2 + CLIENTS_MAX + PROCESSES_MAX * (STREAMS + 1))

typedef void handler(void *subject, short events);

/* Built afresh for each turn of the loop, from the state of things. */
static struct pollfd polled[WATCHES_MAX];
static struct {
    handler *handle;
    void *subject;
} watches[WATCHES_MAX];
static nfds_t watch_count;

static int child_signals;

static void watch(int fd, short events, handler *handle, void *subject)
{
    polled[watch_count] = (struct pollfd){ .fd = fd, .events = events };
    watches[watch_count].handle = handle;
    watches[watch_count++].subject = subject;
}

static void on_connection(maybe_unused void *subject, maybe_unused short events)
{
    clients_accept(GUEST_FD_LISTENER);
}

static void on_child(maybe_unused void *subject, maybe_unused short events)
{
    struct signalfd_siginfo info;
    if (read(child_signals, &info, sizeof(info)) > 0)
        processes_reap();
}

static void on_output(void *stream, maybe_unused short events)
{
    stream_read(stream);
}

static void on_input(void *process, maybe_unused short events)
{
    process_write_input(process);
}

static void on_client(void *subject, short events)
{
    struct client *client = subject;
    client->readable = true;
    if (events & (POLLHUP | POLLERR))
        client_close(client);
}

static void turn(void)
{
    clients_serve();
    int64_t deadline = processes_tend();

    watch_count = 0;
    watch(GUEST_FD_LISTENER, POLLIN, on_connection, NULL);
    watch(child_signals, POLLIN, on_child, NULL);
    for (struct process *process = processes; process; process = process->next) {
        for (int i = 0; i < STREAMS; i++)
            if (stream_has_room(&process->streams[i]))
                watch(process->streams[i].fd, POLLIN, on_output, &process->streams[i]);
        if (process->input.len > 0)
            watch(process->input_fd, POLLOUT, on_input, process);
    }
    for (struct client *client = clients; client; client = client->next)
        watch(client->channel.fd, client_events(client), on_client, client);

    if (poll(polled, watch_count, deadline_left(deadline)) <= 0)
        return;
    for (nfds_t i = 0; i < watch_count; i++)
        if (polled[i].revents)
            watches[i].handle(watches[i].subject, polled[i].revents);
}

int main(int argc, maybe_unused char **argv)
{
    if (getpid() != 1)
        return fusermount_main();
    spawn_init();
    /* Now nothing in the sandbox, root included, can trace the guest or open its descriptors. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || (argc > 1 && curfew_watch() < 0) ||
        close_range(GUEST_FD_LISTENER, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
        fcntl(GUEST_FD_LISTENER, F_SETFL, O_NONBLOCK) < 0)
        return EXIT_FAILURE;
    prctl(PR_SET_NAME, "bothy-guest");
    umask(022);

    /* Blocked rather than ignored: children inherit what is ignored. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    child_signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    sigaddset(&signals, SIGPIPE);
    if (child_signals < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0)
        return EXIT_FAILURE;
    for (;;)
        turn();
}
