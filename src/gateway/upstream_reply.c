#include "gateway/upstream_reply.h"

#include "base/text.h"

#include <ctype.h>

#define PIECE_MAX (16 * MIB)

static int fold(char c)
{
    return c == '_' ? '-' : tolower((unsigned char)c);
}

bool header_name_is(const char *name, const char *other)
{
    for (; *name && fold(*name) == fold(*other); name++)
        other++;
    return !*name && !*other;
}

bool header_name_among(const char *name, const char *const *names)
{
    while (*names && !header_name_is(name, *names))
        names++;
    return *names;
}

bool header_is_hop_by_hop(const char *name, const char *connection)
{
    static const char *const always[] = {
        "Connection",
        "Keep-Alive",
        "Proxy-Authenticate",
        "Proxy-Authorization",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
        NULL,
    };
    for (const char *at = connection ? connection : ""; *at; at += strspn(at, ", \t")) {
        size_t len = strcspn(at, ", \t");
        if (len == strlen(name) && strncasecmp(at, name, len) == 0)
            return true;
        at += len;
    }
    return header_name_among(name, always);
}

const char *upstream_header(const struct upstream_header *headers, const char *name)
{
    while (headers->name && !header_name_is(headers->name, name))
        headers++;
    return headers->name ? headers->value : NULL;
}

int reply_init(struct reply *reply, const struct upstream *upstream, struct http_request *request,
               struct error *err)
{
    *reply = (struct reply){
        .upstream = upstream,
        .request = request,
        .to_head = request && streq(request->method, "HEAD"),
        .head.limit = HTTP_HEAD_MAX,
        .remote.limit = UPSTREAM_URL_MAX,
        .local.limit = UPSTREAM_URL_MAX,
        .pending.limit = PIECE_MAX,
        .out.limit = PIECE_MAX,
        .body_swaps = reply->swaps + 1,
    };
    size_t count = 1;
    for (const char *const *secret = upstream->secrets; secret && *secret; secret++) {
        if (count == SWAPS_MAX)
            return error_set(err, E2BIG, "more than %d secrets", SWAPS_MAX - 1);
        if (**secret)
            reply->swaps[count++].from = *secret;
    }
    if (!upstream->remote)
        return 0;
    buf_addf(&reply->remote, "%s/", upstream->remote);
    buf_addf(&reply->local, "%s/", upstream->local);
    reply->swaps[0] = (struct swap){ reply->remote.data, reply->local.data };
    return buf_check(&reply->remote, err) < 0 ? error_code(err) : buf_check(&reply->local, err);
}

void reply_done(struct reply *reply)
{
    struct buf *all[] = { &reply->head, &reply->remote, &reply->local, &reply->pending,
                          &reply->out };
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        buf_done(all[i]);
}

/* Appends where `target`, which may be relative, leads as the client must see it. */
static void add_location(const struct upstream *upstream, const char *target, struct buf *out)
{
    const char *authority = strstr(upstream->remote, "//");
    if (target[0] == '/' && authority) {
        const char *end = target[1] == '/' ? authority : strchrnul(authority + 2, '/');
        buf_add(out, upstream->remote, (size_t)(end - upstream->remote));
    }
    buf_adds(out, target);
    if (streq(buf_str(out), upstream->remote))
        buf_addc(out, '/');
}

/* One that http_add_header() would refuse, or that has a secret in its name, is left out. */
static void pass_header(struct reply *reply, const struct upstream_header *header)
{
    static const char *const links[] = { "Location", "Content-Location", "Link", NULL };
    const struct swap *secrets = reply->swaps + 1;
    cleanup(buf_done) struct buf name = { .limit = HTTP_HEAD_MAX };
    cleanup(buf_done) struct buf whole = { .limit = UPSTREAM_URL_MAX };
    cleanup(buf_done) struct buf value = { .limit = UPSTREAM_URL_MAX };
    swap_text(secrets, header->name, &name);
    if (reply->upstream->remote && header_name_among(header->name, links)) {
        add_location(reply->upstream, header->value, &whole);
        swap_text(reply->swaps, buf_str(&whole), &value);
    } else {
        swap_text(secrets, header->value, &value);
    }
    bool fit = name.len > 0 && !value.error;
    for (size_t i = 0; i < name.len; i++)
        fit = fit && (isalnum((unsigned char)name.data[i]) || name.data[i] == '-');
    for (size_t i = 0; i < value.len; i++)
        if (iscntrl((unsigned char)value.data[i]))
            value.data[i] = ' ';
    if (fit)
        http_add_header(reply->request, name.data, buf_str(&value));
}

