/* The pages and assets that web/bundle built into the daemon. */
#include "api/api.h"
#include "api/route.h"
#include "base/embedded.h"
#include "base/random.h"
#include "base/text.h"

#define PAGE_MAX (64 * KIB)
#define NONCE_MARK "@NONCE@"

extern const struct embedded_file web_files[];

/* No page is among them: those go out only with their policy. */
static const struct {
    const char *ending, *type;
} asset_types[] = {
    { ".js", "text/javascript; charset=utf-8" },
    { ".css", "text/css; charset=utf-8" },
    { ".txt", "text/plain; charset=utf-8" },
    { ".svg", "image/svg+xml" },
    { ".woff2", "font/woff2" },
};

static const struct embedded_file *find_file(const char *name, const char *ending)
{
    for (const struct embedded_file *file = web_files; file->name; file++) {
        const char *rest = text_after(file->name, name);
        if (rest && streq(rest, ending))
            return file;
    }
    return NULL;
}

static const char *asset_type(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(asset_types); i++)
        if (text_ends_with(name, asset_types[i].ending))
            return asset_types[i].type;
    return NULL;
}

static bool accepts_gzip(const struct http_request *request)
{
    const char *accepted = http_header(request, "Accept-Encoding");
    const char *gzip = accepted ? strstr(accepted, "gzip") : NULL;
    if (!gzip)
        return false;
    const char *weight = memchr(gzip, '=', strcspn(gzip, ","));
    return !weight || strtod(weight + 1, NULL) > 0;
}

static void add_page_headers(struct http_request *request, const char *nonce, const char *frames)
{
    char policy[320 + PREVIEW_URL_SIZE];
    text_format(policy, sizeof(policy),
                "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-%s'; "
                "img-src 'self'; font-src 'self'; connect-src 'self'; base-uri 'none'; "
                "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
                "frame-src %s",
                nonce, frames);
    http_add_header(request, "Content-Security-Policy", policy);
    http_add_header(request, "Cache-Control", "no-store");
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    /* With no-referrer, a browser may give the page's own requests a null Origin. */
    http_add_header(request, "Referrer-Policy", "same-origin");
}

/* The nonce is for the editor, which makes its own style sheet. `frames` is what it may embed. */
static int respond_page(struct call *call, const char *name, const char *frames, struct error *err)
{
    const struct embedded_file *built = find_file(name, ".html");
    const struct embedded_file *file = built ? built : find_file("unbuilt", ".html");
    const char *mark = file ? strstr(file->data, NONCE_MARK) : NULL;
    if (!mark)
        return error_set(err, EIO, "this build has no page %s", name);

    char nonce[ID_SIZE];
    random_id(nonce);
    cleanup(buf_done) struct buf page = { .limit = PAGE_MAX };
    buf_addf(&page, "%.*s%s%s", (int)(mark - file->data), file->data, nonce,
             mark + strlen(NONCE_MARK));
    if (buf_check(&page, err) < 0)
        return error_code(err);
    add_page_headers(call->request, nonce, frames);
    http_respond(call->request, built ? 200 : 503, "text/html; charset=utf-8", page.data, page.len);
    return 0;
}

int handle_lab_page(struct call *call, struct error *err)
{
    return respond_page(call, "lab", "'none'", err);
}

int handle_console_page(struct call *call, struct error *err)
{
    char any_preview[PREVIEW_URL_SIZE];
    preview_url(call->api->previews, "*", any_preview);
    return respond_page(call, "console", any_preview, err);
}

int handle_page_asset(struct call *call, struct error *err)
{
    const char *name = call_param(call, "asset"), *type = asset_type(name);
    const struct embedded_file *file = type ? find_file(name, "") : NULL;
    if (!file)
        return error_set(err, ENOENT, "this build has no such asset; reload the page");

    const struct embedded_file *packed = find_file(name, ".gz");
    if (packed && accepts_gzip(call->request)) {
        http_add_header(call->request, "Content-Encoding", "gzip");
        file = packed;
    }
    /* A name holds the hash of its contents. */
    http_add_header(call->request, "Cache-Control", "public, max-age=31536000, immutable");
    http_add_header(call->request, "Vary", "Accept-Encoding");
    http_add_header(call->request, "X-Content-Type-Options", "nosniff");
    http_respond(call->request, 200, type, file->data, file->len);
    return 0;
}
