#include "bucket/bucket.h"

#include "base/text.h"
#include "bucket/bindings.h"

#include <ctype.h>

#define DEFAULT_REGION "us-east-1" /* which most servers but Amazon's take for any */
#define KEY_MAX (16 * KIB)

static bool is_word(const char *text, const char *marks)
{
    const char *at = text;
    while (isalnum((unsigned char)*at) || (*at && strchr(marks, *at)))
        at++;
    return at > text && !*at;
}

static int set_endpoint(struct bucket *bucket, const char *url, struct error *err)
{
    const char *host = text_after(url, "https://");
    host = host ? host : text_after(url, "http://");
    size_t len = strlen(url) - text_ends_with(url, "/");
    if (!host || !*host ||
        !text_format(bucket->endpoint, BUCKET_ENDPOINT_SIZE, "%.*s", (int)len, url) ||
        *host == '/' || !is_word(bucket->endpoint + (host - url), "-._:[]/"))
        return error_set(err, EINVAL,
                         "endpoint must be an http or https URL with no user or query, such as "
                         "https://s3.eu-west-1.amazonaws.com");
    return 0;
}

/* Amazon's hosts name theirs: s3.eu-west-1.amazonaws.com. */
static void guess_region(struct bucket *bucket)
{
    const char *end = strstr(bucket->endpoint, ".amazonaws.com"), *start = end;
    while (start && start[-1] != '.' && start[-1] != '/')
        start--;
    if (start && start[-1] == '.')
        text_format(bucket->region, sizeof(bucket->region), "%.*s", (int)(end - start), start);
    else
        text_copy(bucket->region, sizeof(bucket->region), DEFAULT_REGION);
}

int bucket_locate(struct bucket *bucket, const char *endpoint, const char *name, const char *region,
                  struct error *err)
{
    if (set_endpoint(bucket, endpoint, err) < 0)
        return error_code(err);
    if (!is_word(name, "-._") || *name == '.' ||
        !text_copy(bucket->name, sizeof(bucket->name), name))
        return error_set(err, EINVAL, "bucket must be a name of letters, digits, '-', '.' and '_'");
    if (!region)
        guess_region(bucket);
    else if (!is_word(region, "-_") || !text_copy(bucket->region, sizeof(bucket->region), region))
        return error_set(err, EINVAL, "region must be a name such as eu-west-1");
    return 0;
}

/* Some servers take a backslash for a slash. */
bool bucket_key_is_plain(const char *key)
{
    while (*key) {
        size_t len = strcspn(key, "/\\");
        if (len <= 2 && strspn(key, ".") == len)
            return false;
        key += len + (key[len] != '\0');
    }
    return true;
}

int bucket_narrow(struct bucket *bucket, const char *prefix, struct error *err)
{
    prefix += *prefix == '/'; /* which the JavaScript client leaves out */
    if (!bucket_key_is_plain(prefix))
        return error_set(err, EINVAL, "prefix must have no '.', '..' or '//'");
    size_t used = strlen(bucket->prefix);
    if (!text_format(bucket->prefix + used, BUCKET_PREFIX_SIZE - used, "%s%s", prefix,
                     !*prefix || text_ends_with(prefix, "/") ? "" : "/"))
        return error_set(err, EINVAL, "prefix is over %d bytes", BUCKET_PREFIX_SIZE - 1);
    return 0;
}

static bool is_key(const char *text)
{
    size_t len = 0;
    while (text && isgraph((unsigned char)text[len]))
        len++;
    return len > 0 && len <= KEY_MAX && !text[len];
}

int bucket_set_keys(struct bucket *bucket, struct sigv4_keys keys, struct error *err)
{
    if (!is_key(keys.id) || !is_key(keys.secret) || (keys.token && !is_key(keys.token)))
        return error_set(err, EINVAL,
                         "credentials need an access key's id and its secret, and may have a "
                         "session token: each up to %zu printable characters, with no spaces",
                         KEY_MAX);
    bucket->keys = keys;
    return 0;
}

struct wish {
    const char *bucket, *binding, *endpoint, *region, *prefix;
    struct sigv4_keys keys;
};

/* Leaves `ret` alone if the field is absent or null. */
static int read_text(const json_t *object, const char *name, const char **ret, struct error *err)
{
    const json_t *value = json_object_get(object, name);
    if (!value || json_is_null(value))
        return 0;
    if (!json_is_text(value))
        return error_set(err, EINVAL, "%s must be a string", name);
    *ret = json_string_value(value);
    return 0;
}

static int read_wish(const json_t *request, const json_t *options, struct wish *ret,
                     struct error *err)
{
    const json_t *keys = json_object_get(options, "credentials");
    if (!json_is_object(options))
        return error_set(err, EINVAL, "options must be an object");
    if (keys && !json_is_object(keys) && !json_is_null(keys))
        return error_set(err, EINVAL, "credentials must be an object");
    static const char *const flags[] = { "readOnly", "credentialProxy" };
    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        const json_t *flag = json_object_get(options, flags[i]);
        if (flag && !json_is_boolean(flag) && !json_is_null(flag))
            return error_set(err, EINVAL, "%s must be true or false", flags[i]);
    }
    ret->keys.id = json_is_object(keys) ? "" : NULL;
    if (read_text(request, "bucket", &ret->bucket, err) < 0 ||
        read_text(request, "binding", &ret->binding, err) < 0 ||
        read_text(options, "endpoint", &ret->endpoint, err) < 0 ||
        read_text(options, "region", &ret->region, err) < 0 ||
        read_text(options, "prefix", &ret->prefix, err) < 0 ||
        read_text(keys, "accessKeyId", &ret->keys.id, err) < 0 ||
        read_text(keys, "secretAccessKey", &ret->keys.secret, err) < 0)
        return error_code(err);
    return read_text(keys, "sessionToken", &ret->keys.token, err);
}

int bucket_from_request(json_t *request, const struct bindings *bindings, const char *tenant,
                        struct bucket *ret, struct error *err)
{
    const json_t *options = json_object_get(request, "options");
    struct wish wish = { 0 };
    struct bucket bucket = { 0 };
    if (read_wish(request, options, &wish, err) < 0)
        return error_code(err);
    if (wish.binding && (wish.bucket || wish.endpoint || wish.region || wish.keys.id))
        return error_set(err, EINVAL, "a binding takes no bucket, endpoint, region or credentials");
    if (!wish.binding && !(wish.bucket && wish.endpoint))
        return error_set(err, EINVAL, "give either bucket and options.endpoint, or binding");
    int r = wish.binding ? bindings_find(bindings, tenant, wish.binding, &bucket, err)
                         : bucket_locate(&bucket, wish.endpoint, wish.bucket, wish.region, err);
    if (r < 0 || (wish.prefix && bucket_narrow(&bucket, wish.prefix, err) < 0) ||
        (wish.keys.id && bucket_set_keys(&bucket, wish.keys, err) < 0))
        return error_code(err);
    bucket.read_only |= json_flag(options, "readOnly");
    bucket.holder = json_incref(request);
    *ret = bucket;
    return 0;
}

bool bucket_same(const struct bucket *a, const struct bucket *b)
{
    return streq(a->endpoint, b->endpoint) && streq(a->name, b->name) &&
           streq(a->prefix, b->prefix) && a->read_only == b->read_only && a->binding == b->binding;
}

struct bucket bucket_copy(const struct bucket *bucket)
{
    json_incref(bucket->holder);
    return *bucket;
}

void bucket_done(struct bucket *bucket)
{
    json_done(&bucket->holder);
}
