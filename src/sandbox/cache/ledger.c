#include "sandbox/cache/ledger.h"

#include "base/text.h"
#include "catalog/copies.h"
#include "sandbox/checkpoint/internal.h"
#include "wire/checkpoint.h"
#include "wire/fields.h"

#include <search.h>

#define IDS_MAX ((size_t)JAIL_IDS_MAX * ID_SIZE)

struct copy {
    char id[ID_SIZE]; /* first, so that an id can be the key */
    unsigned has;
    bool busy;
    bool published; /* the catalog has a row for it */
    uint64_t used;
    uint64_t failed; /* when a turn last ended with `failure` */
    struct error *failure;
};

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_open;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static void *copies; /* a tree */
static uint64_t ticks;
static bool changed = true, ever_published;

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* These two need the lock. */

static struct copy *find(const char *id)
{
    struct copy **found = tfind(id, &copies, compare);
    return found ? *found : NULL;
}

static struct copy *find_or_add(const char *id)
{
    struct copy *copy = find(id);
    if (copy || !(copy = calloc(1, sizeof(*copy))))
        return copy;
    text_copy(copy->id, sizeof(copy->id), id);
    if (!tsearch(copy, &copies, compare))
        mem_done(&copy);
    return copy;
}

static int add_holding(const struct frame *frame, struct error *err)
{
    const char *id = field_get_text(frame, CHANGE_ID);
    if (!id || !id_valid(id))
        return error_set(err, EPROTO, "bothy-jail sent a malformed id");
    HOLD(&lock);
    struct copy *copy = find_or_add(id);
    if (!copy)
        return error_memory(err);
    copy->has |= (unsigned)field_get_number(frame, CHANGE_HOLDING);
    return 0;
}

int ledger_open(struct engine *engine, struct error *err)
{
    if (is_open)
        return 0;
    HOLD(&opening);
    if (is_open)
        return 0;
    const struct jail_request request = store_request(JAIL_SURVEY, 0);
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    if (jail_stream_open(engine, &request, NULL, &stream, err) < 0)
        return error_code(err);
    int r;
    for (struct frame frame; (r = jail_stream_next(&stream, &frame, NULL, err)) > 0;)
        if (add_holding(&frame, err) < 0)
            return error_code(err);
    is_open = r == 0;
    return r;
}

int ledger_want(const char *id, enum jail_holding what, struct error *err)
{
    HOLD(&lock);
    for (uint64_t began = ++ticks;; pthread_cond_wait(&turn_ended, &lock)) {
        struct copy *copy = find_or_add(id);
        if (!copy)
            return error_memory(err);
        copy->used = ++ticks;
        if (copy->failure && copy->failed > began)
            return error_set(err, copy->failure->code, "%s", copy->failure->message);
        if (!copy->busy)
            return copy->busy = !(copy->has & what);
    }
}

uint64_t ledger_now(void)
{
    HOLD(&lock);
    return ticks;
}

uint64_t ledger_used(const char *id)
{
    HOLD(&lock);
    const struct copy *copy = find(id);
    return copy ? copy->used : 0;
}

unsigned ledger_take(const char *id, uint64_t since)
{
    HOLD(&lock);
    struct copy *copy = find(id);
    if (!copy || copy->busy || copy->used > since)
        return 0;
    copy->busy = copy->has != 0;
    return copy->has;
}

void ledger_return(const char *id, unsigned has, const struct error *failure)
{
    HOLD(&lock);
    struct copy *copy = find(id);
    if (!copy)
        return;
    copy->has = has;
    copy->busy = false;
    mem_done(&copy->failure);
    if (failure && (copy->failure = malloc(sizeof(*failure)))) {
        *copy->failure = *failure;
        copy->failed = ++ticks;
    }
    changed = true;
    pthread_cond_broadcast(&turn_ended);
}

struct news {
    struct buf come, gone; /* ids */
};

static void news_done(struct news *news)
{
    buf_done(&news->come);
    buf_done(&news->gone);
}

static void gather(const void *node, VISIT order, void *context)
{
    const struct copy *copy = *(struct copy *const *)node;
    struct news *news = context;
    if (order != postorder && order != leaf)
        return;
    if (copy->has && !copy->published)
        buf_add(&news->come, copy->id, ID_SIZE);
    else if (!copy->has && !copy->busy)
        buf_add(&news->gone, copy->id, ID_SIZE);
}

static bool take_news(struct news *ret)
{
    HOLD(&lock);
    if (!changed)
        return false;
    twalk_r(copies, gather, ret);
    changed = false;
    return true;
}

/* Either may have changed again meanwhile, and is then in the next news. */
static void end_news(const struct news *news, bool told)
{
    HOLD(&lock);
    changed |= !told;
    ever_published |= told;
    for (size_t at = 0; told && at < news->come.len; at += ID_SIZE)
        find(news->come.data + at)->published = true;
    for (size_t at = 0; at < news->gone.len; at += ID_SIZE) {
        struct copy *copy = find(news->gone.data + at);
        copy->published = false;
        if (told && !copy->has && !copy->busy) {
            tdelete(copy, &copies, compare);
            free(copy->failure);
            free(copy);
        }
    }
}

static int tell(struct db *db, const struct news *news, struct error *err)
{
    cleanup(buf_done) struct buf come = { .limit = 2 * IDS_MAX }, gone = come;
    if (buf_check(&news->come, err) < 0 || buf_check(&news->gone, err) < 0 ||
        ids_as_json(&news->come, &come, err) < 0 || ids_as_json(&news->gone, &gone, err) < 0 ||
        (news->gone.len && copies_remove(db, gone.data, err) < 0))
        return error_code(err);
    if (!news->come.len && ever_published)
        return 0;
    return MIN(copies_add(db, come.data, !ever_published, err), 0);
}

int ledger_publish(struct db *db, struct error *err)
{
    cleanup(news_done) struct news news = { .come.limit = IDS_MAX, .gone.limit = IDS_MAX };
    if (!take_news(&news))
        return 0;
    int r = tell(db, &news, err);
    end_news(&news, r == 0);
    return r;
}
