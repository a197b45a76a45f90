/* Retries, kept connections, and telling a bucket that is slow from one that is gone: when a
 * request falls silent, a *probe* asks on another connection whether anybody is there. */
#include "s3/client.h"

#include "base/clock.h"
#include "base/lock.h"
#include "s3/exchange.h"

#include <stdatomic.h>

#define IDLE_MAX 16 /* connections */
#define REQUEST_MAX_MS (10 * 60 * 1000)
#define SILENCE_MAX_MS 30000
#define SILENCE_SUSPECT_MS 900
#define PROBE_MAX_MS 3000
#define PROBE_SHARED_MS 200 /* how long others wait for the probe of a bucket that was down */
#define VERDICT_LASTS_MS 500

static const int retry_after_ms[] = { 25, 200, 800 };

struct s3 {
    struct s3_place place;

    pthread_mutex_t lock;
    pthread_cond_t probed;
    CURL *idle[IDLE_MAX];
    size_t idle_count;
    bool probing;
    int64_t verdict_ms;
    struct error outage; /* code 0 while it is taken to be up */
};

static struct {
    _Atomic int64_t requests, failures, sent, received;
} counts;

struct s3_counts s3_counts(void)
{
    return (struct s3_counts){ counts.requests, counts.failures, counts.sent, counts.received };
}

int s3_open(const char *url, struct s3 **ret, struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, EIO, "libcurl cannot start");
    cleanup(s3_close) struct s3 *s3 = malloc(sizeof(*s3));
    if (!s3)
        return error_memory(err);
    *s3 = (struct s3){ .lock = PTHREAD_MUTEX_INITIALIZER, .probed = PTHREAD_COND_INITIALIZER };
    if (s3_place_read(url, &s3->place, err) < 0)
        return error_code(err);
    *ret = take_ptr(&s3);
    return 0;
}

/* Needs the lock. */
static void hang_up(struct s3 *s3)
{
    while (s3->idle_count > 0)
        curl_easy_cleanup(s3->idle[--s3->idle_count]);
}

void s3_close(struct s3 **pointer)
{
    cleanup(mem_done) struct s3 *s3 = take_ptr(pointer);
    if (!s3)
        return;
    hang_up(s3);
    s3_place_done(&s3->place);
}

static CURL *borrow(struct s3 *s3)
{
    HOLD(&s3->lock);
    return s3->idle_count > 0 ? s3->idle[--s3->idle_count] : curl_easy_init();
}

static void give_back(struct s3 *s3, CURL *easy)
{
    HOLD(&s3->lock);
    if (s3->idle_count < IDLE_MAX)
        s3->idle[s3->idle_count++] = easy;
    else
        curl_easy_cleanup(easy);
}

/* Needs the lock, and lets go of it meanwhile. Even a refusal shows that somebody is there. */
static void probe(struct s3 *s3)
{
    const struct s3_request request = { "HEAD", "probe", .limit_ms = PROBE_MAX_MS };
    s3->probing = true;
    pthread_mutex_unlock(&s3->lock);
    struct error why;
    CURL *easy = curl_easy_init();
    int r = easy ? s3_exchange(easy, &s3->place, &request, &why) : error_memory(&why);
    curl_easy_cleanup(easy);
    pthread_mutex_lock(&s3->lock);

    s3->outage.code = 0;
    if (r == -EAGAIN || r == -ETIMEDOUT) {
        error_format(&s3->outage, ECOMM, "the bucket is out of reach: %s", why.message);
        hang_up(s3);
    }
    s3->probing = false;
    s3->verdict_ms = clock_ms();
    pthread_cond_broadcast(&s3->probed);
}

static int verdict(const struct s3 *s3, struct error *err)
{
    return s3->outage.code ? error_set(err, ECOMM, "%s", s3->outage.message) : 0;
}

/* Needs the lock. There is one probe at a time; others wait that long for what it finds. */
static void reconsider(struct s3 *s3, int wait_ms)
{
    struct timespec until = deadline_timespec(clock_ms() + wait_ms);
    if (!s3->probing && clock_ms() - s3->verdict_ms >= VERDICT_LASTS_MS)
        probe(s3);
    while (s3->probing)
        if (pthread_cond_clockwait(&s3->probed, &s3->lock, CLOCK_MONOTONIC, &until) != 0)
            break;
}

/* Before a request: a bucket that was down may be back. */
static int check_back(struct s3 *s3, struct error *err)
{
    HOLD(&s3->lock);
    if (s3->outage.code)
        reconsider(s3, PROBE_SHARED_MS);
    return verdict(s3, err);
}

/* For a request in trouble: a bucket that was up may be gone. */
static int check_there(struct s3 *s3, struct error *err)
{
    HOLD(&s3->lock);
    if (!s3->outage.code)
        reconsider(s3, 2 * PROBE_MAX_MS);
    return verdict(s3, err);
}

static bool is_worth_waiting(void *s3, int64_t silent_ms)
{
    struct error why;
    return silent_ms < SILENCE_SUSPECT_MS ||
           (silent_ms < SILENCE_MAX_MS && check_there(s3, &why) == 0);
}

static int try_once(struct s3 *s3, const struct s3_request *request, struct error *err)
{
    CURL *easy = borrow(s3);
    if (!easy)
        return error_memory(err);
    int r = s3_exchange(easy, &s3->place, request, err);
    give_back(s3, easy);
    counts.requests++;
    counts.failures += r < 0;
    counts.sent += r == 0 && request->body ? (int64_t)request->body->len : 0;
    counts.received += r == 0 ? (int64_t)request->len : 0;
    return r;
}

/* Every request here may be made twice. */
static int perform(struct s3 *s3, struct s3_request request, struct error *err)
{
    request.limit_ms = REQUEST_MAX_MS;
    request.is_worth_waiting = is_worth_waiting;
    request.context = s3;
    if (check_back(s3, err) < 0)
        return error_code(err);
    for (size_t tries = 0;; tries++) {
        int r = try_once(s3, &request, err);
        if (r == -EACCES)
            return error_wrap(err, "the bucket %s cannot be used", s3->place.bucket);
        if (r != -EAGAIN && r != -ETIMEDOUT)
            return r;
        if (tries >= (r == -EAGAIN ? ARRAY_LEN(retry_after_ms) : 1))
            return error_set(err, ECOMM, "the bucket is out of reach: %s", err->message);
        sleep_ms(retry_after_ms[tries]);
        if ((r == -ETIMEDOUT || tries > 0) && check_there(s3, err) < 0)
            return error_code(err);
    }
}

int s3_put(struct s3 *s3, const char *key, const struct buf *body, struct error *err)
{
    return perform(s3, (struct s3_request){ "PUT", key, body }, err);
}

int s3_get(struct s3 *s3, const char *key, uint64_t offset, size_t len, struct buf *ret,
           struct error *err)
{
    return perform(s3, (struct s3_request){ "GET", key, NULL, offset, len, ret }, err);
}

int s3_delete(struct s3 *s3, const char *key, struct error *err)
{
    int r = perform(s3, (struct s3_request){ "DELETE", key }, err);
    return r == -ENOENT ? 0 : r;
}
