#include "api/e2b/signature.h"

#include "base/text.h"
#include "http/url.h"

#include <sodium.h>

/* The signed text is "PATH:OPERATION:USER:TOKEN", and then ":EXPIRATION" if there is one. */
struct claim {
    crypto_hash_sha256_state before_token;
    char after_token[24];
    uint64_t expires_s;
    unsigned char digest[crypto_hash_sha256_BYTES];
};

static int invalid(struct error *err)
{
    return error_set(err, EKEYREJECTED, "invalid signature");
}

static void hash_text(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const unsigned char *)text, strlen(text));
}

static bool read_digest(struct buf *signature, struct claim *claim)
{
    for (size_t i = 0; i < signature->len; i++)
        if (signature->data[i] == ' ') /* a '+' that nobody escaped */
            signature->data[i] = '+';
    const char *encoded = text_after(buf_str(signature), "v1_");
    size_t len;
    return encoded &&
           sodium_base642bin(claim->digest, sizeof(claim->digest), encoded, strlen(encoded), NULL,
                             &len, NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING) == 0 &&
           len == sizeof(claim->digest);
}

static int read_claim(const struct http_request *request, struct claim *ret, struct error *err)
{
    cleanup(buf_done) struct buf signature = { .limit = HTTP_HEAD_MAX };
    cleanup(buf_done) struct buf expiration = { .limit = HTTP_HEAD_MAX };
    cleanup(buf_done) struct buf text = { .limit = 2 * HTTP_HEAD_MAX };
    if (url_query_get(request->query, "signature", &signature, err) < 0 ||
        url_query_get(request->query, "signature_expiration", &expiration, err) < 0 ||
        url_query_get(request->query, "path", &text, err) < 0)
        return error_code(err);
    buf_adds(&text, streq(request->method, "POST") ? ":write:" : ":read:");
    if (url_query_get(request->query, "username", &text, err) < 0)
        return error_code(err);
    buf_addc(&text, ':');
    if (buf_check(&text, err) < 0)
        return error_code(err);
    if (signature.len == 0)
        return error_set(err, EKEYREJECTED, "missing signature query parameter");

    *ret = (struct claim){ .expires_s = UINT64_MAX };
    crypto_hash_sha256_init(&ret->before_token);
    hash_text(&ret->before_token, text.data);
    if (expiration.len > 0 &&
        (!text_to_u64(expiration.data, INT64_MAX, &ret->expires_s) ||
         !text_format(ret->after_token, sizeof(ret->after_token), ":%s", expiration.data)))
        return invalid(err);
    return read_digest(&signature, ret) ? 0 : invalid(err);
}

static bool fits(const char *token, void *context)
{
    const struct claim *claim = context;
    crypto_hash_sha256_state state = claim->before_token;
    unsigned char digest[crypto_hash_sha256_BYTES];
    hash_text(&state, token);
    hash_text(&state, claim->after_token);
    crypto_hash_sha256_final(&state, digest);
    return sodium_memcmp(digest, claim->digest, sizeof(digest)) == 0;
}

static int check_fresh(const struct claim *claim, struct error *err)
{
    if (claim->expires_s < (uint64_t)clock_wall_ms() / 1000)
        return error_set(err, EKEYREJECTED, "signature is already expired");
    return 0;
}

int signature_check(const struct http_request *request, const char *token, struct error *err)
{
    struct claim claim;
    if (read_claim(request, &claim, err) < 0)
        return error_code(err);
    return fits(token, &claim) ? check_fresh(&claim, err) : invalid(err);
}

int signature_find_sandbox(struct db *db, const struct http_request *request, struct e2b_row *ret,
                           struct error *err)
{
    struct claim claim;
    if (read_claim(request, &claim, err) < 0)
        return error_code(err);
    if (e2b_rows_search(db, fits, &claim, ret, err) < 0)
        return err->code == ENOENT ? invalid(err) : error_code(err);
    return check_fresh(&claim, err);
}
