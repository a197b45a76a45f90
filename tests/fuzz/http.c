/* HTTP, and what travels in it. Peers are socket pairs. */
#include "fuzz.h"

#include "api/e2b/connect.h"
#include "api/e2b/multipart.h"
#include "catalog/keys.h"
#include "gateway/upstream_reply.h"
#include "http/forward.h"
#include "http/reply.h"
#include "http/server.h"
#include "http/websocket.h"
#include "net/internal.h"
#include "preview/internal.h"
#include "sandbox/internal.h"

#define REQUESTS_MAX 16 /* whose answers fit in a socket */
#define SMALL_BODY_MAX 8

struct session {
    struct buf *notes;
    bool accepted;
    unsigned requests;
    struct input rest;
};

static struct session serve(struct input in, void (*handle)(struct http_request *, void *),
                            struct session session)
{
    struct http_server server = { handle, &session, http_default_limits };
    server.limits.stream_ms = server.limits.stall_ms = 100; /* nobody reads the answers */
    http_serve_connection(&server, socket_with(in, NULL));
    return session;
}

/* `head` is of a request whose body is `in`. */
static struct input request_with(const char *head, struct input in, struct buf *out)
{
    buf_adds(out, head);
    buf_add(out, in.data, in.len);
    return input_of(out);
}

/* ---- Requests and replies. */

static void note_request(struct http_request *request, void *context)
{
    struct session *session = context;
    BUF(body);
    BUF(again);
    bool small = streq(request->path, "/small");
    body.limit = small ? SMALL_BODY_MAX : body.limit;
    http_remove_header(request, "Drop");
    REQUIRE(!http_header(request, "Drop"));
    http_body_keep(request);
    int r = http_body_read_all(request, &body, ERR);
    r = small && r < 0 ? -EMSGSIZE : r; /* too large and malformed: either may be met first */
    if (r == 0)
        REQUIRE(http_rewind(request) && http_body_read_all(request, &again, ERR) == 0 &&
                same_bytes(input_of(&body), input_of(&again)));
    buf_addf(session->notes, "%s|%s|%s|%s|%s|%d\n", request->method, request->scheme,
             request->authority, request->path, request->query, r);
    for (struct http_field field = { 0 }; http_next_header(request, &field);) {
        REQUIRE(*field.name && !strpbrk(field.name, "\r\n :") && !strpbrk(field.value, "\r\n"));
        buf_addf(session->notes, "%s: %s\n", field.name, field.value);
    }
    if (r == 0) {
        REQUIRE(request->length == HTTP_LENGTH_UNKNOWN || request->length == body.len);
        buf_add(session->notes, body.data, body.len);
        session->accepted = true;
    }
    if (++session->requests == REQUESTS_MAX)
        http_take_over(request, 0, &(struct iovec){ 0 });
    else
        http_respond(request, 200, NULL, "", 0);
}

static bool read_requests(struct input in, struct buf *notes)
{
    return serve(in, note_request, (struct session){ notes }).accepted;
}

FUZZ(http_request, "http/request.c http/connection.c")
{
    return however_cut(read_requests, in);
}

/* What was passed on is one request at most, however its client tried to hide another in it. */
static void require_one_request(int fd)
{
    BUF(sent);
    BUF(notes);
    read_what_came(fd, &sent);
    REQUIRE(serve(input_of(&sent), note_request, (struct session){ &notes }).requests <= 1);
}

static bool read_reply(struct input in, struct buf *notes)
{
    cleanup(http_reply_done) struct http_reply reply = { 0 };
    BUF(body);
    http_reply_begin(&reply);
    const char *piece;
    for (ssize_t len; !reply.has_ended && (len = next_piece(&in, &piece, ERR)) > 0;)
        for (ssize_t taken; len > 0 && !reply.has_ended; piece += taken, len -= taken) {
            if ((taken = http_reply_parse(&reply, (char *)piece, (size_t)len, ERR)) < 0)
                return false;
            REQUIRE(taken <= len);
            buf_add(&body, reply.piece, reply.piece_len);
        }
    if (!reply.has_head)
        return false;
    buf_addf(notes, "%d %d %d\n", reply.status, reply.has_ended, reply.keep_alive);
    for (struct http_field field = { 0 }; http_reply_next_header(&reply, &field);) {
        REQUIRE(*field.name && !strpbrk(field.name, "\r\n :") && !strpbrk(field.value, "\r\n"));
        buf_addf(notes, "%s: %s\n", field.name, field.value);
    }
    buf_add(notes, body.data, body.len);
    return true;
}

