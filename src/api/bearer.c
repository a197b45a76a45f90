#include "api/bearer.h"

#include "base/lock.h"
#include "base/text.h"
#include "http/url.h"

#define ANSWERED_WAIT_MS 250

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, bearer) present;
static uint64_t dismissals;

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

static const char *bearer_token(const struct http_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *value = http_header(request, "Authorization");
    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
        return "";
    value += strlen(scheme);
    return value + strspn(value, " ");
}

static int look_up(const struct api *api, const char *secret, struct bearer *bearer,
                   struct error *err)
{
    bearer->key = (struct key_row){ 0 };
    bearer->is_operator = is_operators(api, secret);
    if (bearer->is_operator) {
        bearer->key = (struct key_row){ OPERATOR_KEY_ID, DEFAULT_TENANT };
        return 0;
    }
    int r = strlen(secret) + 1 == KEY_SECRET_SIZE
                ? keys_find(engine_catalog(api->engine), secret, &bearer->key, err)
                : -ENOENT;
    return r == -ENOENT ? error_set(err, EKEYREJECTED, "Unauthorized") : r;
}

static uint64_t dismissals_so_far(void)
{
    HOLD(&lock);
    return dismissals;
}

/* False if a key, which may be this one, has been revoked since it was looked up. */
static bool enter(struct bearer *bearer, uint64_t dismissals_before)
{
    HOLD(&lock);
    if (dismissals != dismissals_before)
        return false;
    LIST_INSERT_HEAD(&present, bearer, link);
    return true;
}

int bearer_identify(const struct api *api, bool by_query, struct bearer *bearer, struct error *err)
{
    const char *secret = bearer_token(bearer->request);
    cleanup(buf_done) struct buf token = { .limit = HTTP_HEAD_MAX };
    if (by_query && !*secret && url_query_get(bearer->request->query, "token", &token, err) > 0)
        secret = buf_str(&token);
    for (;;) {
        uint64_t before = dismissals_so_far();
        int r = look_up(api, secret, bearer, err);
        if (enter(bearer, before))
            return r;
    }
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
    for (struct bearer *each = LIST_FIRST(&present); each; each = LIST_NEXT(each, link))
        if (streq(each->key.id, key_id))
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
