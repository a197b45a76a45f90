/* GET and POST /files. */
#include "api/e2b/e2b.h"
#include "api/e2b/files.h"
#include "api/e2b/multipart.h"
#include "api/handlers/transfers.h"
#include "base/text.h"
#include "http/url.h"
#include "image/decompress.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define METADATA_HEADER "X-Metadata-"
#define METADATA_MAX 4096 /* names, with their prefix, and values */
#define UPLOADED_MAX 10000

struct target {
    struct buf path, user;
    struct behalf who;
};

static void target_done(struct target *target)
{
    buf_done(&target->path);
    buf_done(&target->user);
}

static int target_read(struct call *call, struct target *target, struct error *err)
{
    target->path.limit = target->user.limit = HTTP_HEAD_MAX;
    if (url_query_get(call->request->query, "path", &target->path, err) < 0 ||
        url_query_get(call->request->query, "username", &target->user, err) < 0)
        return error_code(err);
    target->who = (struct behalf){ call->sandbox, buf_str(&target->user) };
    call_note(call, "%s", buf_str(&target->path));
    return 0;
}

/* ---- Download. */

/* False unless it asks for one range of bytes. HTTP lets a server ignore any other. */
static bool range_parse(const char *header, struct file_range *ret)
{
    char first[48];
    const char *spec = header ? text_after(header, "bytes=") : NULL;
    char *last = spec && text_copy(first, sizeof(first), spec) ? strchr(first, '-') : NULL;
    if (!last)
        return false;
    *last++ = '\0';
    uint64_t from = 0, to = INT64_MAX;
    if ((*first && !text_to_u64(first, INT64_MAX, &from)) || (!*first && !*last) ||
        (*last && !text_to_u64(last, INT64_MAX, &to)) || to < from)
        return false;
    if (*first)
        *ret = (struct file_range){ from, to - from + 1 };
    else
        *ret = to ? (struct file_range){ 0, to, true } : (struct file_range){ UINT64_MAX };
    return true;
}

/* So that a page can show a signed URL. Nothing here is a type that runs scripts. */
static const char *type_of(const char *name)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        { ".txt", "text/plain; charset=utf-8" },
        { ".csv", "text/csv; charset=utf-8" },
        { ".json", "application/json" },
        { ".pdf", "application/pdf" },
        { ".png", "image/png" },
        { ".jpg", "image/jpeg" },
        { ".jpeg", "image/jpeg" },
        { ".gif", "image/gif" },
        { ".webp", "image/webp" },
        { ".mp3", "audio/mpeg" },
        { ".wav", "audio/wav" },
        { ".mp4", "video/mp4" },
        { ".webm", "video/webm" },
    };
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        if (text_ends_with(name, types[i].ending))
            return types[i].type;
    return "application/octet-stream";
}

static void describe_download(struct http_request *request, const char *name)
{
    cleanup(buf_done) struct buf disposition = { .limit = 4 * PATH_MAX };
    buf_adds(&disposition, "inline; filename*=UTF-8''");
    text_add_percent_encoded(&disposition, name);
    http_add_header(request, "Content-Disposition", buf_str(&disposition));
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    http_add_header(request, "Accept-Ranges", "bytes");
}

static void describe_range(struct http_request *request, const struct file_range *range)
{
    char text[80];
    if (range->length == 0)
        text_format(text, sizeof(text), "bytes */%" PRIu64, range->total);
    else
        text_format(text, sizeof(text), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range->offset,
                    range->offset + range->length - 1, range->total);
    http_add_header(request, "Content-Range", text);
}

int handle_e2b_download(struct call *call, struct error *err)
{
    struct http_request *request = call->request;
    struct file_range range = { 0 };
    /* No validator is ever sent, so none can match. */
    bool partial =
        !http_header(request, "If-Range") && range_parse(http_header(request, "Range"), &range);
    cleanup(target_done) struct target target = { 0 };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (target_read(call, &target, err) < 0)
        return error_code(err);
    if (files_download(&target.who, buf_str(&target.path), &range, &transfer, err) < 0) {
        err->code = err->code == ENOTDIR ? ENOENT : err->code;
        return error_code(err);
    }
    call_bind_transfer(call, transfer);
    const char *piece = NULL, *name = basename(buf_str(&target.path));
    ssize_t len = transfer_read(transfer, &piece, err);
    if (len < 0)
        return error_code(err);

    partial &= range.total > 0;
    if (partial)
        describe_range(request, &range);
    if (partial && range.length == 0) {
        http_respond_json(request, 416,
                          json_pack("{s:i, s:s}", "code", 416, "message",
                                    "the range lies past the end of the file"));
        return 0;
    }
    describe_download(request, name);
    http_stream_begin(request, partial ? 206 : 200, type_of(name), range.length);
    for (; len > 0; len = transfer_read(transfer, &piece, err))
        if (http_stream_send(request, piece, (size_t)len, err) < 0)
            return error_code(err);
    return len < 0 ? error_code(err) : http_stream_end(request, NULL, 0, err);
}

/* ---- Upload. */

struct upload {
    const struct call *call;
    struct http_request *request;
    struct target target;
    struct decompressor inflated; /* has a source if the body is gzip */
    size_t magic_len;             /* how much of gzip's mark has been seen */
    json_t *metadata;
    json_t *written; /* the reply's items, by path */
    size_t written_bytes;
};

static void upload_done(struct upload *upload)
{
    target_done(&upload->target);
    decompressor_done(&upload->inflated);
    json_decref(upload->metadata);
    json_decref(upload->written);
}