FUZZ(http_reply, "http/reply.c")
{
    return however_cut(read_reply, in);
}

static void forward_to_preview(struct http_request *request, void *context)
{
    static struct engine engine;
    static struct previews previews = { &engine, "p.test", "https", "key" };
    struct session *session = context;
    struct visit visit = { &previews, request, "80-a.p.test", .target.port = 80 };
    visit.scratch.limit = HTTP_HEAD_MAX;
    cleanup(fd_done) int server = -1;
    cleanup(fd_done) int fd = socket_with(session->rest, &server);
    struct forward forward = { fd, .idle_ms = 100, .edit_request = headers_edit_request,
                               .edit_reply = headers_edit_reply, .context = &visit };
    bool upgrades = http_wants_upgrade(request);
    session->accepted |= http_forward(request, &forward, ERR) >= 0;
    buf_done(&visit.scratch);
    if (!upgrades)
        require_one_request(server);
    if (++session->requests == REQUESTS_MAX)
        http_cut(request);
}

DECLARE_STAND_IN(keys_find);
int STAND_IN(keys_find)(maybe_unused struct db *db, maybe_unused const char *digest,
                        maybe_unused struct key_row *ret, struct error *err)
{
    return error_set(err, ENOENT, "there is no catalog");
}

/* A visitor's requests, and the sandbox's reply to each. */
FUZZ(preview, "http/forward.c preview/headers.c")
{
    struct input requests = next_part(&in);
    return serve(requests, forward_to_preview, (struct session){ .rest = in }).accepted;
}

#define SECRET "sesame"

static void pass_upstreams_reply(struct http_request *request, void *context)
{
    struct session *session = context;
    const struct upstream upstream = { .secrets = (const char *[]){ SECRET, NULL },
                                       .remote = "https://far/a",
                                       .local = "/near",
                                       .relink_body = true };
    cleanup(reply_done) struct reply reply = { 0 };
    int r = reply_init(&reply, &upstream, request, ERR);
    char *head = next_text(&session->rest);
    for (const char *line; r == 0 && (line = strsep(&head, "\n"));)
        r = reply_add_line(&reply, line, strlen(line), ERR);
    session->accepted = r == 0 &&
                        reply_add_body(&reply, session->rest.data, session->rest.len, ERR) == 0 &&
                        reply_end(&reply, ERR) == 0;
}

/* The head of a reply to the gateway, as libcurl hands it over, and its body. */
FUZZ(upstream, "gateway/upstream_reply.c")
{
    static const char get[] = "GET / HTTP/1.0\r\n\r\n";
    struct session session = { .rest = in };
    cleanup(fd_done) int client = -1;
    struct http_server server = { pass_upstreams_reply, &session, http_default_limits };
    http_serve_connection(&server, socket_with((struct input){ get, strlen(get) }, &client));
    BUF(answer);
    BUF(notes);
    read_what_came(client, &answer);
    REQUIRE(!memmem(buf_str(&answer), answer.len, SECRET, strlen(SECRET)));
    REQUIRE(!session.accepted || read_reply(input_of(&answer), &notes));
    return session.accepted;
}

/* ---- The proxy. Every host is allowed, and is one socket pair. */

static struct input hosts_reply;
static int host = -1;

DECLARE_STAND_IN(passage_for);
struct passage STAND_IN(passage_for)(struct net *net, maybe_unused struct chooser chooser,
                                     const struct destination *to)
{
    return (struct passage){ net, .to = *to, .near = -1, .far = -1 };
}

DECLARE_STAND_IN(passage_admit);
int STAND_IN(passage_admit)(maybe_unused struct passage *passage, maybe_unused struct error *err)
{
    return 0;
}

DECLARE_STAND_IN(passage_check_server_name);
int STAND_IN(passage_check_server_name)(maybe_unused struct passage *passage,
                                        maybe_unused const char *named_by,
                                        maybe_unused const char *name,
                                        maybe_unused struct error *err)
{
    return 0;
}

