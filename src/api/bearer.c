#include "api/bearer.h"

#include "api/peers.h"
#include "api/signin.h"
#include "base/base64.h"
#include "base/lock.h"
#include "base/text.h"
#include "http/url.h"

#define ANSWERED_WAIT_MS 250
/* In a cluster, for a node that was not told of a revocation. */
#define KNOWN_MS 1000
#define REVIEW_MS 5000
#define REVIEWED_MAX 65536

const struct key_row operators_key = { OPERATOR_KEY_ID, DEFAULT_TENANT };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, bearer) present;
static uint64_t dismissals;

/* Keys in recent use, so that a call need not wait for the catalog. */
static struct known {
    char digest[KEY_DIGEST_SIZE];
    struct key_row key;
    int64_t until;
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
    const struct known *place = place_of(digest);
    if (!streq(place->digest, digest) || (place->until != NEVER && place->until <= clock_ms()))
        return false;
    enter(bearer, &place->key);
    return true;
}

/* Unless a key, which may be this one, has been revoked since it was read. */
static bool enter_as_read(struct bearer *bearer, const struct known *read,
                          uint64_t dismissals_before)
{
    HOLD(&lock);
    if (dismissals != dismissals_before)
        return false;
    *place_of(read->digest) = *read;
    enter(bearer, &read->key);
    return true;
}

static int enter_as_tenant(struct db *db, const char *secret, struct bearer *bearer,
                           struct error *err)
{
    key_digest(secret, bearer->digest);
    for (uint64_t before; !enter_if_known(bearer, bearer->digest, &before);) {
        struct known read = { .until = cluster_is_shared() ? clock_ms() + KNOWN_MS : NEVER };
        memcpy(read.digest, bearer->digest, KEY_DIGEST_SIZE);
        if (keys_find(db, read.digest, &read.key, err) < 0)
            return error_code(err);
        if (enter_as_read(bearer, &read, before))
            break;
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
        if (each == bearer)
            each->is_leaving = true;
        else if (streq(each->signin.digest, bearer->signin.digest))
            http_cut(each->request);
}

/* A key's digest has the kind SIGNIN_NONE. */
static struct signin credential_of(const struct bearer *bearer)
{
    struct signin shown = bearer->signin;
    if (shown.kind == SIGNIN_NONE && *bearer->key.id)
        memcpy(shown.digest, bearer->digest, KEY_DIGEST_SIZE);
    return shown;
}

static int compare_credentials(const void *a, const void *b)
{
    return strcmp(((const struct signin *)a)->digest, ((const struct signin *)b)->digest);
}

static void list_credentials(struct buf *list)
{
    HOLD(&lock);
    dismissals++;
    memset(known, 0, sizeof(known));
    for (const struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link)) {
        struct signin shown = credential_of(each);
        if (*shown.digest && shown.kind != SIGNIN_LINK && !each->is_leaving)
            buf_add(list, &shown, sizeof(shown));
    }
}

static void cut_bearers_of(const struct signin *gone)
{
    HOLD(&lock);
    for (struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link)) {
        struct signin shown = credential_of(each);
        if (streq(shown.digest, gone->digest) && !each->is_leaving)
            http_cut(each->request);
    }
}

/* Cuts each call whose key or session the catalog no longer has. */
static int review(const struct api *api, struct error *err)
{
    struct db *db = engine_catalog(api->engine);
    cleanup(buf_done) struct buf list = { .limit = REVIEWED_MAX * sizeof(struct signin) };
    list_credentials(&list);
    struct signin *shown = (void *)list.data;
    size_t count = list.len / sizeof(*shown);
    if (count > 0)
        qsort(shown, count, sizeof(*shown), compare_credentials);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && streq(shown[i].digest, shown[i - 1].digest))
            continue;
        struct key_row key;
        int r = shown[i].kind == SIGNIN_NONE ? keys_find(db, shown[i].digest, &key, err)
                                             : signins_present(db, &shown[i], &key, err);
        if (r == -ENOENT)
            cut_bearers_of(&shown[i]);
        else if (r < 0)
            return r;
    }
    return 0;
}

static int answer(void *api, maybe_unused const json_t *question, maybe_unused json_t **ret,
                  struct error *err)
{
    return review(api, err);
}

struct link_service bearers_service = { "bearers", .answer = answer };

static void *keep_reviewing(void *api)
{
    for (;;) {
        struct error ignored; /* an outage, which others report */
        sleep_ms(REVIEW_MS);
        review(api, &ignored);
    }
    return NULL;
}

int bearers_watch(struct api *api, struct error *err)
{
    return thread_start_detached(keep_reviewing, api, err);
}

void bearers_tell_others(void)
{
    int64_t forgotten = clock_ms() + KNOWN_MS;
    struct error ignored;
    if (link_ask_all(bearers_service.name, NULL, NULL, &ignored) != 0)
        sleep_ms(deadline_left(forgotten));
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
