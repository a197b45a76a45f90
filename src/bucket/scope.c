#include "bucket/scope.h"

#include "base/text.h"
#include "http/url.h"

static const char *const reads[] = { "GET", "HEAD", NULL };
static const char *const writes[] = { "PUT", "POST", "DELETE", NULL };
static const char *const object_parameters[] = { "partNumber", "uploadId", "uploads", NULL };
static const char *const list_parameters[] = {
    "continuation-token",
    "delimiter",
    "encoding-type",
    "list-type",
    "marker",
    "max-keys",
    "prefix",
    NULL,
};
static const char *const headers[] = {
    "cache-control",
    "content-encoding",
    "content-md5",
    "content-type",
    "range",
    "x-amz-content-sha256",
    "x-amz-storage-class",
    "x-amz-copy-source-range",
    "x-amz-metadata-directive",
};

static bool among(const char *word, const char *const *words)
{
    while (*words && !streq(word, *words))
        words++;
    return *words;
}

static int refuse(const char *what, struct error *err)
{
    return error_set(err, EACCES, "%s is outside this mount", what);
}

/* Decodes the key that `path` names; "" for the bucket itself. */
static int read_key(const char *path, struct buf *ret, struct error *err)
{
    const char *rest = text_after(path + (*path == '/'), SCOPE_ALIAS);
    if (!rest || (*rest && *rest++ != '/'))
        return refuse("that bucket", err);
    return url_decode(ret, rest, strlen(rest), err);
}

static bool is_within(const struct bucket *bucket, const char *key)
{
    return text_after(key, bucket->prefix) && bucket_key_is_plain(key);
}

static int write_path(const struct bucket *bucket, const struct buf *key, struct buf *out,
                      struct error *err)
{
    buf_addf(out, "/%s%s", bucket->name, key->len > 0 ? "/" : "");
    sigv4_write_path(out, buf_str(key));
    return buf_check(out, err);
}

/* A list that names no prefix gets the mount's. */
static int write_query(const struct bucket *bucket, const char *query, bool lists, struct buf *out,
                       struct error *err)
{
    cleanup(json_done) json_t *given = NULL;
    if (url_query_parse(query, &given, err) < 0)
        return error_code(err);
    if (lists && !json_object_get(given, "prefix") &&
        json_object_set_new(given, "prefix", json_string(bucket->prefix)) < 0)
        return error_memory(err);
    if (lists && !is_within(bucket, json_text(given, "prefix")))
        return refuse("that list", err);

    struct sigv4_pairs pairs = { 0 };
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value)
        if (!among(name, lists ? list_parameters : object_parameters) ||
            !sigv4_add(&pairs, name, json_string_value(value)))
            return refuse("that operation", err);
    sigv4_write_query(out, &pairs);
    return buf_check(out, err);
}

int scope_target(const struct bucket *bucket, const char *method, const char *path,
                 const char *query, struct buf *ret_path, struct buf *ret_query, struct error *err)
{
    cleanup(buf_done) struct buf key = { .limit = SCOPE_TEXT_MAX };
    if (read_key(path, &key, err) < 0)
        return error_code(err);
    bool lists = key.len == 0;
    if (!lists && !is_within(bucket, key.data))
        return refuse("that key", err);
    if (!among(method, reads) && (lists || bucket->read_only || !among(method, writes)))
        return refuse("that method", err);
    if (write_query(bucket, query, lists, ret_query, err) < 0)
        return error_code(err);
    return write_path(bucket, &key, ret_path, err);
}

int scope_source(const struct bucket *bucket, const char *source, struct buf *ret,
                 struct error *err)
{
    cleanup(buf_done) struct buf key = { .limit = SCOPE_TEXT_MAX };
    if (read_key(source, &key, err) < 0)
        return error_code(err);
    if (key.len == 0 || !is_within(bucket, key.data))
        return refuse("that source", err);
    return write_path(bucket, &key, ret, err);
}

bool scope_is_top(const struct bucket *bucket, const char *path)
{
    cleanup(buf_done) struct buf key = { .limit = SCOPE_TEXT_MAX };
    struct error ignored;
    return read_key(path, &key, &ignored) == 0 && streq(buf_str(&key), bucket->prefix);
}

bool scope_passes_header(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(headers); i++)
        if (strcasecmp(name, headers[i]) == 0)
            return true;
    return strncasecmp(name, "x-amz-meta-", strlen("x-amz-meta-")) == 0;
}
