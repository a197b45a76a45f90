/* The local wire: an HTTP proxy, and the door to the server's own services.
 *
 * A plain request has a connection to itself, and nothing that the client sends after it is passed
 * on. Otherwise a second request, for any host at all, could follow it to the operator's proxy, or
 * to another site on the same address. */
#include "base/io.h"
#include "base/text.h"
#include "http/server.h"
#include "net/internal.h"
#include "net/refusal.h"

#include <fcntl.h>

#define SEND_MS 60000
#define STATUS_LINE_MAX (4 * KIB)

struct visit {
    struct net *net;
    const struct caller *caller;
    const struct destination *to; /* set if the client does not know that it meets a proxy */
    int fd;
};

static void turn_away(struct http_request *request, const struct error *why)
{
    struct iovec unread;
    refuse_http(http_take_over(request, 0, &unread), why);
}

static bool send_text(int fd, const char *text, size_t len)
{
    struct error ignored;
    return socket_send_all(fd, &(struct iovec){ (void *)text, len }, 1, clock_ms() + SEND_MS,
                           &ignored) == 0;
}

static bool send_out(struct passage *passage, const char *text, size_t len)
{
    return passage_count(passage, RELAY_OUT, len) && send_text(passage->far, text, len);
}

static int serve_tunnel(struct passage *passage, struct http_request *request, int near,
                        struct error *err)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    bool inspected = passage_is_inspected(passage);
    if (!inspected && !passage_may_be_intercepted(passage) &&
        passage_dial(passage, near, true, err) < 0)
        return error_code(err);
    struct iovec early;
    http_take_over(request, 200, &early);
    if (inspected && early.iov_len > 0) {
        error_format(err, EINVAL, "wait for the tunnel before sending through it");
        refuse_http(near, err);
        return 0;
    }
    if (!send_text(near, established, strlen(established)))
        return 0;
    int own;
    if (!inspected)
        outbound_carry(passage, near, early);
    else if ((own = fcntl(near, F_DUPFD_CLOEXEC, 0)) >= 0)
        proxy_serve_for(passage->net, &passage->account->caller, &passage->to, own);
    return 0;
}

