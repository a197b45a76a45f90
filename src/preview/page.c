/* The page that stands in for a preview that is not up. */
#include "base/text.h"
#include "preview/internal.h"

#include <ctype.h>

#define PAGE_MAX (128 * KIB)
#define RETRY_S "2"

static const struct reason {
    int error, status;
    const char *state, *title;
    const char *text; /* NULL for the error's own message */
    bool retry;
} reasons[] = {
    { ENOENT, 404, "not_found", "There is no preview here",
      "The address is mistyped, or has been revoked, or its sandbox is gone." },
    { ECONNREFUSED, 502, "not_listening", "The server is not running", .retry = true },
    { ECONNRESET, 502, "hung_up", "The server did not answer" },
    { EPROTO, 502, "bad_reply", "The server's answer makes no sense" },
    { ETIMEDOUT, 504, "timeout", "The server took too long" },
    { EUSERS, 503, "busy", "This preview is too busy", .retry = true },
    { EAGAIN, 503, "no_capacity", "There is no room to wake this sandbox",
      "The machine is running all the sandboxes that it may.", true },
    { ECOMM, 503, "unavailable", "The sandbox is out of reach for now",
      "It should be back in a moment.", true },
    { ENETRESET, 503, "node_lost", "The sandbox's machine was lost",
      "The request may or may not have been carried out." },
    { ENOTCONN, 502, "paused", "The sandbox is paused", "Its owner can resume it." },
    { EBADMSG, 400, "bad_request", "The request is malformed" },
    /* Other messages are for the operator, and a visitor may be anybody. */
    { 0, 502, "unavailable", "The sandbox cannot be reached", "The server's log says why." },
};

static const char style[] =
    ":root{color-scheme:light dark;--paper:#faf9f6;--ink:#1f2321;--faint:#5d6561;--line:#dedcd4;"
    "--mark:#a8431c}"
    "@media(prefers-color-scheme:dark){:root{--paper:#161918;--ink:#e9e8e3;--faint:#9fa7a2;"
    "--line:#323735;--mark:#f0976f}}"
    "body{margin:0;background:var(--paper);color:var(--ink);font:1rem/1.55 system-ui,sans-serif}"
    "main{max-width:38rem;margin:18vh auto 2rem;padding:0 1.5rem;overflow-wrap:anywhere}"
    "h1{margin:.3rem 0 .6rem;font-size:1.6rem;line-height:1.25;font-weight:600}"
    "code,pre{font:.85rem/1.5 ui-monospace,monospace}code{color:var(--mark)}p{margin:0}"
    "pre{padding:.8rem 1rem;border:1px solid var(--line);border-radius:6px;white-space:pre-wrap}"
    "footer{margin-top:1.6rem;padding-top:.7rem;border-top:1px solid var(--line);"
    "color:var(--faint);font-size:.85rem}";

bool notice_of_error(const struct error *err, struct preview_notice *ret)
{
    int code = err->code == EIDRM ? ENOENT : err->code;
    const struct reason *reason = reasons;
    while (reason->error && reason->error != code)
        reason++;
    *ret = (struct preview_notice){ reason->status, reason->state, reason->title,
                                    .retry = reason->retry };
    text_format(ret->text, sizeof(ret->text), "%s%s", reason->text ? reason->text : err->message,
                reason->text ? "" : ".");
    ret->text[0] = (char)toupper((unsigned char)ret->text[0]);
    return reason->error != 0;
}

static void add_element(struct buf *out, const char *tag, const char *text)
{
    if (!*text)
        return;
    buf_addf(out, "<%s>", tag);
    for (size_t len; *text; text += len) {
        len = strcspn(text, "<>&\"'");
        utf8_add_lossy(out, text, len);
        if (text[len])
            buf_addf(out, "&#%d;", text[len++]);
    }
    buf_addf(out, "</%s>\n", tag);
}

static void write_page(struct buf *out, const struct preview_notice *notice)
{
    buf_adds(out, "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                  "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n");
    add_element(out, "title", notice->title);
    buf_addf(out, "<style>%s</style>\n<main>\n<code>%d</code>\n", style, notice->status);
    add_element(out, "h1", notice->title);
    add_element(out, "p", notice->text);
    add_element(out, "pre", notice->log);
    add_element(out, "footer",
                notice->retry ? "bothy preview. This page tries again by itself."
                              : "bothy preview");
    buf_adds(out, "</main>\n</html>\n");
}

void notice_respond(struct http_request *request, const struct preview_notice *notice)
{
    cleanup(buf_done) struct buf page = { .limit = PAGE_MAX };
    write_page(&page, notice);
    http_add_header(request, "Bothy-Preview", notice->state);
    http_add_header(request, "Cache-Control", "no-store");
    http_add_header(request, "Content-Security-Policy",
                    "default-src 'none'; style-src 'unsafe-inline'");
    if (notice->retry) {
        http_add_header(request, "Retry-After", RETRY_S);
        http_add_header(request, "Refresh", RETRY_S);
    }
    http_respond(request, notice->status, "text/html; charset=utf-8", page.data, page.len);
}
