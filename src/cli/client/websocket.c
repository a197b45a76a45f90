#include "cli/client/websocket.h"

#include "base/random.h"

#include <dlfcn.h>
#include <string.h>
#include <wslay/wslay.h>

#define LIBWSLAY "libwslay.so.1"
#define MESSAGE_MAX (8 * MIB)

/* clang-format off */
#define WSLAY_FUNCTIONS(X)                                                                         \
    X(wslay_event_config_set_max_recv_msg_length) X(wslay_event_context_client_init)               \
    X(wslay_event_context_free) X(wslay_event_queue_msg) X(wslay_event_recv) X(wslay_event_send)   \
    X(wslay_event_set_error) X(wslay_event_want_read)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    WSLAY_FUNCTIONS(DECLARE)
} lib;

struct websocket {
    wslay_event_context_ptr wslay;
    struct call *call;
    message_sink *sink;
    void *context;
    const char *unread;
    size_t unread_len;
    struct error *err; /* of the current call */
    bool failed;       /* and it is filled */
};

static bool load(void)
{
    void *handle = dlopen(LIBWSLAY, RTLD_NOW | RTLD_LOCAL);
    bool found = handle;
#define RESOLVE(name) found = found && (lib.name = dlsym(handle, #name));
    WSLAY_FUNCTIONS(RESOLVE)
    return found;
}

static ssize_t on_read(wslay_event_context_ptr wslay, uint8_t *ret, size_t size,
                       maybe_unused int flags, void *context)
{
    struct websocket *s = context;
    size_t len = MIN(size, s->unread_len);
    if (len == 0) {
        lib.wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(ret, s->unread, len);
    s->unread += len;
    s->unread_len -= len;
    return (ssize_t)len;
}

static ssize_t on_write(wslay_event_context_ptr wslay, const uint8_t *data, size_t len,
                        maybe_unused int flags, void *context)
{
    struct websocket *s = context;
    s->failed = s->failed || call_send(s->call, data, len, s->err) < 0;
    if (s->failed)
        lib.wslay_event_set_error(wslay, WSLAY_ERR_CALLBACK_FAILURE);
    return s->failed ? -1 : (ssize_t)len;
}

static int on_mask(maybe_unused wslay_event_context_ptr wslay, uint8_t *ret, size_t len,
                   maybe_unused void *context)
{
    random_bytes(ret, len);
    return 0;
}

static void on_message(maybe_unused wslay_event_context_ptr wslay,
                       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    struct websocket *s = context;
    if (!s->failed && !wslay_is_ctrl_frame(message->opcode))
        s->failed = s->sink(s->context, message->opcode == WSLAY_TEXT_FRAME,
                            (const char *)message->msg, message->msg_length, s->err) < 0;
}

int websocket_open(struct call *call, message_sink *sink, void *context, struct websocket **ret,
                   struct error *err)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_read,
        .send_callback = on_write,
        .genmask_callback = on_mask,
        .on_msg_recv_callback = on_message,
    };
    if (!load())
        return error_set(err, ELIBACC, "a terminal needs wslay: %s", dlerror());
    cleanup(mem_done) struct websocket *s = malloc(sizeof(*s));
    if (!s)
        return error_memory(err);
    *s = (struct websocket){ .call = call, .sink = sink, .context = context };
    if (lib.wslay_event_context_client_init(&s->wslay, &callbacks, s) != 0)
        return error_memory(err);
    lib.wslay_event_config_set_max_recv_msg_length(s->wslay, MESSAGE_MAX);
    *ret = take_ptr(&s);
    return 0;
}

static int flush(struct websocket *s)
{
    int r = lib.wslay_event_send(s->wslay);
    if (s->failed)
        return error_code(s->err);
    return r != 0 ? error_memory(s->err) : 0;
}

int websocket_receive(struct websocket *s, struct error *err)
{
    s->err = err;
    ssize_t len = call_read(s->call, &s->unread, err);
    if (len < 0)
        return (int)len;
    s->unread_len = (size_t)len;
    int r = lib.wslay_event_recv(s->wslay);
    if (flush(s) < 0) /* which answers a ping or a close */
        return error_code(err);
    if (len == 0 || r != 0 || !lib.wslay_event_want_read(s->wslay))
        return error_set(err, ECONNRESET, "the connection to the server ended");
    return 0;
}

int websocket_send(struct websocket *s, bool is_text, const void *data, size_t len,
                   struct error *err)
{
    s->err = err;
    struct wslay_event_msg message = { is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, data, len };
    return lib.wslay_event_queue_msg(s->wslay, &message) != 0 ? error_memory(err) : flush(s);
}

void websocket_done(struct websocket **socket)
{
    if (*socket)
        lib.wslay_event_context_free((*socket)->wslay);
    free(take_ptr(socket));
}
