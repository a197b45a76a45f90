/* A sandbox's own ports, at PORT-ID.DOMAIN or by headers. The previews' proxy does the work. */
#include "api/e2b/door.h"
#include "base/log.h"
#include "base/text.h"
#include "link/link.h"

#define PORT_MARK "${PORT}"

static void refuse(struct http_request *request, const struct e2b_address *address, int status,
                   const char *message)
{
    http_respond_json(request, status,
                      json_pack("{s:i, s:s, s:s, s:i}", "code", status, "message", message,
                                "sandboxId", address->id, "port", address->port));
}

/* No port is longer than the mark, so it fits. */
static void fill_mask(const char *mask, uint16_t port, char ret[static E2B_HOST_SIZE])
{
    for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK)) {
        text_format(ret, (size_t)(mark - mask) + sizeof(PORT_MARK), "%.*s%u", (int)(mark - mask),
                    mask, port);
        ret += strlen(ret);
    }
    memcpy(ret, mask, strlen(mask) + 1);
}

static void pass_on(const struct api *api, struct http_request *request,
                    const struct e2b_address *address, const struct e2b_row *row,
                    struct sandbox *sandbox)
{
    char host[E2B_HOST_SIZE];
    fill_mask(row->mask, address->port, host);
    const struct preview_target target = {
        sandbox,
        address->port,
        .keep_host = !text_after(host, "localhost:"),
        .host = *host ? host : NULL,
        .named = true,
    };
    struct preview_notice notice;
    if (previews_pass(api->previews, request, &target, &notice))
        return;
    if (streq(notice.state, "paused") || streq(notice.state, "not_found"))
        e2b_respond_absent(request, address);
    else if (streq(notice.state, "not_listening"))
        refuse(request, address, 502, "The sandbox is running but port is not open");
    else
        refuse(request, address, notice.status, notice.title);
}

void e2b_serve_port(const struct api *api, struct http_request *request,
                    const struct e2b_address *address)
{
    static const char header[] = "E2B-Traffic-Access-Token";
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct e2b_row row;
    struct error err;
    if (http_header(request, "E2b-Sandbox-Id")) /* or a cache would take it for the API's page */
        http_add_header(request, "Vary", "E2b-Sandbox-Id, E2b-Sandbox-Port");
    int r = link_recall(request, "", address->id, &err)
                ?: e2b_rows_get(engine_catalog(api->engine), address->id, &row, &err);
    if (r == 0 && !row.is_public && !e2b_token_given(request, header, row.traffic_token)) {
        refuse(request, address, 403, "The sandbox needs its token in E2B-Traffic-Access-Token");
    } else if (r == 0 && (r = sandbox_find_any(api->engine, row.id, &sandbox, &err)) == 0) {
        pass_on(api, request, address, &row, sandbox);
    } else if (r == -EREMOTE &&
               ((r = link_pass(request, NULL, &err)) == 0 || http_responded(request))) {
        return;
    } else if (r == -ECOMM || r == -ENETRESET) {
        http_add_header(request, "Retry-After", "1");
        refuse(request, address, 503, "The sandbox is out of reach for now");
    } else {
        if (r != -ENOENT)
            log_warn("sandbox %s: %s", address->id, err.message);
        e2b_respond_absent(request, address);
    }
}
