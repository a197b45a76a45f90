/* The daemon's side of the guest protocol. Nothing that a guest sends is trusted: frames are
 * bounded, and what it says decides only the outcome of the call that it answers. */
#include "base/text.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "sandbox/rest.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <sys/socket.h>
#include <sys/un.h>

#define BACKLOG 1024
#define PAUSE_CHECK_MS 100
#define LATE_MS 1000 /* past a deadline, frames that never pause are taken for this long */
#define LAST_WORDS_MS 1000
#define ASK_TRIES 3
#define ERRNO_MAX 4095

static struct sockaddr_un address_of(const char *id)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    text_format(address.sun_path, sizeof(address.sun_path), "sockets/%s", id);
    return address;
}

int guest_listen(const char *id, struct error *err)
{
    struct sockaddr_un address = address_of(id);
    unlink(address.sun_path);
    cleanup(fd_done) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, BACKLOG) < 0)
        return error_sys(err, "listen on %s", address.sun_path);
    return take_fd(&fd);
}

void guest_unlisten(const char *id)
{
    struct sockaddr_un address = address_of(id);
    unlink(address.sun_path);
}

int guest_dial(const char *id, struct channel *ret, struct error *err)
{
    struct sockaddr_un address = address_of(id);
    cleanup(fd_done) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* Bounds the wait in connect() for room in the backlog. Sends do their own waiting. */
    struct timeval brief = { .tv_sec = 1 };
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof(brief)) < 0)
        return error_sys(err, "make a socket");
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        if (errno == ENOENT)
            errno = ECONNREFUSED;
        return error_sys(err, "connect to the sandbox");
    }
    *ret = channel_make(take_fd(&fd), GUEST_REPLY_MAX);
    return 0;
}

bool guest_is_gone(const char *id)
{
    /* A listener that exists turns a datagram socket away with EPROTOTYPE, and never hears of it.
     */
    struct sockaddr_un address = address_of(id);
    cleanup(fd_done) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 &&
           (errno == ECONNREFUSED || errno == ENOENT);
}

static _Thread_local bool tiptoeing;

void thread_tiptoe(bool on)
{
    tiptoeing = on;
}

static int wake(struct sandbox *sandbox, struct error *err)
{
    if (tiptoeing && !sandbox->awake)
        return error_set(err, ENOTCONN, "the sandbox is not running");
    return sandbox_wake(sandbox, err);
}

static int connect_awake(struct sandbox *sandbox, struct channel *ret, struct error *err)
{
    HOLD(&sandbox->lock);
    sandbox->calls++;
    if (wake(sandbox, err) < 0)
        return error_code(err);
    if (sandbox->foreign && !guest_is_gone(sandbox->row.id))
        return error_set(err, ENOSYS,
                         "the sandbox was started by a bothy with another guest protocol: run that "
                         "one, or end its processes with `bothy sleep --force`");
    int r = guest_dial(sandbox->row.id, ret, err);
    if (r != -ECONNREFUSED)
        return r;
    /* It has died since the last call. Its files are still there. */
    if (sandbox_halt(sandbox, err) < 0 || wake(sandbox, err) < 0)
        return error_code(err);
    r = guest_dial(sandbox->row.id, ret, err);
    return r == -ECONNREFUSED ? error_set(err, EHOSTDOWN, "the sandbox died as it started") : r;
}

int guest_nonsense(struct error *err)
{
    return error_set(err, ECONNRESET, "the sandbox sent a malformed reply");
}

/* To callers these tell of the client, the sandbox's state, the store or the cluster. A mount whose
 * driver has died gives some of them too. */
static bool is_reserved(int code)
{
    static const int reserved[] = { ECOMM,   ECONNABORTED, EHOSTDOWN, EIDRM, ENETRESET, ENOKEY,
                                    ENOLINK, ENOTCONN,     EREMOTE,   ETIME, ETIMEDOUT, EUCLEAN };
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
        if (code == reserved[i])
            return true;
    return false;
}

static int guest_failure(const struct frame *frame, struct error *err)
{
    uint64_t code = field_get_number(frame, FIELD_ERRNO);
    const char *message = field_get_text(frame, FIELD_MESSAGE);
    if (!message || code == 0 || code > ERRNO_MAX)
        return guest_nonsense(err);
    return error_set(err, is_reserved((int)code) ? EIO : (int)code, "%s", message);
}

