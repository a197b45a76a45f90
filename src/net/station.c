#include "net/station.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "http/worker.h"
#include "net/aliases.h"
#include "net/dns.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>

#define BUCKETS 1024
#define EVENTS_MAX 64
#define BACKLOG 1024
#define SHORTAGE_PAUSE_MS 20
#define ALARM_NS 10000000
#define TAKEN_PER_LEFT 3
#define ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, and its twin for IPv6 */

/* One sandbox's wires. All of it is under the station's lock, but for `caller`. */
struct line {
    struct line *next;
    struct station *station;
    struct caller caller;
    struct packet_fds wires; /* none once it is detached */
    struct aliases aliases;
    unsigned calls;  /* the last of which frees a detached line */
    uint32_t number; /* names it in events, which may come after it has gone */
    bool shut;
};

struct station {
    struct station_handlers handlers;
    int epoll;
    timer_t alarm; /* interrupts its thread */
    int alarm_failure;
    sem_t started;
    pthread_mutex_t lock;
    struct line *lines[BUCKETS];
    uint32_t attached;
    unsigned calls, calls_max;
};

struct query {
    struct line *line;
    struct sockaddr_in asker;
    size_t len;
    uint8_t message[DNS_MESSAGE_MAX];
};

static uint32_t bucket_of(const char *id)
{
    return (uint32_t)(hash_mix(HASH_START, id, strlen(id)) % BUCKETS);
}

static struct line **link_to(struct station *station, const char *id)
{
    struct line **link = &station->lines[bucket_of(id)];
    while (*link && !streq((*link)->caller.sandbox, id))
        link = &(*link)->next;
    return link;
}

static void free_if_unused(struct line *line)
{
    if (line->calls > 0 || line->wires.count > 0)
        return;
    aliases_done(&line->aliases);
    free(line);
}

static void end_call(struct line *line)
{
    struct station *station = line->station;
    HOLD(&station->lock);
    station->calls--;
    line->calls--;
    free_if_unused(line);
}

/* Where the kernel was asked to connect to, before the rule turned it here. */
static bool find_destination(struct line *line, int fd, struct destination *ret)
{
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    socklen_t len4 = sizeof(v4), len6 = sizeof(v6);
    if (getsockopt(fd, SOL_IP, ORIGINAL_DESTINATION, &v4, &len4) == 0)
        *ret = (struct destination){ .address = address_from_ipv4(v4.sin_addr),
                                     .port = ntohs(v4.sin_port) };
    else if (getsockopt(fd, SOL_IPV6, ORIGINAL_DESTINATION, &v6, &len6) == 0)
        *ret = (struct destination){ .address = v6.sin6_addr, .port = ntohs(v6.sin6_port) };
    else
        return false;
    HOLD(&line->station->lock);
    aliases_explain(&line->aliases, ret);
    return true;
}

static void serve_outbound(void *context, int fd)
{
    struct line *line = context;
    const struct station_handlers *handlers = &line->station->handlers;
    struct destination to;
    if (find_destination(line, fd, &to))
        handlers->outbound(handlers->context, &line->caller, &to, fd);
    else
        close(fd);
    end_call(line);
}

static void serve_local(void *context, int fd)
{
    struct line *line = context;
    const struct station_handlers *handlers = &line->station->handlers;
    handlers->local(handlers->context, &line->caller, fd);
    end_call(line);
}

static void answer(const struct query *query, const struct dns_query *asked,
                   enum name_verdict verdict, struct error *why)
{
    struct line *line = query->line;
    HOLD(&line->station->lock);
    struct in_addr address = { 0 };
    if (verdict == NAME_ALLOWED && aliases_add(&line->aliases, asked->name, &address, why) < 0)
        verdict = NAME_FAILED;
    uint8_t message[DNS_MESSAGE_MAX];
    size_t len = dns_answer(asked, verdict, address, why->message, message);
    if (line->wires.count > 0)
        sendto(line->wires.fd[WIRE_DNS], message, len, MSG_DONTWAIT | MSG_NOSIGNAL,
               (const struct sockaddr *)&query->asker, sizeof(query->asker));
}

