#include "api/lab_access.h"

#include "api/api.h"
#include "base/text.h"

#define COOKIE "bothy_lab=" /* previews can neither read nor set one with this prefix */
#define HEADER_SIZE 256

const struct failure lab_failures[] = {
    { EKEYEXPIRED, 401, "signed_out" },
    { EBADE, 403, "wrong_code" },
    { EKEYREVOKED, 403, "wrong_pass" },
    { ESHUTDOWN, 403, "closed" },
    { EUSERS, 403, "full" },
    { EALREADY, 409, "already_running" },
    { EDQUOT, 409, "no_runs_left" },
    { EBUSY, 409, "paused" },
    { EEXIST, 409, "code_taken" },
    { EMLINK, 409, "too_many_labs" },
    { ETOOMANYREFS, 429, "too_many_guesses" },
    { EHOSTDOWN, 503, "no_sandboxes" },
    { 0, 500, "internal_error" },
};

static const char *header(const struct http_request *request, const char *name)
{
    const char *value = http_header(request, name);
    return value ? value : "";
}

/* Browsers send Sec-Fetch-Site only over TLS or to localhost, where it also sees through a proxy
 * that changes Host. Elsewhere they still send Origin with whatever could change or read anything.
 * A request with neither is a program's, which has no cookie but its own. */
static bool from_our_origin(const struct http_request *request)
{
    const char *site = header(request, "Sec-Fetch-Site"), *origin = header(request, "Origin");
    if (*site)
        return streq(site, "same-origin") || (streq(site, "none") && !*origin);
    const char *slashes = strstr(origin, "://");
    return !*origin || (slashes && slashes[3] &&
                        (strcasecmp(slashes + 3, header(request, "Host")) == 0 ||
                         strcasecmp(slashes + 3, header(request, "X-Forwarded-Host")) == 0));
}

void lab_cookie_read(const struct http_request *request, char ret[static LAB_SECRET_SIZE])
{
    size_t count = 0;
    for (struct http_field field = { 0 }; http_next_header(request, &field);) {
        if (strcasecmp(field.name, "Cookie") != 0)
            continue;
        for (const char *at = field.value; *(at += strspn(at, "; ")); at += strcspn(at, ";")) {
            const char *value = text_after(at, COOKIE);
            if (value)
                text_copy(ret, MIN(LAB_SECRET_SIZE, strcspn(value, "; ") + 1), value);
            count += value != NULL;
        }
    }
    /* A second was planted by a neighbouring site, and there is no telling which is ours. */
    if (count != 1)
        *ret = '\0';
}

void lab_cookie_set(struct http_request *request, const char *value)
{
    /* TLS ends at a proxy. Over plain HTTP a browser would drop a cookie that is Secure. */
    bool secure = text_after(header(request, "Origin"), "https://") ||
                  text_after(header(request, "X-Forwarded-Proto"), "https");
    char cookie[HEADER_SIZE];
    text_format(cookie, sizeof(cookie),
                COOKIE "%s; Path=/lab; Max-Age=%d; HttpOnly; SameSite=Strict%s", value,
                *value ? LAB_COOKIE_S : 0, secure ? "; Secure" : "");
    http_add_header(request, "Set-Cookie", cookie);
}

void lab_name_download(struct http_request *request, const char *name)
{
    char value[HEADER_SIZE];
    text_format(value, sizeof(value), "attachment; filename=\"%s\"", name);
    http_add_header(request, "Content-Disposition", value);
}

int lab_admit(struct call *call, enum access access, struct lab_visit *visit, struct error *err)
{
    http_add_header(call->request, "Cache-Control", "no-store");
    http_add_header(call->request, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(call->request, "X-Content-Type-Options", "nosniff");
    if (!from_our_origin(call->request))
        return error_set(err, ENOKEY, "only the lab's own page may make this request");
    if (access == ACCESS_LAB_DOOR)
        return 0;
    char cookie[LAB_SECRET_SIZE];
    lab_cookie_read(call->request, cookie);
    if (lab_identify(call->api->lab, cookie, visit, err) < 0)
        return error_code(err);
    call->visit = visit;
    return 0;
}
