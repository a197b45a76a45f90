/* Ways in to a sandbox's ports: previews, the bridge's tunnels, and plain TCP. */
#include "api/handlers/ports.h"

#include "api/api.h"
#include "api/fields.h"
#include "api/route.h"
#include "base/text.h"
#include "http/forward.h"
#include "sandbox/port.h"

#define TUNNEL_PORT_MIN 1024
#define BRIDGE_CONTROL_PORT 3000
#define TCP_IDLE_MS (24 * 60 * 60 * 1000)

static int read_port(const struct call *call, uint16_t *ret, struct error *err)
{
    uint64_t port = 0;
    if (!text_to_u64(call_param(call, "port"), UINT16_MAX, &port) || port == 0)
        return error_set(err, EINVAL, "a port is a number from 1 to 65535");
    *ret = (uint16_t)port;
    return 0;
}

static int read_tunnel_port(const struct call *call, uint16_t *ret, struct error *err)
{
    if (read_port(call, ret, err) < 0 || *ret < TUNNEL_PORT_MIN || *ret == BRIDGE_CONTROL_PORT)
        return error_set(err, EINVAL,
                         "a tunnel's port is a number from 1024 to 65535, and not 3000; "
                         "POST /v1/sandbox/:id/ports takes any");
    return 0;
}

/* In the bridge's form, or in ours. */
static json_t *describe(const struct call *call, const struct preview_row *row, bool as_tunnel)
{
    char label[PREVIEW_LABEL_SIZE], url[PREVIEW_URL_SIZE], hostname[PREVIEW_URL_SIZE];
    preview_label(row, label);
    preview_url(call->api->previews, label, url);
    preview_hostname(call->api->previews, label, hostname);
    if (as_tunnel)
        return json_pack("{s:s, s:i, s:s, s:s, s:o, s:s*}", "id", row->id, "port", row->port, "url",
                         url, "hostname", hostname, "createdAt", json_timestamp(row->created_ms),
                         "name", *row->name ? row->name : NULL);
    return json_pack("{s:i, s:s, s:s, s:o, s:o, s:b, s:b, s:o}", "port", row->port, "url", url,
                     "hostname", hostname, "token", json_optional(row->token), "name",
                     json_optional(row->name), "tunnel", row->tunnel, "keep_host", row->keep_host,
                     "created_at", json_timestamp(row->created_ms));
}

static int expose(struct call *call, const struct preview_spec *spec, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct preview_row row;
    call_note(call, "%u", spec->port);
    if (preview_check(spec, err) < 0 ||
        (spec->tunnel ? call_ensure_sandbox : call_find_sandbox)(call, &sandbox, err) < 0 ||
        preview_expose(call->api->previews, sandbox, spec, &row, err) < 0)
        return error_code(err);
    http_add_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200, describe(call, &row, spec->tunnel));
    return 0;
}

int handle_tunnel_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct preview_spec spec = { .tunnel = true };
    if (read_tunnel_port(call, &spec.port, err) < 0 || call_read_object(call, &body, err) < 0 ||
        field_text(body, "name", &spec.name, err) < 0)
        return error_code(err);
    return expose(call, &spec, err);
}

int handle_tunnel_delete(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    uint16_t port = 0;
    if (read_tunnel_port(call, &port, err) < 0)
        return error_code(err);
    int result = call_find_sandbox(call, &sandbox, err);
    if (result == 0)
        result = preview_revoke(call->api->previews, sandbox, port, true, err);
    if (result < 0 && result != -ENOENT) /* to the bridge, no id is unknown */
        return result;
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_port_expose(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct preview_spec spec = { 0 };
    uint64_t port = 0;
    if (call_read_object(call, &body, err) < 0 ||
        field_count(body, "port", UINT16_MAX, &port, err) < 0 ||
        field_text(body, "token", &spec.token, err) < 0 ||
        field_bool(body, "keep_host", &spec.keep_host, err) < 0)
        return error_code(err);
    spec.port = json_is_integer(json_object_get(body, "port")) ? (uint16_t)port : 0;
    return expose(call, &spec, err);
}

int describe_ports(const struct call *call, const char *id, json_t **ret, struct error *err)
{
    struct preview_rows list;
    if (previews_list(engine_catalog(call->engine), id, 0, &list, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *items = json_array();
    for (size_t i = 0; i < list.count; i++)
        if (json_array_append_new(items, describe(call, &list.rows[i], false)) < 0)
            return error_memory(err);
    *ret = take_ptr(&items);
    return 0;
}

int handle_port_list(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    json_t *ports = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        describe_ports(call, sandbox_id(sandbox), &ports, err) < 0)
        return error_code(err);
    http_add_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200, json_pack("{s:o}", "ports", ports));
    return 0;
}

int handle_port_revoke(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    uint16_t port = 0;
    if (read_port(call, &port, err) < 0 || call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    int count = preview_revoke(call->api->previews, sandbox, port, false, err);
    if (count <= 0)
        return count < 0 ? count : error_set(err, ENOENT, "port %u is not exposed", port);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_port_connect(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    uint16_t port = 0;
    if (read_port(call, &port, err) < 0 || call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    if (!http_wants_upgrade(call->request) ||
        strcasecmp(http_header(call->request, "Upgrade"), "tcp") != 0)
        return error_set(err, EINVAL, "this route needs Connection: Upgrade and Upgrade: tcp");
    cleanup(fd_done) int fd = sandbox_connect(sandbox, port, err);
    if (fd < 0)
        return fd;

    cleanup(buf_done) struct buf head = { .limit = KIB };
    buf_adds(&head, "HTTP/1.1 101 Switching Protocols\r\n"
                    "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n");
    struct relay relay = { .far = fd, .idle_ms = TCP_IDLE_MS };
    if (http_splice(call->request, &head, &relay, err) < 0) /* no fault of this server's */
        return error_set(err, ECONNABORTED, "the connection broke");
    return 0;
}