static void serve_query(void *context, maybe_unused int fd)
{
    cleanup(mem_done) struct query *query = context;
    struct line *line = query->line;
    const struct station_handlers *handlers = &line->station->handlers;
    struct dns_query asked;
    struct error why = { 0 };
    if (dns_parse(query->message, query->len, &asked))
        answer(query, &asked,
               *asked.name ? handlers->look_up(handlers->context, &line->caller, asked.name, &why)
                           : NAME_UNKNOWN,
               &why);
    end_call(line);
}

static unsigned calls_of_tenant(const struct station *station, const char *tenant)
{
    unsigned calls = 0;
    for (size_t i = 0; i < BUCKETS; i++)
        for (const struct line *line = station->lines[i]; line; line = line->next)
            calls += streq(line->caller.tenant, tenant) ? line->calls : 0;
    return calls;
}

/* A tenant leaves a quarter of what the others have not taken, so that it cannot shut them out. */
static bool has_room(const struct line *line)
{
    const struct station *station = line->station;
    unsigned share = TAKEN_PER_LEFT * (station->calls_max - station->calls);
    return line->calls < CALLS_PER_SANDBOX_MAX &&
           (station->calls < share || calls_of_tenant(station, line->caller.tenant) < share);
}

static bool begin_call(struct line *line, struct job job)
{
    struct station *station = line->station;
    if (!has_room(line) || !worker_start(job))
        return false;
    line->calls++;
    station->calls++;
    return true;
}

static void take_query(struct line *line)
{
    struct query query = { line };
    socklen_t size = sizeof(query.asker);
    ssize_t len = recvfrom(line->wires.fd[WIRE_DNS], query.message, sizeof(query.message),
                           MSG_DONTWAIT, (struct sockaddr *)&query.asker, &size);
    struct query *copy = len > 0 ? malloc(sizeof(*copy)) : NULL;
    if (!copy)
        return;
    query.len = (size_t)len;
    *copy = query;
    if (!begin_call(line, (struct job){ serve_query, copy, -1 }))
        free(copy);
}

/* Closing would not do: the guest has the same sockets open. */
static void unwatch(struct line *line, enum wire wire)
{
    epoll_ctl(line->station->epoll, EPOLL_CTL_DEL, line->wires.fd[wire], NULL);
}

/* A guest that is not ours any more has shut the wire, or made it block. */
static void give_up_on(struct line *line, enum wire wire)
{
    unwatch(line, wire);
    log_warn("sandbox %s has tampered with its network, and loses it", line->caller.sandbox);
}

/* The guest shares the wire's flags, and no flag of accept4() keeps it from blocking. */
static int accept_at_once(const struct station *station, int wire_fd)
{
    static const struct itimerspec on = { { 0, ALARM_NS }, { 0, ALARM_NS } }, off;
    timer_settime(station->alarm, 0, &on, NULL);
    int fd = accept4(wire_fd, NULL, NULL, SOCK_CLOEXEC), failure = errno;
    timer_settime(station->alarm, 0, &off, NULL);
    return fd < 0 ? -failure : fd;
}

/* False if the server is short of something, and the connection must wait. */
static bool take_connection(struct line *line, enum wire wire)
{
    int fd = accept_at_once(line->station, line->wires.fd[wire]);
    if (fd == -EINTR || fd == -EINVAL) {
        give_up_on(line, wire);
        return true;
    }
    if (fd < 0)
        return fd == -EAGAIN || fd == -ECONNABORTED;
    if (!begin_call(line,
                    (struct job){ wire == WIRE_LOCAL ? serve_local : serve_outbound, line, fd })) {
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
                   sizeof(struct linger));
        close(fd);
    }
    return true;
}

static bool take(struct station *station, struct epoll_event event)
{
    uint32_t number = (uint32_t)(event.data.u64 / WIRES);
    enum wire wire = event.data.u64 % WIRES;
    HOLD(&station->lock);
    struct line *line = station->lines[number % BUCKETS];
    while (line && line->number != number)
        line = line->next;
    if (!line || (wire == WIRE_OUTBOUND && line->shut))
        return true;
    if (event.events != EPOLLIN)
        give_up_on(line, wire);
    else if (wire == WIRE_DNS)
        take_query(line);
    else
        return take_connection(line, wire);
    return true;
}

static void interrupt(maybe_unused int signal)
{
}