DECLARE_STAND_IN(passage_count);
bool STAND_IN(passage_count)(maybe_unused void *context, maybe_unused enum relay_way way,
                             maybe_unused size_t len)
{
    return true;
}

DECLARE_STAND_IN(passage_dial);
int STAND_IN(passage_dial)(struct passage *passage, maybe_unused int near, bool tunnel,
                           struct error *err)
{
    REQUIRE(host < 0); /* one host for each connection */
    if (tunnel)
        return error_set(err, EHOSTUNREACH, "what is in a tunnel is not parsed");
    return passage->far = socket_with(hosts_reply, &host);
}

/* A sandbox's requests, and the host's reply. */
FUZZ(proxy, "net/proxy.c net/refusal.c")
{
    static const struct net_hooks hooks;
    static struct net net = { .config.hooks = &hooks };
    struct input requests = next_part(&in);
    hosts_reply = in;
    proxy_serve(&net, &(struct caller){ 0 }, socket_with(requests, NULL));
    if (host < 0)
        return false;
    require_one_request(host);
    fd_done(&host);
    return true;
}

/* ---- Bodies and streams. */

static void note_messages(struct http_request *request, void *context)
{
    struct session *session = context;
    cleanup(websocket_done) struct websocket *socket = NULL;
    REQUIRE(websocket_check(request, ERR) == 0 && websocket_accept(request, &socket, ERR) == 0);
    struct websocket_message message;
    for (int r; (r = websocket_receive(socket, &message, ERR)) >= 0;) {
        if (r == 0)
            continue;
        REQUIRE(!message.text || utf8_valid(message.data, message.len));
        buf_addf(session->notes, "%d %zu:", message.text, message.len);
        buf_add(session->notes, message.data, message.len);
        session->accepted = true;
    }
}

static bool read_websocket(struct input in, struct buf *notes)
{
    BUF(all);
    in = request_with("GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                      "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
                      "Sec-WebSocket-Version: 13\r\n\r\n",
                      in, &all);
    return serve(in, note_messages, (struct session){ notes }).accepted;
}

FUZZ(websocket, "http/websocket.c")
{
    return however_cut(read_websocket, in);
}

static struct session *connected;

static int note_frames(struct connect_stream *stream, const json_t *first, struct error *err)
{
    note_json(connected->notes, first);
    for (;;) {
        JSON(message) = NULL;
        int r = connect_receive(stream, &message, err);
        connected->accepted = r == 0;
        if (r <= 0)
            return r;
        REQUIRE(json_is_object(message));
        note_json(connected->notes, message);
    }
}

static void serve_connect(struct http_request *request, void *context)
{
    struct call call = { .request = request };
    char user[CONNECT_USER_SIZE];
    connected = context;
    if (connect_user(&call, user, ERR) == 0 && connect_serve_upload(&call, note_frames, ERR) == 0)
        buf_addf(connected->notes, "%s %s", user, call.failure ?: "");
    http_cut(request);
}

static bool read_connect(struct input in, struct buf *notes)
{
    char head[512];
    const char *user = next_text(&in);
    text_format(head, sizeof(head),
                "POST / HTTP/1.1\r\nHost: a\r\nAuthorization: %.*s\r\nContent-Length: %zu\r\n\r\n",
                (int)MIN(strcspn(user, "\r\n"), 300), user, in.len);
    BUF(all);
    return serve(request_with(head, in, &all), serve_connect, (struct session){ notes }).accepted;
}

/* An Authorization header, and frames. */
FUZZ(connect, "api/e2b/connect.c")
{
    return however_cut(read_connect, in);
}

static bool read_form(struct input in, struct buf *notes)
{
    cleanup(multipart_done) struct multipart form = { 0 };
    int r = multipart_begin(&form, next_text(&in), next_piece, &in, ERR);
    while (r >= 0 && (r = multipart_next(&form, ERR)) > 0) {
        BUF(part);
        buf_addf(&part, "%s|%s|", buf_str(&form.name), buf_str(&form.filename));
        const char *piece;
        while ((r = (int)multipart_read(&form, &piece, ERR)) > 0)
            buf_add(&part, piece, (size_t)r);
        if (r == 0)
            buf_add(notes, part.data, part.len);
    }
    return r == 0;
}

/* A Content-Type, and a body. */
FUZZ(multipart, "api/e2b/multipart.c")
{
    return however_cut(read_form, in);
}