/* The decompressor would pass on, as plain bytes, what is not what the header claims. */
static ssize_t read_gzip(void *context, const char **ret, struct error *err)
{
    static const char magic[] = { 0x1f, (char)0x8b, 8 };
    struct upload *upload = context;
    ssize_t len = http_body_read(upload->request, ret, err);
    if (len < 0 || upload->magic_len == sizeof(magic))
        return len;
    size_t count = MIN((size_t)len, sizeof(magic) - upload->magic_len);
    if (len == 0 || memcmp(*ret, magic + upload->magic_len, count) != 0)
        return error_set(err, EINVAL, "the body is not gzip, as Content-Encoding says");
    upload->magic_len += count;
    return len;
}

static ssize_t read_body(void *context, const char **ret, struct error *err)
{
    struct upload *upload = context;
    return upload->inflated.source ? decompressor_read(&upload->inflated, ret, err)
                                   : http_body_read(upload->request, ret, err);
}

static int read_encoding(const struct call *call, struct upload *upload, struct error *err)
{
    const char *encoding = http_header(call->request, "Content-Encoding");
    if (!encoding || strcasecmp(encoding, "identity") == 0)
        return 0;
    if (strcasecmp(encoding, "gzip") != 0)
        return error_set(err, EINVAL, "Content-Encoding must be gzip or identity");
    upload->inflated =
        (struct decompressor){ read_gzip, upload, (uint64_t)call->settings->max_upload_mb * MIB };
    return 0;
}

static int read_metadata(struct upload *upload, struct error *err)
{
    size_t bytes = 0;
    for (struct http_field field = { 0 }; http_next_header(upload->request, &field);) {
        if (strncasecmp(field.name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;
        char key[XATTR_NAME_MAX + 1 - (sizeof(METADATA_PREFIX) - 1)];
        if (!text_copy(key, sizeof(key), field.name + strlen(METADATA_HEADER)) || !*key)
            return error_set(err, EINVAL, "a metadata key must have 1 to %zu bytes",
                             sizeof(key) - 1);
        for (char *c = key; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        bytes += strlen(METADATA_PREFIX) + strlen(key) + strlen(field.value);
        if (bytes > METADATA_MAX)
            return error_set(err, EINVAL, "the metadata is over the limit of %d bytes",
                             METADATA_MAX);
        if (json_object_set_new(upload->metadata, key, json_string(field.value)) < 0)
            return error_set(err, EINVAL, "the metadata value of %s is not UTF-8", key);
    }
    return 0;
}

static int note_file(struct upload *upload, const char *path, struct error *err)
{
    if (json_object_get(upload->written, path))
        return error_set(err, EINVAL, "you cannot upload multiple files to the same path: %s",
                         path);
    const char *name = basename(path);
    json_t *item = json_pack("{s:o, s:o, s:s, s:O*}", "name", json_lossy(name, strlen(name)),
                             "path", json_lossy(path, strlen(path)), "type", "file", "metadata",
                             json_object_size(upload->metadata) ? upload->metadata : NULL);
    if (json_object_set_new_nocheck(upload->written, path, item) < 0)
        return error_memory(err);
    upload->written_bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
    if (json_object_size(upload->written) > UPLOADED_MAX || upload->written_bytes > FILES_REPLY_MAX)
        return error_set(err, EMSGSIZE, "an upload may have %d files, listed in %zu bytes",
                         UPLOADED_MAX, FILES_REPLY_MAX);
    return 0;
}

static int store(struct upload *upload, const char *path, tar_source *source, void *context,
                 struct error *err)
{
    if (!*path)
        return error_set(err, EINVAL, "a file has no path: give the path parameter");
    char absolute[PATH_MAX];
    struct file_upload file = { path, 0, METADATA_PREFIX, upload->metadata };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    if (files_upload(&upload->target.who, &file, absolute, &transfer, err) < 0 ||
        note_file(upload, absolute, err) < 0)
        return error_code(err);
    call_bind_transfer(upload->call, transfer);
    return transfer_pour(transfer, source, context, err);
}

static int store_parts(struct upload *upload, const char *type, struct error *err)
{
    cleanup(multipart_done) struct multipart form = { 0 };
    int r = multipart_begin(&form, type, read_body, upload, err);
    while (r >= 0 && (r = multipart_next(&form, err)) > 0) {
        const struct buf *path = upload->target.path.len ? &upload->target.path : &form.filename;
        if (streq(buf_str(&form.name), "file"))
            r = store(upload, buf_str(path), multipart_read, &form, err);
    }
    return r;
}

static bool type_is(const char *type, const char *wanted)
{
    return type && strcspn(type, "; \t") == strlen(wanted) &&
           strncasecmp(type, wanted, strlen(wanted)) == 0;
}

static int store_all(struct upload *upload, struct error *err)
{
    const char *type = http_header(upload->request, "Content-Type");
    if (type_is(type, "multipart/form-data"))
        return store_parts(upload, type, err);
    if (!type_is(type, "application/octet-stream"))
        return error_set(err, EINVAL,
                         "Content-Type must be multipart/form-data or application/octet-stream");
    return store(upload, buf_str(&upload->target.path), read_body, upload, err);
}

int handle_e2b_upload(struct call *call, struct error *err)
{
    cleanup(upload_done) struct upload upload = {
        .call = call,
        .request = call->request,
        .metadata = json_object(),
        .written = json_object(),
    };
    if (target_read(call, &upload.target, err) < 0 || read_encoding(call, &upload, err) < 0 ||
        read_metadata(&upload, err) < 0 || store_all(&upload, err) < 0)
        return error_code(err);

    cleanup(json_done) json_t *reply = json_array();
    const char *path;
    json_t *item;
    json_object_foreach(upload.written, path, item)
        if (json_array_append(reply, item) < 0)
            return error_memory(err);
    http_respond_json(call->request, 200, take_ptr(&reply));
    return 0;
}