/* For the calling thread. Returns an errno. */
static int make_alarm(timer_t *ret)
{
    struct sigaction action = { .sa_handler = interrupt };
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
    event._sigev_un._tid = gettid();
    sigaddset(&action.sa_mask, SIGRTMIN);
    if (sigaction(SIGRTMIN, &action, NULL) < 0 || timer_create(CLOCK_MONOTONIC, &event, ret) < 0)
        return errno;
    return pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

static void *listen_for_ever(void *context)
{
    struct station *station = context;
    station->alarm_failure = make_alarm(&station->alarm);
    sem_post(&station->started);
    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(station->epoll, events, EVENTS_MAX, -1);
        bool taken = true;
        for (int i = 0; i < count; i++)
            taken &= take(station, events[i]);
        if (!taken)
            sleep_ms(SHORTAGE_PAUSE_MS);
    }
    return NULL;
}

int station_start(const struct station_handlers *handlers, unsigned calls_max, struct station **ret,
                  struct error *err)
{
    static struct station station = { .lock = PTHREAD_MUTEX_INITIALIZER };
    station.handlers = *handlers;
    station.calls_max = calls_max;
    station.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (station.epoll < 0)
        return error_sys(err, "epoll");
    sem_init(&station.started, 0, 0);
    if (thread_start_detached(listen_for_ever, &station, err) < 0)
        return error_code(err);
    TEMP_FAILURE_RETRY(sem_wait(&station.started));
    if ((errno = station.alarm_failure))
        return error_sys(err, "make a timer");
    *ret = &station;
    return 0;
}

static void watch(struct line *line, enum wire wire)
{
    int fd = line->wires.fd[wire];
    struct epoll_event event = { EPOLLIN | EPOLLRDHUP,
                                 .data.u64 = (uint64_t)line->number * WIRES + wire };
    /* The outbound wire may have been left shut, by this server or the last. */
    if ((wire == WIRE_OUTBOUND && listen(fd, BACKLOG) < 0) ||
        epoll_ctl(line->station->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
        log_warn("sandbox %s has no network: %s", line->caller.sandbox, strerrordesc_np(errno));
}

static void drop_wires(struct line *line)
{
    for (int wire = 0; wire < line->wires.count; wire++) {
        unwatch(line, wire);
        /* Or its guest could make close() wait, under the lock. */
        setsockopt(line->wires.fd[wire], SOL_SOCKET, SO_LINGER, &(struct linger){ 0 },
                   sizeof(struct linger));
    }
    packet_fds_done(&line->wires);
}

void station_attach(struct station *station, const struct caller *caller, struct packet_fds *wires)
{
    const char *id = caller->sandbox;
    HOLD(&station->lock);
    struct line **link = link_to(station, id);
    if (!*link) {
        if (!(*link = malloc(sizeof(**link)))) {
            log_warn("sandbox %s has no network: out of memory", id);
            return;
        }
        **link = (struct line){ .station = station,
                                .caller = *caller,
                                .number = station->attached++ * BUCKETS + bucket_of(id) };
    }
    struct line *line = *link;
    drop_wires(line);
    line->wires = *wires;
    line->shut = false;
    wires->count = 0;
    for (int wire = 0; wire < line->wires.count; wire++)
        watch(line, wire);
}

void station_detach(struct station *station, const char *id)
{
    HOLD(&station->lock);
    struct line **link = link_to(station, id), *line = *link;
    if (!line)
        return;
    *link = line->next;
    drop_wires(line);
    free_if_unused(line);
}

void station_shut(struct station *station, const char *id, bool shut)
{
    HOLD(&station->lock);
    struct line *line = *link_to(station, id);
    if (!line || line->wires.count <= WIRE_OUTBOUND || line->shut == shut)
        return;
    line->shut = shut;
    if (!shut) {
        watch(line, WIRE_OUTBOUND);
        return;
    }
    unwatch(line, WIRE_OUTBOUND);
    shutdown(line->wires.fd[WIRE_OUTBOUND], SHUT_RD); /* it stops listening, and keeps its port */
}

bool station_is_transparent(struct station *station, const char *id)
{
    HOLD(&station->lock);
    const struct line *line = *link_to(station, id);
    return line && line->wires.count > WIRE_OUTBOUND;
}
