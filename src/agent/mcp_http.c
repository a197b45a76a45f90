/* Streamable HTTP. The daemon asks, so that headers stay out of the sandbox; but it dials as the
 * sandbox, each time, so that the guard, the tenant's ceiling and the sandbox's policy all apply.
 */
#include "agent/mcp_transport.h"

#include "base/text.h"
#include "gateway/upstream.h"

#include <strings.h>

#define OWN_HEADERS 5

struct post {
    struct mcp *mcp;
    bool asks, streams;
    struct buf body; /* of a stream, the line so far */
    struct buf event;
};

static void post_done(struct post *post)
{
    buf_done(&post->body);
    buf_done(&post->event);
}

static int on_head(void *context, int status, const struct upstream_header *headers,
                   struct error *err)
{
    struct post *post = context;
    struct mcp *mcp = post->mcp;
    const char *type = upstream_header(headers, "Content-Type");
    const char *session = upstream_header(headers, "Mcp-Session-Id");
    post->streams =
        type && strncasecmp(type, "text/event-stream", strlen("text/event-stream")) == 0;
    if (status == 404 && *mcp->session) {
        if (post->asks) /* otherwise the next request is to find out */
            *mcp->session = '\0';
        return error_set(err, ESTALE, "it has ended the session");
    }
    if (status < 200 || status > 299)
        return error_set(err, EREMOTEIO, "it answered with status %d", status);
    if (session && !*mcp->version && !text_copy(mcp->session, sizeof(mcp->session), session))
        return error_set(err, EPROTO, "its session's id is too long");
    return 0;
}

static int too_long(struct error *err)
{
    return error_set(err, EFBIG, "its answer is over %zu MiB", MCP_MESSAGE_MAX / MIB);
}

static int take_line(struct post *post, struct error *err)
{
    const char *line = buf_str(&post->body), *data = text_after(line, "data:");
    int r = 0;
    if (data) {
        buf_adds(&post->event, data);
    } else if (line[strspn(line, "\r\n")] == '\0') {
        r = mcp_receive(post->mcp, buf_str(&post->event), post->event.len, err);
        buf_clear(&post->event);
    }
    buf_clear(&post->body);
    return post->event.error ? too_long(err) : r;
}

static int on_idle(void *context, struct error *err)
{
    const struct post *post = context;
    return mcp_wait(post->mcp, -1, 0, err);
}

static int on_body(void *context, const char *data, size_t len, struct error *err)
{
    struct post *post = context;
    for (const char *end = data + len, *next; post->asks && data < end; data = next) {
        const char *newline = post->streams ? memchr(data, '\n', (size_t)(end - data)) : NULL;
        next = newline ? newline + 1 : end;
        buf_add(&post->body, data, (size_t)(next - data));
        if (post->body.error)
            return too_long(err);
        if (newline && take_line(post, err) < 0)
            return error_code(err);
        if (post->mcp->answer) /* a server need not end the stream */
            return error_set(err, EALREADY, "it has answered");
    }
    return on_idle(post, err);
}

static int exchange(struct post *post, struct sandbox *sandbox, const char *method,
                    const struct buf *body, struct error *err)
{
    const struct mcp *mcp = post->mcp;
    struct upstream_header headers[OWN_HEADERS + MCP_HEADERS_MAX + 1] = {
        { "User-Agent", "bothy/" BOTHY_VERSION }, /* the only one that a spec may replace */
        { "Content-Type", "application/json" },
        { "Accept", "application/json, text/event-stream" },
        { "Mcp-Protocol-Version", *mcp->version ? mcp->version : NULL },
        { "Mcp-Session-Id", *mcp->session ? mcp->session : NULL },
    };
    size_t count = OWN_HEADERS;
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(mcp->spec, "headers"), name, value) {
        size_t at = header_name_is(name, headers[0].name) ? 0 : count++;
        headers[at] = (struct upstream_header){ name, json_string_value(value) };
    }
    const struct upstream upstream = {
        .net = turn_config(mcp->turn)->net,
        .chooser = { sandbox_tenant(sandbox), sandbox_id(sandbox) },
        .url = json_text(mcp->spec, "url"),
        .method = method,
        .headers = headers,
        .body = body,
        .fresh = true,
        .context = post,
        .on_head = on_head,
        .on_body = on_body,
        .on_idle = on_idle,
    };
    if (sandbox_ping(sandbox, err) < 0) /* only one that is awake has a policy in force */
        return error_code(err);
    return upstream_forward(&upstream, NULL, err);
}

static int send_by_post(struct mcp *mcp, const struct buf *message, bool asks, struct error *err)
{
    cleanup(post_done) struct post post = { mcp, asks, .body.limit = MCP_MESSAGE_MAX,
                                            .event.limit = MCP_MESSAGE_MAX };
    struct sandbox *sandbox;
    if (turn_sandbox(mcp->turn, NULL, &sandbox, err) < 0)
        return error_code(err);
    text_copy(mcp->dialled_as, sizeof(mcp->dialled_as), sandbox_id(sandbox));
    int r = exchange(&post, sandbox, "POST", message, err);
    if (r >= 0 && asks && !post.streams)
        r = mcp_receive(mcp, buf_str(&post.body), post.body.len, err);
    if (asks ? mcp->answer != NULL : r >= 0)
        return 0;
    return r < 0 ? r : error_set(err, EPROTO, "its reply holds no answer");
}

/* A courtesy, for which no sandbox is made, and which may fail. */
static void end_by_delete(struct mcp *mcp)
{
    struct post post = { mcp };
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct error ignored;
    if (*mcp->session && !turn_is_suspended(mcp->turn) &&
        sandbox_find_any(turn_config(mcp->turn)->kit.engine, mcp->dialled_as, &sandbox, &ignored) ==
            0)
        exchange(&post, sandbox, "DELETE", NULL, &ignored);
    *mcp->session = '\0';
}

const struct mcp_transport mcp_over_http = { send_by_post, end_by_delete };
