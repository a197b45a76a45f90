/* The receiving end: whether a request comes from a node, and what that node says of it. */
#include "base/text.h"
#include "link/internal.h"

static void refuse(struct http_request *request)
{
    http_respond_error(request, 403, "forbidden",
                       SEAL_HEADER
                       " is for the nodes of this cluster, and that is no seal of theirs");
}

static void welcome(struct http_request *request, struct channel *channel, const char *nonce)
{
    char proof[PROOF_SIZE];
    random_hex(channel->challenge, NONCE_SIZE - 1);
    seal_welcome(channel, nonce, proof);
    http_respond_json(request, 200,
                      json_pack("{s:s, s:s}", "challenge", channel->challenge, "proof", proof));
}

/* `words` is "PEER FENCE...". */
static bool read_passage(struct http_request *request, char *words)
{
    struct trail *left = &journey_of(request)->left;
    http_set_peer(request, strsep(&words, " "));
    for (const char *word; (word = strsep(&words, " "));) {
        uint64_t fence;
        if (left->count == LINK_HOPS_MAX || !text_to_u64(word, INT64_MAX, &fence))
            return false;
        left->fences[left->count++] = (int64_t)fence;
    }
    return true;
}

void link_begin(struct http_request *request)
{
    *journey_of(request) = (struct journey){ 0 };
    http_body_keep(request);
}

bool link_receive(struct http_request *request)
{
    link_begin(request);
    const char *seal = http_header(request, SEAL_HEADER);
    if (!seal)
        return false;
    struct channel *channel = &((struct memo *)http_memo(request))->channel;
    bool is_open = *channel->challenge;
    if (!is_open)
        *channel = (struct channel){ link_self()->fence };
    char claim[SEAL_SIZE];
    if (!seal_open(channel, &(struct target){ request->method, request->path, request->query },
                   seal, claim))
        *claim = '\0';
    http_remove_header(request, SEAL_HEADER);

    const char *nonce = text_after(claim, "hello ");
    const char *service = text_after(request->path, SERVICE_PREFIX);
    if (is_open && text_after(claim, "pass ") && read_passage(request, claim + strlen("pass ")))
        return false;
    if (is_open && service && streq(claim, "ask"))
        ask_serve(request, service);
    else if (!is_open && nonce)
        welcome(request, channel, nonce);
    else
        refuse(request);
    return true;
}