int guest_receive(struct guest_call *call, int64_t deadline, struct frame *ret, struct error *err)
{
    if (deadline != 0 && deadline < clock_ms() - LATE_MS)
        return error_set(err, ETIMEDOUT, "timed out");
    int r = channel_receive(&call->channel, deadline, ret, err);
    if (r == 0)
        return ret->type == GUEST_ERROR ? guest_failure(ret, err) : 0;
    if (r == -EPROTO)
        return guest_nonsense(err);
    if (r != -ECONNRESET)
        return r;
    if (call->sandbox->deleted)
        return error_set(err, EIDRM, "the sandbox was deleted");
    return error_set(err, ECONNRESET, "the sandbox died during the call");
}

static int send_until(struct guest_call *call, uint32_t type, const void *data, size_t len,
                      int64_t deadline, struct error *err)
{
    int r = channel_send(&call->channel, type, data, len, deadline, err);
    if (r != -EPIPE && r != -ECONNRESET)
        return r;
    /* A guest that gives up says why before it closes. */
    struct frame frame;
    deadline = clock_ms() + LAST_WORDS_MS;
    while ((r = guest_receive(call, deadline, &frame, err)) == 0)
        continue;
    return r == -ETIMEDOUT ? guest_nonsense(err) : r;
}

int guest_send(struct guest_call *call, uint32_t type, const void *data, size_t len,
               struct error *err)
{
    return send_until(call, type, data, len, NEVER, err);
}

/* A pause can come between the connection and the answer. The call undoes it, as if it came after.
 */
static int receive_answer(struct guest_call *call, struct frame *ret, struct error *err)
{
    int64_t deadline = clock_ms() + GUEST_ANSWER_MS;
    int r;
    while ((r = guest_receive(call, clock_ms() + PAUSE_CHECK_MS, ret, err)) == -ETIMEDOUT &&
           clock_ms() < deadline) {
        if (call->sandbox->pause != PAUSE_FROZEN)
            continue;
        HOLD(&call->sandbox->lock);
        if (wake(call->sandbox, err) < 0)
            return error_code(err);
    }
    return r;
}

int guest_ask(struct guest_call *call, uint32_t type, const struct buf *fields, struct frame *ret,
              struct error *err)
{
    if (fields && buf_check(fields, err) < 0)
        return error_set(err, E2BIG, "the request is %s", err->message);
    int r = send_until(call, type, fields ? fields->data : NULL, fields ? fields->len : 0,
                       clock_ms() + GUEST_ANSWER_MS, err)
                ?: receive_answer(call, ret, err);
    if (r == -ETIMEDOUT)
        return error_set(err, ECONNRESET, "the sandbox did not answer in %d s",
                         GUEST_ANSWER_MS / 1000);
    return r == 0 && ret->type != GUEST_OK ? guest_nonsense(err) : r;
}

static enum disk_need need_of(const struct guest_call *call, uint32_t type)
{
    if (call->writes || type == GUEST_WRITE_FILE || type == GUEST_UNPACK || type == GUEST_INSTALL ||
        type == GUEST_VOLUME_WRITE || type == GUEST_VOLUME_MKDIR)
        return NEED_ROOM;
    return type == GUEST_START ? NEED_PROCESS : NEED_NOTHING;
}

int guest_open(struct sandbox *sandbox, struct guest_call *call, struct error *err)
{
    call->sandbox = sandbox;
    if (connect_awake(sandbox, &call->channel, err) < 0)
        return error_code(err);
    while (boot_is_due(sandbox)) {
        guest_call_done(call); /* a boot that fails for another caller would cut it */
        if (boot_run(sandbox, err) < 0 || connect_awake(sandbox, &call->channel, err) < 0)
            return error_code(err);
    }
    return 0;
}

int guest_request(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                  struct guest_call *call, struct frame *ret, struct error *err)
{
    for (int tries = 1;; tries++) {
        if (guest_open(sandbox, call, err) < 0 || disk_admit(sandbox, need_of(call, type), err) < 0)
            return error_code(err);
        /* A dying guest closes its listener last. What it never read, its successor can be asked.
         */
        int r = guest_ask(call, type, fields, ret, err);
        if (r != -ECONNRESET || !call->channel.unheard || tries == ASK_TRIES)
            return r;
        guest_call_done(call);
    }
}

void guest_call_done(struct guest_call *call)
{
    channel_done(&call->channel);
}