static int pass_head(struct reply *reply, const struct upstream_header *headers, struct error *err)
{
    static const char *const own[] = { "Content-Length", "Date", "Alt-Svc", NULL };
    const char *connection = upstream_header(headers, "Connection");
    const char *type = upstream_header(headers, "Content-Type");
    const char *declared = upstream_header(headers, "Content-Length");
    bool decoded =
        upstream_decompresses(reply->upstream) && upstream_header(headers, "Content-Encoding");
    if (reply->upstream->relink_body && reply->upstream->remote && type && reply->status != 206 &&
        (strcasestr(type, "json") || strcasestr(type, "html")))
        reply->body_swaps = reply->swaps;

    for (const struct upstream_header *h = headers; h->name; h++)
        if (!header_is_hop_by_hop(h->name, connection) && !header_name_among(h->name, own) &&
            !(reply->upstream->hide_cookies && header_name_is(h->name, "Set-Cookie")) &&
            !(decoded && header_name_is(h->name, "Content-Encoding")))
            pass_header(reply, h);

    uint64_t length = 0;
    bool bodiless = reply->status == 204 || reply->status == 304;
    bool changed = decoded || reply->body_swaps == reply->swaps || reply->upstream->filter ||
                   upstream_header(headers, "Transfer-Encoding");
    if (!bodiless && (changed || !declared || !text_to_u64(declared, INT64_MAX, &length)))
        length = HTTP_LENGTH_UNKNOWN;
    http_stream_begin(reply->request, reply->status, NULL, length);
    if (length != HTTP_LENGTH_UNKNOWN) {
        reply->withheld = reply->to_head ? length : 0;
        return 0;
    }
    return http_stream_send(reply->request, "", 0, err); /* the first event may be long in coming */
}

/* Which others libcurl undoes, and which it lets by, depends on its version and its build. */
static bool is_readable(const struct upstream_header *headers)
{
    static const char *const undone[] = { "", "identity", "gzip", "x-gzip", "deflate", NULL };
    for (const struct upstream_header *h = headers; h->name; h++)
        if ((header_name_is(h->name, "Content-Encoding") && !header_name_among(h->value, undone)) ||
            (header_name_is(h->name, "Transfer-Encoding") && strcasecmp(h->value, "chunked") != 0))
            return false;
    return true;
}

static int end_head(struct reply *reply, struct error *err)
{
    const char *code = strchr(buf_str(&reply->head), ' ');
    long status = code ? strtol(code, NULL, 10) : 0;
    if (status < 100 || status > 999 || status == 101)
        return error_set(err, EPROTO, "the upstream's status makes no sense");
    if (status < 200) {
        buf_clear(&reply->head);
        return 0;
    }

    struct upstream_header headers[REPLY_HEADERS_MAX + 1];
    size_t count = 0;
    char *next = strchr(reply->head.data, '\0') + 1;
    for (char *line = next; line < reply->head.data + reply->head.len; line = next) {
        next = strchr(line, '\0') + 1;
        char *colon = strchr(line, ':');
        if (!colon)
            continue;
        if (count == REPLY_HEADERS_MAX)
            return error_set(err, EPROTO, "the reply has more than %d headers", REPLY_HEADERS_MAX);
        *colon++ = '\0';
        headers[count++] = (struct upstream_header){ line, colon + strspn(colon, " \t") };
    }
    headers[count] = (struct upstream_header){ 0 };

    if (upstream_decompresses(reply->upstream) && !is_readable(headers))
        return error_set(err, EPROTO, "the reply is in an encoding that was not asked for");
    reply->status = (int)status;
    const struct upstream *upstream = reply->upstream;
    if (upstream->on_head && upstream->on_head(upstream->context, reply->status, headers, err) < 0)
        return error_code(err);
    return reply->request ? pass_head(reply, headers, err) : 0;
}

int reply_add_line(struct reply *reply, const char *line, size_t len, struct error *err)
{
    if (reply->status) /* a trailer */
        return 0;
    len = strnlen(line, len);
    while (len > 0 && isspace((unsigned char)line[len - 1]))
        len--;
    if (len == 0)
        return end_head(reply, err);
    buf_add(&reply->head, line, len);
    buf_addc(&reply->head, '\0');
    if (reply->head.error)
        return error_set(err, EPROTO, "the reply's head is over %zu bytes", HTTP_HEAD_MAX);
    return 0;
}

/* `data` is NULL at the end. */
static int swap_piece(struct reply *reply, const char *data, size_t len, struct error *err)
{
    const struct upstream *upstream = reply->upstream;
    if (upstream->filter &&
        upstream->filter(upstream->context, data, len, &reply->pending, err) < 0)
        return error_code(err);
    if (!upstream->filter && data)
        buf_add(&reply->pending, data, len);
    buf_clear(&reply->out);
    swap_stream(reply->body_swaps, &reply->pending, !data, &reply->out);
    return buf_check(&reply->pending, err) < 0 ? error_code(err) : buf_check(&reply->out, err);
}

int reply_add_body(struct reply *reply, const char *data, size_t len, struct error *err)
{
    const struct upstream *upstream = reply->upstream;
    if (!reply->status)
        return error_set(err, EPROTO, "the reply has no head");
    if (upstream->on_body && upstream->on_body(upstream->context, data, len, err) < 0)
        return error_code(err);
    if (!reply->request)
        return 0;
    if (!reply->body_swaps->from && !upstream->filter)
        return http_stream_send(reply->request, data, len, err);
    if (swap_piece(reply, data, len, err) < 0)
        return error_code(err);
    return http_stream_send(reply->request, reply->out.data, reply->out.len, err);
}

int reply_end(struct reply *reply, struct error *err)
{
    if (!reply->status)
        return error_set(err, EPROTO, "the upstream broke off");
    if (reply->upstream->on_end)
        reply->upstream->on_end(reply->upstream->context);
    if (!reply->request)
        return 0;
    if (reply->to_head)
        return http_stream_end(reply->request, NULL, reply->withheld, err);
    if (swap_piece(reply, NULL, 0, err) < 0)
        return error_code(err);
    return http_stream_end(reply->request, reply->out.data, reply->out.len, err);
}
