/* A request is sent once at most. All that is tried again is finding a node that listens. */
#include "base/text.h"
#include "http/forward.h"
#include "link/internal.h"

#include <inttypes.h>

#define PATIENCE_MS 2000
#define DRAIN_PATIENCE_MS 30000 /* what it has will be free soon, and whole */
#define PAUSE_MIN_MS 20
#define PAUSE_MAX_MS 500

static bool trail_has(const struct trail *trail, int64_t fence)
{
    for (unsigned i = 0; i < trail->count; i++)
        if (trail->fences[i] == fence)
            return true;
    return false;
}

unsigned link_hops(struct http_request *request)
{
    return journey_of(request)->left.count;
}

bool link_has_left(struct http_request *request, const struct node *node)
{
    return trail_has(&journey_of(request)->left, node->fence);
}

bool link_has_missed(struct http_request *request, const struct node *node)
{
    return trail_has(&journey_of(request)->missed, node->fence);
}

bool link_again(struct http_request *request)
{
    struct journey *journey = journey_of(request);
    if (!journey->again)
        return false;
    journey->again = journey->hinted = false;
    http_forget_added_headers(request);
    return true;
}

/* After a failure, in `err`, that has sent nothing. A node's first is no reason to wait: the
 * request may do as well elsewhere. */
static int miss(struct http_request *request, const struct node *node, struct error *err)
{
    struct journey *journey = journey_of(request);
    struct trail *missed = &journey->missed;
    if (!journey->first_miss_ms)
        journey->first_miss_ms = clock_ms();
    if (journey->subject)
        hint_note(journey->subject, NULL);
    if (!trail_has(missed, node->fence) && missed->count < LINK_HOPS_MAX) {
        missed->fences[missed->count++] = node->fence;
    } else {
        int64_t waited = clock_ms() - journey->first_miss_ms;
        if (waited >= (node->draining ? DRAIN_PATIENCE_MS : PATIENCE_MS))
            return error_code(err);
        int64_t until = clock_ms() + MIN(PAUSE_MIN_MS + waited / 2, PAUSE_MAX_MS);
        if (http_wait(request, -1, until, err) != -ETIMEDOUT)
            return error_code(err);
    }
    journey->again = true;
    return 0;
}

static void write_claim(struct http_request *request, char ret[static SEAL_SIZE])
{
    const struct trail *left = &journey_of(request)->left;
    text_format(ret, SEAL_SIZE, "pass %s", http_peer(request));
    for (unsigned i = 0; i <= left->count; i++)
        text_format(ret + strlen(ret), SEAL_SIZE - strlen(ret), " %" PRId64,
                    i < left->count ? left->fences[i] : link_self()->fence);
}

static int send_over(struct trunk *trunk, struct http_request *request,
                     const struct link_passage *how, char tail[static 2], struct error *err)
{
    char claim[SEAL_SIZE] = "ask", seal[SEAL_SIZE], lines[SEAL_SIZE + 64];
    cleanup(buf_done) struct buf path = { .limit = HTTP_HEAD_MAX };
    if (how->service)
        buf_addf(&path, SERVICE_PREFIX "%s%s", how->service, how->path);
    else
        write_claim(request, claim);
    if (buf_check(&path, err) < 0)
        return error_code(err);
    const struct target target = { request->method, path.data ? path.data : request->path,
                                   request->query };
    seal_make(&trunk->channel, &target, claim, seal);
    http_remove_header(request, SEAL_HEADER);
    text_format(lines, sizeof(lines), "%s" SEAL_HEADER ": %s\r\n",
                http_header(request, "Host") ? "" : "Host: \r\n", seal);
    const struct forward forward = {
        .fd = trunk->fd,
        .kept = trunk->forwarded,
        .idle_ms = -1, /* the receiver has the limits, and the trunk is watched */
        .once = true,
        .verbatim = true,
        .path = target.path,
        .ret_tail = tail,
        .lines = lines,
    };
    int result = http_forward(request, &forward, err);
    trunk->forwarded = true;
    trunk->reusable = result > 0 && !trunk->node.draining;
    return MIN(result, 0);
}

/* Whether a connection that ended early was the node's own doing, as when a key is revoked. */
static bool is_well(const struct node *node)
{
    cleanup(trunk_done) struct trunk *trunk = NULL;
    struct node now;
    struct error ignored;
    if (cluster_find_node(node->id, &now, &ignored) == 0 ||
        trunk_take(node, true, &trunk, &ignored) < 0)
        return false;
    trunk->reusable = true;
    return true;
}

static int report_loss(struct http_request *request, const struct node *node,
                       const struct link_passage *how, const char tail[static 2], struct error *err)
{
    bool is_between_events = http_status(request) == 200 && memcmp(tail, "\n\n", 2) == 0;
    if (how->last_event && is_between_events &&
        http_stream_end(request, how->last_event, strlen(how->last_event), err) < 0)
        return error_code(err);
    return error_set(err, ENETRESET,
                     "the node %s was lost during the call, which may or may not have taken effect",
                     node->name);
}

int link_pass(struct http_request *request, const struct link_passage *how, struct error *err)
{
    static const struct link_passage plainly;
    const struct journey *journey = journey_of(request);
    how = how ? how : &plainly;
    if (journey->left.count == LINK_HOPS_MAX)
        return error_set(err, ECOMM, "the request has been passed between nodes %d times",
                         LINK_HOPS_MAX);
    if (!http_rewind(request))
        return error_set(err, ECOMM, "the request belongs on another node, and is partly read");

    struct node node = { 0 };
    cleanup(trunk_done) struct trunk *trunk = NULL;
    int found = cluster_find_node(cluster_referral(), &node, err);
    if (found < 0)
        return found;
    if (!found)
        error_format(err, ECOMM, "the node that had it is lost, and no other has taken over yet");
    /* One that drains stops listening before it leaves, but a kept trunk would still reach it. */
    if (!found || trunk_take(&node, node.draining, &trunk, err) < 0)
        return miss(request, &node, err);
    if (journey->subject && !journey->hinted)
        hint_note(journey->subject, node.id);

    char tail[2] = { '\n', '\n' };
    int result = send_over(trunk, request, how, tail, err);
    if (result == -ESTALE) {
        error_format(err, ECOMM, "the node %s has hung up", node.name);
        return miss(request, &node, err);
    }
    if (result == -ECONNABORTED) /* which the receiver finds too, and records */
        http_cut(request);
    if (result != -ECONNRESET && result != -EPROTO)
        return result == -ECONNABORTED ? 0 : result;
    if (!is_well(&node))
        return report_loss(request, &node, how, tail, err);
    http_cut(request);
    return 0;
}