static bool is_for_this_hop(const char *name)
{
    static const char *const names[] = {
        "Connection", "Expect", "Host", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection",
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

/* `proxy` is NULL if the host itself will read it. */
static void write_head(struct buf *out, const struct http_request *request, struct destination to,
                       const struct upstream_proxy *proxy, bool upgrades)
{
    char host[AUTHORITY_SIZE];
    to.port = to.port == HTTP_PORT ? 0 : to.port;
    authority_format(&to, host);
    buf_addf(out, "%s %s%s%s%s%s HTTP/1.1\r\nHost: %s\r\nConnection: %s\r\n", request->method,
             proxy ? "http://" : "", proxy ? host : "", request->path, *request->query ? "?" : "",
             request->query, host, upgrades ? "Upgrade" : "close");
    if (proxy && proxy->authorization)
        buf_addf(out, "Proxy-Authorization: %s\r\n", proxy->authorization);
    for (struct http_field field = { 0 }; http_next_header(request, &field);)
        if (!is_for_this_hop(field.name))
            buf_addf(out, "%s: %s\r\n", field.name, field.value);
    buf_adds(out, "\r\n");
}

/* A host that stops reading is no failure: it may have answered already. */
static int send_body(struct passage *passage, struct http_request *request, struct error *err)
{
    bool chunked = request->length == HTTP_LENGTH_UNKNOWN;
    for (;;) {
        const char *piece = NULL;
        ssize_t len = http_body_read(request, &piece, err);
        if (len < 0)
            return error_set(err, EINVAL, "the request's body is broken");
        char size[sizeof("ffffffffffffffff\r\n")];
        text_format(size, sizeof(size), "%zx\r\n", (size_t)len);
        if ((chunked && !send_out(passage, size, strlen(size))) ||
            !send_out(passage, piece, (size_t)len) || (chunked && !send_out(passage, "\r\n", 2)) ||
            len == 0)
            return 0;
    }
}

/* Returns its length. `ret` ends in a NUL. */
static ssize_t read_status_line(struct passage *passage, int near,
                                char ret[static STATUS_LINE_MAX + 1], struct error *err)
{
    struct pollfd fds[] = { { passage->far, POLLIN }, { near } };
    size_t len = 0;
    while (len == 0 || ret[len - 1] != '\n') {
        ssize_t n = len < STATUS_LINE_MAX ? recv(passage->far, ret + len, 1, MSG_DONTWAIT) : 0;
        if (n == 0 ||
            (n < 0 && (errno != EAGAIN || poll(fds, ARRAY_LEN(fds), CONNECTION_IDLE_MS) <= 0 ||
                       fds[1].revents)))
            return error_set(err, EHOSTUNREACH, "the host gave no answer in HTTP");
        len += n > 0;
    }
    ret[len] = '\0';
    return (ssize_t)len;
}

/* The client is heard again only if the host has changed protocols. Otherwise it has to know that
 * the connection will close, which not every host repeats. */
static int pass_reply(struct passage *passage, struct http_request *request, int near,
                      bool upgrades, struct error *err)
{
    static const char closing[] = "Connection: close\r\n";
    char line[STATUS_LINE_MAX + sizeof(closing)];
    ssize_t len = read_status_line(passage, near, line, err);
    if (len < 0)
        return (int)len;
    bool switched = upgrades && text_after(line, "HTTP/1.1 101");
    size_t added = switched ? 0 : strlen(closing);
    memcpy(line + len, closing, sizeof(closing));
    struct iovec early;
    http_take_over(request, 0, &early);
    if (passage_count(passage, RELAY_IN, (size_t)len) &&
        send_text(near, line, (size_t)len + added) &&
        (!switched || send_out(passage, early.iov_base, early.iov_len)))
        relay_run(&(struct relay){ near, passage->far, CONNECTION_IDLE_MS, !switched, passage_count,
                                   passage },
                  err);
    return 0;
}

/* Not to HTTP/2, in which each request would name its own host. */
static bool asks_to_upgrade(const struct http_request *request)
{
    for (struct http_field field = { 0 }; http_next_header(request, &field);)
        if (strcasecmp(field.name, "Upgrade") == 0 && strcasestr(field.value, "h2"))
            return false;
    return http_header(request, "Upgrade") && request->length == 0;
}

/* A client that dialled by itself may name another host than it dialled. */
static int choose_host(struct passage *passage, const struct http_request *request,
                       struct destination *ret, struct error *err)
{
    const char *named = http_header(request, "Host");
    if (*request->authority || !named)
        return 0;
    if (authority_parse(named, HTTP_PORT, ret, err) < 0)
        return error_code(err);
    return passage_check_server_name(passage, "Host", ret->name, err);
}

static int serve_plain(struct passage *passage, struct http_request *request, int near,
                       struct error *err)
{
    /* What follows an upgrade has no framing, so only a tunnel can confine it to the host. */
    bool upgrades = asks_to_upgrade(request);
    const struct upstream_proxy *proxy = upgrades ? NULL : passage->proxy;
    if (*request->path != '/' ||
        (proxy && streq(request->method, "TRACE"))) /* would echo its key */
        return error_set(err, EINVAL, "such a request is not passed on");
    struct destination host = passage->to;
    if (!proxy && choose_host(passage, request, &host, err) < 0)
        return error_code(err);
    cleanup(buf_done) struct buf head = { .limit = 2 * HTTP_HEAD_MAX };
    write_head(&head, request, host, proxy, upgrades);
    if (buf_check(&head, err) < 0 || passage_dial(passage, near, upgrades, err) < 0)
        return error_code(err);
    if (!send_out(passage, head.data, head.len))
        return error_set(err, EHOSTUNREACH, "the host hung up");
    if (!upgrades && send_body(passage, request, err) < 0)
        return error_code(err);
    return pass_reply(passage, request, near, upgrades, err);
}

static int find_destination(const struct visit *visit, const struct http_request *request,
                            struct destination *ret, struct error *err)
{
    if (visit->to) {
        if (streq(request->method, "CONNECT"))
            return error_set(err, EINVAL, "port 80 takes no CONNECT");
        *ret = *visit->to;
        return 0;
    }
    if (*request->scheme && strcasecmp(request->scheme, "http") != 0)
        return error_set(err, EINVAL, "use CONNECT for any URL but http://");
    return authority_parse(request->authority, *request->scheme ? HTTP_PORT : 0, ret, err);
}

static int serve_abroad(const struct visit *visit, struct http_request *request, struct error *err)
{
    struct destination to;
    if (find_destination(visit, request, &to, err) < 0)
        return error_code(err);
    cleanup(passage_done) struct passage passage =
        passage_for(visit->net, chooser_of(visit->caller), &to);
    if (passage_admit(&passage, err) < 0)
        return error_code(err);
    return streq(request->method, "CONNECT") ? serve_tunnel(&passage, request, visit->fd, err)
                                             : serve_plain(&passage, request, visit->fd, err);
}

/* Not every program honours NO_PROXY. */
static bool is_for_us(const struct http_request *request)
{
    return !*request->authority ||
           (*request->scheme && streq(request->authority, text_after(WIRE_LOCAL_URL, "http://")));
}

static void handle_request(struct http_request *request, void *context)
{
    const struct visit *visit = context;
    const struct net_hooks *hooks = visit->net->config.hooks;
    struct error err;
    if (visit->to || !is_for_us(request)) {
        if (serve_abroad(visit, request, &err) < 0)
            turn_away(request, &err);
    } else if (hooks->serve) {
        hooks->serve(hooks->context, visit->caller, request);
    } else {
        http_respond_error(request, 404, "not_found", "nothing is served here");
    }
}

void proxy_serve_for(struct net *net, const struct caller *caller, const struct destination *to,
                     int fd)
{
    struct visit visit = { net, caller, to, fd };
    http_serve_connection(&(struct http_server){ handle_request, &visit, http_default_limits }, fd);
}

void proxy_serve(void *net, const struct caller *caller, int fd)
{
    proxy_serve_for(net, caller, NULL, fd);
}
