#include "s3/place.h"

#include "base/text.h"

#include <fcntl.h>
#include <strings.h>

#define AUTHORITIES_MAX (8 * MIB)

static bool is_made_of(const char *text, const char *allowed)
{
    return !text[strspn(text, allowed)];
}

/* Of two variables, the name of the first that is set and not empty; else the second. */
static const char *either(const char *first, const char *second)
{
    return *(getenv(first) ?: "") ? first : second;
}

/* These go into headers, so a stray line end must not pass. */
static int read_variable(const char *name, char *ret, size_t size, struct error *err)
{
    if (!text_copy(ret, size, getenv(name) ?: ""))
        return error_set(err, EINVAL, "%s is longer than %zu bytes", name, size - 1);
    for (const unsigned char *c = (const unsigned char *)ret; *c; c++)
        if (*c <= ' ' || *c > '~')
            return error_set(err, EINVAL, "%s has a space, a line end or a byte that is not ASCII",
                             name);
    return 0;
}

/* Servers and proxies tidy away empty parts and dots, and the signature then fails. */
static bool is_plain_path(const char *path, size_t len)
{
    for (size_t at = 0, part; at < len; at += part + 1) {
        part = strcspn(path + at, "/");
        if (part <= 2 && strspn(path + at, ".") == part)
            return false;
    }
    return !strpbrk(path, "?#%\\");
}

static size_t len_without_slashes(const char *text)
{
    size_t len = strlen(text);
    while (len > 0 && text[len - 1] == '/')
        len--;
    return len;
}

static int read_url(const char *url, struct s3_place *place, struct error *err)
{
    const char *name = text_after(url, "s3://");
    size_t len = name ? strcspn(name, "/") : 0;
    if (name && strchr(name, '@'))
        return error_set(err, EINVAL,
                         "keys belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not the URL");
    if (len < 3 || !text_format(place->bucket, sizeof(place->bucket), "%.*s", (int)len, name) ||
        !is_made_of(place->bucket, ALPHANUMERIC "._-") || !strchr(ALPHANUMERIC, *name))
        return error_set(err, EINVAL,
                         "it must be s3://BUCKET or s3://BUCKET/PREFIX, with a name of 3 to 63 "
                         "letters, digits, dots and dashes; a server goes in AWS_ENDPOINT_URL");
    const char *prefix = name + len + (name[len] == '/');
    len = len_without_slashes(prefix);
    if (len > S3_PREFIX_MAX || !is_plain_path(prefix, len) || !utf8_valid(prefix, len))
        return error_set(err, EINVAL,
                         "the prefix must be at most %d bytes of UTF-8, with none of ? # %% \\ and "
                         "no part that is empty, . or ..",
                         S3_PREFIX_MAX);
    text_format(place->prefix, sizeof(place->prefix), "%.*s%s", (int)len, prefix, len ? "/" : "");
    return 0;
}

/* A name with a dot would not match the certificate, and the oldest kind is no host's name. */
static void choose_aws(struct s3_place *place)
{
    const char *domain = text_after(place->region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    bool in_host = is_made_of(place->bucket, LOWERCASE DIGITS "-");
    place->tls = true;
    text_format(place->host, sizeof(place->host), "%s%ss3.%s.%s", in_host ? place->bucket : "",
                in_host ? "." : "", place->region, domain);
    if (!in_host)
        text_format(place->path, sizeof(place->path), "/%s", place->bucket);
}

static bool is_host(const char *host)
{
    const char *bracket = *host == '[' ? strchr(host, ']') : NULL;
    const char *end = bracket ? bracket + 1 : host + strspn(host, ALPHANUMERIC ".-_");
    uint64_t port;
    return end > host && is_made_of(host, ALPHANUMERIC ".-_:[]") &&
           (!*end || (*end == ':' && text_to_u64(end + 1, UINT16_MAX, &port) && port > 0));
}

static int read_endpoint(struct s3_place *place, struct error *err)
{
    const char *name = either("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    char url[256];
    if (read_variable(name, url, sizeof(url), err) < 0)
        return error_code(err);
    if (!*url) {
        choose_aws(place);
        return 0;
    }
    place->tls = strncasecmp(url, "https://", strlen("https://")) == 0;
    bool known = place->tls || strncasecmp(url, "http://", strlen("http://")) == 0;
    const char *host = known ? strchr(url, '/') + 2 : "";
    const char *path = host + strcspn(host, "/");
    size_t len = len_without_slashes(path);
    text_format(place->host, sizeof(place->host), "%.*s", (int)(path - host), host);
    if (!is_host(place->host) || (len > 0 && !is_plain_path(path + 1, len - 1)))
        return error_set(err, EINVAL, "%s must be like https://HOST or http://HOST:PORT", name);
    text_format(place->path, sizeof(place->path), "%.*s/%s", (int)len, path, place->bucket);
    return 0;
}

static int read_region(struct s3_place *place, struct error *err)
{
    const char *name = either("AWS_REGION", "AWS_DEFAULT_REGION");
    if (read_variable(name, place->region, sizeof(place->region), err) < 0)
        return error_code(err);
    if (!*place->region)
        text_copy(place->region, sizeof(place->region), "us-east-1");
    if (!is_made_of(place->region, ALPHANUMERIC "-_"))
        return error_set(err, EINVAL, "%s must be a region's name, like eu-west-2", name);
    return 0;
}

static int read_keys(struct s3_place *place, struct error *err)
{
    if (read_variable("AWS_ACCESS_KEY_ID", place->key_id, sizeof(place->key_id), err) < 0 ||
        read_variable("AWS_SECRET_ACCESS_KEY", place->secret, sizeof(place->secret), err) < 0 ||
        read_variable("AWS_SESSION_TOKEN", place->token, sizeof(place->token), err) < 0)
        return error_code(err);
    if (!*place->key_id || !*place->secret)
        return error_set(err, EINVAL, "set %s: profiles and instance roles are not used",
                         *place->key_id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    return 0;
}

/* Now, since the file may be root's alone. */
static int read_authorities(struct s3_place *place, struct error *err)
{
    const char *path = getenv("AWS_CA_BUNDLE") ?: "";
    if (!*path)
        return 0;
    cleanup(fd_done) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "AWS_CA_BUNDLE: open %s", path);
    if (buf_read_all(&place->authorities, fd, err) < 0)
        return error_wrap(err, "AWS_CA_BUNDLE: %s", path);
    if (!strstr(buf_str(&place->authorities), "CERTIFICATE-----"))
        return error_set(err, EINVAL, "AWS_CA_BUNDLE: %s has no certificate in PEM", path);
    return 0;
}

int s3_place_read(const char *url, struct s3_place *ret, struct error *err)
{
    cleanup(s3_place_done) struct s3_place place = { .authorities.limit = AUTHORITIES_MAX };
    if (read_url(url, &place, err) < 0 || read_region(&place, err) < 0 ||
        read_endpoint(&place, err) < 0 || read_keys(&place, err) < 0 ||
        read_authorities(&place, err) < 0)
        return error_code(err);
    *ret = place;
    ret->authorities = buf_take(&place.authorities);
    return 0;
}

void s3_place_done(struct s3_place *place)
{
    buf_done(&place->authorities);
    explicit_bzero(place, sizeof(*place));
}
