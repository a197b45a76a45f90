#include "api/bearer.h"

#include "api/signin.h"
#include "base/base64.h"
#include "base/lock.h"
#include "base/text.h"
#include "http/url.h"

#define ANSWERED_WAIT_MS 250

const struct key_row operators_key = { OPERATOR_KEY_ID, DEFAULT_TENANT };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, bearer) present;
static uint64_t dismissals;

/* Keys in recent use, so that a call need not wait for the catalog. */
static struct known {
    char digest[KEY_DIGEST_SIZE];
    struct key_row key;
} known[256];

/* How long this takes depends on nothing but what was offered. */
static bool is_operators(const struct api *api, const char *offered)
{
    size_t len = strlen(offered);
    if (len == 0 || len > API_KEY_MAX)
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i <= len; i++)
        difference |= (unsigned char)(offered[i] ^ api->key[i]);
    return difference == 0;
}

static const char *credential(const struct http_request *request, const char *scheme)
{
    const char *value = http_header(request, "Authorization");
    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
        return "";
    value += strlen(scheme);
    return value + strspn(value, " ");
}

/* The result lies in `pair`, or is empty. */
static const char *basic_password(const struct http_request *request, struct buf *pair)
{
    const char *encoded = credential(request, "Basic ");
    struct error ignored;
    if (base64_decode(pair, encoded, strlen(encoded), &ignored) < 0)
        return "";
    const char *colon = strchr(buf_str(pair), ':');
    return colon ? colon + 1 : "";
}

/* A page cannot add a header to a WebSocket, and a URL would reach logs. So it offers two
 * subprotocols, "bothy" and "bearer.SECRET". The result lies in `secret`, or is empty. */
static const char *socket_credential(const struct http_request *request, struct buf *secret)
{
    const char *at = http_header(request, "Sec-WebSocket-Protocol");
    for (; at && *(at += strspn(at, ", ")); at += strcspn(at, ",")) {
        const char *value = text_after(at, "bearer.");
        if (value) {
            buf_add(secret, value, strcspn(value, ", "));
            break;
        }
    }
    return buf_str(secret);
}

static struct known *place_of(const char *digest)
{
    return &known[strtoul(digest + KEY_DIGEST_SIZE - 5, NULL, 16) % ARRAY_LEN(known)];
}

/* Needs the lock. */
static void enter(struct bearer *bearer, const struct key_row *key)
{
    bearer->key = *key;
    LIST_INSERT_HEAD(&present, bearer, link);
}

static bool enter_if_known(struct bearer *bearer, const char *digest, uint64_t *ret_dismissals)
{
    HOLD(&lock);
    *ret_dismissals = dismissals;
    if (!streq(place_of(digest)->digest, digest))
        return false;
    enter(bearer, &place_of(digest)->key);
    return true;
}

/* Unless a key, which may be this one, has been revoked since it was read. */
static void remember(const char *digest, const struct key_row *key, uint64_t dismissals_before)
{
    HOLD(&lock);
    if (dismissals != dismissals_before)
        return;
    text_copy(place_of(digest)->digest, KEY_DIGEST_SIZE, digest);
    place_of(digest)->key = *key;
}

static int enter_as_tenant(struct db *db, const char *secret, struct bearer *bearer,
                           struct error *err)
{
    char digest[KEY_DIGEST_SIZE];
    key_digest(secret, digest);
    for (uint64_t before; !enter_if_known(bearer, digest, &before);) {
        struct key_row key;
        if (keys_find(db, digest, &key, err) < 0)
            return error_code(err);
        remember(digest, &key, before);
    }
    return 0;
}

static uint64_t count_dismissals(void)
{
    HOLD(&lock);
    return dismissals;
}

/* Reads a session again if one, which may be this, has ended meanwhile. A link can be read only
 * once, and signins_add() has the last word on it. */
static int enter_by_signin(struct db *db, const struct signin *signin, struct bearer *bearer,
                           struct error *err)
{
    for (;;) {
        uint64_t before = count_dismissals();
        struct key_row key;
        if (signins_present(db, signin, &key, err) < 0)
            return error_code(err);
        HOLD(&lock);
        if (dismissals == before || signin->kind == SIGNIN_LINK) {
            bearer->signin = *signin;
            bearer->is_operator = streq(key.id, OPERATOR_KEY_ID);
            enter(bearer, &key);
            return 0;
        }
    }
}

int bearer_identify(const struct api *api, enum access access, struct bearer *bearer,
                    struct error *err)
{
    const char *secret = credential(bearer->request, "Bearer ");
    cleanup(buf_done) struct buf token = { .limit = HTTP_HEAD_MAX };
    if (access == ACCESS_KEY_OR_TOKEN && !*secret &&
        url_query_get(bearer->request->query, "token", &token, err) > 0)
        secret = buf_str(&token);
    if (access == ACCESS_KEY_OR_PASSWORD && !*secret)
        secret = basic_password(bearer->request, &token);
    if (access == ACCESS_KEY && !*secret)
        secret = socket_credential(bearer->request, &token);
    if (access == ACCESS_E2B_KEY && http_header(bearer->request, "X-API-Key"))
        secret = http_header(bearer->request, "X-API-Key");
    bearer->is_operator = is_operators(api, secret);
    if (!bearer->is_operator) {
        struct db *db = engine_catalog(api->engine);
        struct signin signin = signin_of(api, secret);
        bool stands_in = signin.kind == SIGNIN_SESSION ||
                         (signin.kind == SIGNIN_LINK && access == ACCESS_KEY_OR_LINK);
        int r = stands_in ? enter_by_signin(db, &signin, bearer, err)
                          : enter_as_tenant(db, secret, bearer, err);
        if (r != -ENOENT)
            return r;
    }
    static const struct key_row strangers;
    HOLD(&lock);
    enter(bearer, bearer->is_operator ? &operators_key : &strangers);
    return bearer->is_operator ? 0 : error_set(err, EKEYREJECTED, "Unauthorized");
}

void bearer_enter_sandbox(struct bearer *bearer, const char *tenant, const char *id)
{
    struct key_row key = { 0 };
    text_copy(key.tenant, sizeof(key.tenant), tenant);
    HOLD(&lock);
    bearer->sandbox = id;
    enter(bearer, &key);
}

void bearer_done(struct bearer *bearer)
{
    HOLD(&lock);
    if (bearer->link.le_prev)
        LIST_REMOVE(bearer, link);
}

void bearers_dismiss(const char *key_id)
{
    HOLD(&lock);
    dismissals++;
    memset(known, 0, sizeof(known));
    for (struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link))
        if (streq(each->key.id, key_id))
            http_cut(each->request);
}

void bearers_sign_out(const struct bearer *bearer)
{
    HOLD(&lock);
    dismissals++;
    for (struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link))
        if (each != bearer && streq(each->signin.digest, bearer->signin.digest))
            http_cut(each->request);
}

void bearers_evict(const char *id)
{
    HOLD(&lock);
    for (struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link))
        if (each->sandbox && streq(each->sandbox, id))
            http_cut(each->request);
}

static bool any_answered(int64_t arrived_before_us)
{
    HOLD(&lock);
    for (const struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link))
        if (each->arrived_us < arrived_before_us && http_answered(each->request))
            return true;
    return false;
}

void bearers_await_answered(void)
{
    int64_t began_us = clock_us(), deadline = clock_ms() + ANSWERED_WAIT_MS;
    while (any_answered(began_us) && clock_ms() < deadline)
        sleep_ms(1);
}
