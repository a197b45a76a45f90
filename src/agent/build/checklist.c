/* The app's own list of what to try. The model writes it, so it can add to the checks, and cannot
 * take away the front page or excuse a 5xx. */
#include "agent/build/internal.h"
#include "agent/spec.h"
#include "base/text.h"
#include "sandbox/transfer.h"

#define FILE_MAX (256 * KIB)
#define REQUESTS_MAX 100
#define PAGES_MAX 20
#define URL_PATH_MAX 1024

static SPEC_CHECKER(check_path)
{
    const char *path = json_string_value(value);
    size_t len = json_string_length(value);
    bool fit = len > 0 && len <= URL_PATH_MAX && *path == '/';
    for (size_t i = 0; fit && i < len; i++)
        fit = path[i] > ' ' && path[i] <= '~';
    return fit ? 0 : error_set(err, EINVAL, "it must be a percent-encoded path, such as /a?b=1");
}

static SPEC_CHECKER(check_method)
{
    static const char *const methods[] = { "GET", "POST", "PUT", "PATCH", "DELETE" };
    for (size_t i = 0; i < ARRAY_LEN(methods); i++)
        if (streq(json_string_value(value) ?: "", methods[i]))
            return 0;
    return error_set(err, EINVAL, "it must be GET, POST, PUT, PATCH or DELETE");
}

static SPEC_CHECKER(check_status)
{
    return spec_range(value, 200, 499, err);
}

static SPEC_CHECKER(check_body)
{
    return value ? 0 : error_set(err, EINVAL, "it must be JSON");
}

static int check_list(const json_t *list, size_t max, const struct spec_field *fields,
                      struct error *err)
{
    if (!json_is_array(list) || json_array_size(list) > max)
        return error_set(err, EINVAL, "it must be an array of at most %zu", max);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (spec_check_object(NULL, NULL, json_array_get(list, i), fields, err) < 0)
            return error_wrap(err, "item %zu", i + 1);
    return 0;
}

static SPEC_CHECKER(check_requests)
{
    static const struct spec_field fields[] = {
        { "path", check_path, true },
        { "method", check_method },
        { "body", check_body },
        { "status", check_status },
        { 0 },
    };
    return check_list(value, REQUESTS_MAX, fields, err);
}

static SPEC_CHECKER(check_pages)
{
    static const struct spec_field fields[] = {
        { "path", check_path, true },
        { "script", spec_text },
        { 0 },
    };
    return check_list(value, PAGES_MAX, fields, err);
}

static int read_file(struct sandbox *sandbox, json_t **ret, struct error *err)
{
    static const struct spec_field fields[] = {
        { "requests", check_requests },
        { "pages", check_pages },
        { 0 },
    };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    cleanup(buf_done) struct buf text = { .limit = FILE_MAX };
    cleanup(json_done) json_t *list = NULL;
    uint64_t size;
    if (transfer_from_file(sandbox, SANDBOX_WORKSPACE "/" CHECKS_FILE, &size, &transfer, err) < 0)
        return error_code(err);
    if (size > FILE_MAX)
        return error_set(err, EINVAL, "it is larger than %zu KiB", FILE_MAX / KIB);
    const char *piece;
    ssize_t len;
    while ((len = transfer_read(transfer, &piece, err)) > 0)
        buf_add(&text, piece, (size_t)len);
    if (len < 0 || buf_check(&text, err) < 0)
        return error_code(err);
    const char *start = text_after(buf_str(&text), "\xef\xbb\xbf") ?: buf_str(&text);
    if (json_parse(start, text.len - (size_t)(start - buf_str(&text)), &list, err) < 0 ||
        spec_check_object(NULL, NULL, list, fields, err) < 0)
        return error_code(err);
    *ret = take_ptr(&list);
    return 0;
}

/* Those of `given`, after the front page unless one of them is just that. */
static json_t *with_front_page(json_t *given)
{
    cleanup(json_done) json_t *list = json_pack("[{s:s}]", "path", "/");
    size_t i;
    json_t *item;
    json_array_foreach(given, i, item)
        if (!json_equal(item, json_array_get(list, 0)) && json_array_append(list, item) < 0)
            return NULL;
    return take_ptr(&list);
}

int checklist_read(struct sandbox *sandbox, struct findings *findings, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *given = NULL;
    int r = read_file(sandbox, &given, err);
    if (r == -EINVAL || r == -EISDIR || r == -EACCES || r == -ELOOP || r == -ENODEV)
        findings_error(findings, "checks", "", CHECKS_FILE ": %s", err->message);
    else if (r < 0 && r != -ENOENT)
        return error_wrap(err, "read " CHECKS_FILE);
    json_t *requests = json_object_get(given, "requests");
    if (json_array_size(requests) == 0)
        findings_unchecked(findings, "the API: " CHECKS_FILE " lists no requests");
    *ret = json_pack("{s:o, s:o}", "requests", with_front_page(requests), "pages",
                     with_front_page(json_object_get(given, "pages")));
    return *ret ? 0 : error_memory(err);
}
