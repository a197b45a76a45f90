#include "s3/sigv4.h"

#include "base/text.h"

#include <ctype.h>
#include <sodium.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define TEXT_MAX (256 * KIB)
#define DAY_LEN 8

struct digest {
    unsigned char bytes[crypto_hash_sha256_BYTES];
};

bool sigv4_add(struct sigv4_pairs *pairs, const char *name, const char *value)
{
    if (pairs->count == SIGV4_PAIRS_MAX)
        return false;
    pairs->at[pairs->count++] = (struct sigv4_pair){ name, value };
    return true;
}

static void encode(struct buf *out, const char *text, const char *kept)
{
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr(kept, *text))
            buf_addc(out, *text);
        else
            buf_addf(out, "%%%02X", (unsigned char)*text);
    }
}

void sigv4_write_path(struct buf *out, const char *path)
{
    encode(out, path, "-._~/");
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct sigv4_pair *)a)->name, ((const struct sigv4_pair *)b)->name);
}

static int by_folded_name(const void *a, const void *b)
{
    return strcasecmp(((const struct sigv4_pair *)a)->name, ((const struct sigv4_pair *)b)->name);
}

void sigv4_write_query(struct buf *out, const struct sigv4_pairs *query)
{
    struct sigv4_pairs sorted = *query;
    qsort(sorted.at, sorted.count, sizeof(*sorted.at), by_name);
    for (size_t i = 0; i < sorted.count; i++) {
        buf_adds(out, i > 0 ? "&" : "");
        encode(out, sorted.at[i].name, "-._~");
        buf_addc(out, '=');
        encode(out, sorted.at[i].value, "-._~");
    }
}

void sigv4_date(int64_t wall_ms, char ret[static SIGV4_DATE_SIZE])
{
    time_t seconds = wall_ms / 1000;
    struct tm utc;
    strftime(ret, SIGV4_DATE_SIZE, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &utc));
}

static const char *value_of(const struct sigv4_pairs *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++)
        if (strcasecmp(headers->at[i].name, name) == 0)
            return headers->at[i].value;
    return NULL;
}

static void add_lower(struct buf *out, const char *text)
{
    for (; *text; text++)
        buf_addc(out, (char)tolower((unsigned char)*text));
}

/* With one space between words, and none around them. */
static void add_trimmed(struct buf *out, const char *text)
{
    for (text += strspn(text, " \t"); *text;) {
        size_t len = strcspn(text, " \t");
        buf_add(out, text, len);
        text += len + strspn(text + len, " \t");
        buf_adds(out, *text ? " " : "");
    }
}

static void write_canonical(const struct sigv4_request *request, const char *payload,
                            struct buf *out, struct buf *names)
{
    struct sigv4_pairs sorted = *request->headers;
    qsort(sorted.at, sorted.count, sizeof(*sorted.at), by_folded_name);
    buf_addf(out, "%s\n%s\n%s\n", request->method, request->path, request->query);
    for (size_t i = 0; i < sorted.count; i++) {
        buf_adds(names, i > 0 ? ";" : "");
        add_lower(names, sorted.at[i].name);
        add_lower(out, sorted.at[i].name);
        buf_addc(out, ':');
        add_trimmed(out, sorted.at[i].value);
        buf_addc(out, '\n');
    }
    buf_addf(out, "\n%s\n%s", buf_str(names), payload);
}

static void add_hex(struct buf *out, const struct digest *digest)
{
    char hex[2 * sizeof(digest->bytes) + 1];
    buf_adds(out, sodium_bin2hex(hex, sizeof(hex), digest->bytes, sizeof(digest->bytes)));
}

static struct digest hmac(const void *key, size_t key_len, const char *text, size_t len)
{
    struct digest digest;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key, key_len);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)text, len);
    crypto_auth_hmacsha256_final(&state, digest.bytes);
    return digest;
}

/* The key is narrowed by each part of the scope in turn, and then signs. */
static int add_signature(const char *secret, const char *scope, const struct buf *text,
                         struct buf *out, struct error *err)
{
    cleanup(buf_done) struct buf root = { .limit = TEXT_MAX };
    buf_addf(&root, "AWS4%s", secret);
    if (buf_check(&root, err) < 0 || buf_check(text, err) < 0)
        return error_code(err);
    struct digest key = hmac(root.data, root.len, scope, DAY_LEN);
    explicit_bzero(root.data, root.len);
    for (const char *part = scope + DAY_LEN; *part++ == '/'; part += strcspn(part, "/"))
        key = hmac(key.bytes, sizeof(key.bytes), part, strcspn(part, "/"));
    key = hmac(key.bytes, sizeof(key.bytes), text->data, text->len);
    add_hex(out, &key);
    return buf_check(out, err);
}

int sigv4_sign(const struct sigv4_request *request, const struct sigv4_keys *keys, struct buf *out,
               struct error *err)
{
    const char *date = value_of(request->headers, "x-amz-date");
    const char *payload = value_of(request->headers, "x-amz-content-sha256");
    char scope[128];
    if (!date || strlen(date) != SIGV4_DATE_SIZE - 1 || !payload ||
        !text_format(scope, sizeof(scope), "%.*s/%s/s3/aws4_request", DAY_LEN, date,
                     request->region))
        return error_set(err, EINVAL, "a signature needs a date, a payload's hash and a region");

    cleanup(buf_done) struct buf text = { .limit = TEXT_MAX };
    cleanup(buf_done) struct buf names = { .limit = TEXT_MAX };
    write_canonical(request, payload, &text, &names);
    if (buf_check(&text, err) < 0 || buf_check(&names, err) < 0)
        return error_code(err);
    struct digest canonical;
    crypto_hash_sha256(canonical.bytes, (const unsigned char *)text.data, text.len);

    buf_clear(&text);
    buf_addf(&text, ALGORITHM "\n%s\n%s\n", date, scope);
    add_hex(&text, &canonical);
    buf_addf(out, ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=", keys->id, scope,
             buf_str(&names));
    return add_signature(keys->secret, scope, &text, out, err);
}
