/* Where requests went lately. Following a hint does not renew it, so a stale one soon goes. */
#include "base/lock.h"
#include "base/text.h"
#include "link/internal.h"

#define HINT_MS 5000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hint {
    uint64_t subject;
    int64_t until;
    char node[ID_SIZE];
} hints[4096];

void hint_note(uint64_t subject, const char *node)
{
    struct hint hint = { subject, node ? clock_ms() + HINT_MS : 0 };
    text_copy(hint.node, sizeof(hint.node), node ? node : "");
    HOLD(&lock);
    hints[subject % ARRAY_LEN(hints)] = hint;
}

int link_recall(struct http_request *request, const char *scope, const char *subject,
                struct error *err)
{
    /* One that was sent here must get the catalog's word, or two hints could keep it circling. */
    if (!cluster_is_shared() || !*subject || link_hops(request) > 0)
        return 0;
    struct journey *journey = journey_of(request);
    journey->subject = seal_hash(scope, subject);
    HOLD(&lock);
    const struct hint *hint = &hints[journey->subject % ARRAY_LEN(hints)];
    journey->hinted =
        hint->subject == journey->subject && clock_ms() < hint->until && journey->missed.count == 0;
    return journey->hinted ? cluster_refer(hint->node, err) : 0;
}
