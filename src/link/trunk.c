/* A trunk carries nothing of a client's before the far end has shown that it is the node. They are
 * closed long before a server would close them, so that a request does not meet one that is
 * closing. */
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "http/listen.h"
#include "http/relay.h"
#include "http/reply.h"
#include "link/internal.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sodium.h>

#define DIAL_MS 3000
#define KEPT_MAX 256
#define KEPT_MS 30000
#define WATCH_MS 250
#define UNANSWERED_MAX 5 /* packets in a row: about 7 s, in which the system gives up on none */

static const struct {
    int level, name, value;
} options[] = {
    { IPPROTO_TCP, TCP_NODELAY, 1 },
    { SOL_SOCKET, SO_KEEPALIVE, 1 },
    { IPPROTO_TCP, TCP_KEEPIDLE, 3 },
    { IPPROTO_TCP, TCP_KEEPINTVL, 1 },
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, trunk) in_use, kept; /* the second has the latest first */
static size_t kept_count;
static bool watching;

static int out_of_reach(const struct node *node, struct error *err)
{
    error_prefix(err, "the node %s is out of reach", node->name);
    err->code = ECOMM;
    return -ECOMM;
}

/* ---- Short exchanges. */

int trunk_send(struct trunk *trunk, const char *path, const char *claim, const json_t *body,
               int64_t deadline, struct error *err)
{
    cleanup(buf_done) struct buf head = { .limit = HTTP_HEAD_MAX };
    cleanup(buf_done) struct buf text = { .limit = LINK_MESSAGE_MAX };
    char seal[SEAL_SIZE];
    if (body)
        json_write(&text, body, 0);
    seal_make(&trunk->channel, &(struct target){ "POST", path, "" }, claim, seal);
    buf_addf(&head,
             "POST %s HTTP/1.1\r\nHost: node\r\nContent-Length: %zu\r\n" SEAL_HEADER ": %s\r\n\r\n",
             path, text.len, seal);
    struct iovec iov[] = { { head.data, head.len }, { text.data, text.len } };
    if (buf_check(&head, err) < 0 || buf_check(&text, err) < 0)
        return error_code(err);
    return socket_send_all(trunk->fd, iov, ARRAY_LEN(iov), deadline, err) < 0
               ? out_of_reach(&trunk->node, err)
               : 0;
}

static int read_reply(int fd, int64_t deadline, struct buf *body, struct error *err)
{
    cleanup(http_reply_done) struct http_reply reply = { 0 };
    http_reply_begin(&reply);
    while (!reply.has_ended) {
        char data[16 * KIB];
        if (fd_wait(fd, POLLIN, deadline, err) < 0)
            return error_code(err);
        ssize_t len = recv(fd, data, sizeof(data), MSG_DONTWAIT);
        if (len <= 0)
            return error_set(err, ECONNRESET, "it hung up");
        for (ssize_t at = 0, used; at < len && !reply.has_ended; at += used) {
            if ((used = http_reply_parse(&reply, data + at, (size_t)(len - at), err)) < 0)
                return error_code(err);
            buf_add(body, reply.piece, reply.piece_len);
        }
        if (reply.has_head && reply.status != 200)
            return error_set(err, EPROTO, "its address answers with status %d%s", reply.status,
                             reply.status == 403 ? ": is its node.address another's?" : "");
        if (buf_check(body, err) < 0)
            return error_code(err);
    }
    return 0;
}

int trunk_receive(struct trunk *trunk, int64_t deadline, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf body = { .limit = LINK_MESSAGE_MAX };
    if (read_reply(trunk->fd, deadline, &body, err) < 0 ||
        json_parse(buf_str(&body), body.len, ret, err) < 0)
        return out_of_reach(&trunk->node, err);
    return 0;
}

/* ---- The watch. */

static void destroy(struct trunk *trunk)
{
    fd_done(&trunk->fd);
    free(trunk);
}

/* Needs the lock. */
static void unkeep(struct trunk *trunk)
{
    LIST_REMOVE(trunk, link);
    kept_count--;
}

/* TCP_USER_TIMEOUT would also give up on a receiver that is only slow to read. */
static bool is_silent(int fd)
{
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) == 0 &&
           MAX(info.tcpi_retransmits, info.tcpi_probes) > UNANSWERED_MAX;
}

static bool has_run(const struct buf *nodes, int64_t fence)
{
    const struct node *list = (const void *)nodes->data;
    for (size_t i = 0; i < nodes->len / sizeof(*list); i++)
        if (list[i].fence == fence)
            return true;
    return false;
}

/* Appends each node that a trunk in use leads to, once. */
static void tidy(struct buf *nodes)
{
    HOLD(&lock);
    for (struct trunk *trunk = LIST_FIRST(&kept), *next; trunk; trunk = next) {
        next = LIST_NEXT(trunk, link);
        if (clock_ms() - trunk->idle_since > KEPT_MS) {
            unkeep(trunk);
            destroy(trunk);
        }
    }
    for (struct trunk *trunk = LIST_FIRST(&in_use); trunk; trunk = LIST_NEXT(trunk, link)) {
        if (is_silent(trunk->fd))
            socket_reset(trunk->fd);
        else if (!has_run(nodes, trunk->node.fence))
            buf_add(nodes, &trunk->node, sizeof(trunk->node));
    }
}

/* Its sandboxes are frozen for good, while its server may hold a stream open for ever. One that
 * has drained has yet to say so. */
static void cut_if_lost(const struct node *node)
{
    struct node now = { 0 };
    struct error ignored;
    int found = cluster_find_node(node->id, &now, &ignored);
    if (found < 0 || now.fence == node->fence || now.drained)
        return;
    HOLD(&lock);
    for (struct trunk *trunk = LIST_FIRST(&in_use); trunk; trunk = LIST_NEXT(trunk, link))
        if (trunk->node.fence == node->fence)
            socket_reset(trunk->fd);
}

static bool keep_watching(void)
{
    HOLD(&lock);
    watching = !LIST_EMPTY(&in_use) || !LIST_EMPTY(&kept);
    return watching;
}

static void *watch(maybe_unused void *context)
{
    do {
        sleep_ms(WATCH_MS);
        cleanup(buf_done) struct buf nodes = { .limit = NODES_MAX * sizeof(struct node) };
        tidy(&nodes);
        for (size_t at = 0; at < nodes.len; at += sizeof(struct node))
            cut_if_lost((const void *)(nodes.data + at));
    } while (keep_watching());
    return NULL;
}

/* ---- Taking and keeping. */

static struct trunk *take_kept(int64_t fence)
{
    HOLD(&lock);
    for (struct trunk *trunk = LIST_FIRST(&kept), *next; trunk; trunk = next) {
        next = LIST_NEXT(trunk, link);
        if (trunk->node.fence != fence)
            continue;
        unkeep(trunk);
        if (recv(trunk->fd, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN) {
            trunk->reusable = false;
            LIST_INSERT_HEAD(&in_use, trunk, link);
            return trunk;
        }
        destroy(trunk);
    }
    return NULL;
}

static int greet(struct trunk *trunk, int64_t deadline, struct error *err)
{
    char nonce[NONCE_SIZE], claim[SEAL_SIZE], proof[PROOF_SIZE];
    cleanup(json_done) json_t *welcome = NULL;
    random_hex(nonce, sizeof(nonce) - 1);
    text_format(claim, sizeof(claim), "hello %s", nonce);
    if (trunk_send(trunk, SERVICE_PREFIX, claim, NULL, deadline, err) < 0 ||
        trunk_receive(trunk, deadline, &welcome, err) < 0)
        return error_code(err);
    text_copy(trunk->channel.challenge, NONCE_SIZE, json_text(welcome, "challenge"));
    seal_welcome(&trunk->channel, nonce, proof);
    const char *given = json_text(welcome, "proof");
    if (strlen(given) == PROOF_SIZE - 1 && sodium_memcmp(given, proof, PROOF_SIZE) == 0)
        return 0;
    error_format(err, EPROTO, "something else answers at its address");
    return out_of_reach(&trunk->node, err);
}

/* Takes `fd` if it succeeds. */
static int enlist(const struct node *node, int *fd, struct trunk **ret, struct error *err)
{
    HOLD(&lock);
    if (!watching && thread_start_detached(watch, NULL, err) < 0)
        return error_code(err);
    watching = true;
    struct trunk *trunk = malloc(sizeof(*trunk));
    if (!trunk)
        return error_memory(err);
    *trunk = (struct trunk){ take_fd(fd), *node, { node->fence } };
    LIST_INSERT_HEAD(&in_use, trunk, link);
    *ret = trunk;
    return 0;
}

int trunk_take(const struct node *node, bool fresh, struct trunk **ret, struct error *err)
{
    cleanup(trunk_done) struct trunk *trunk = fresh ? NULL : take_kept(node->fence);
    if (!trunk) {
        int64_t deadline = clock_ms() + DIAL_MS;
        cleanup(fd_done) int fd = listen_dial(node->address, deadline, err);
        for (size_t i = 0; fd >= 0 && i < ARRAY_LEN(options); i++)
            setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
        if (fd < 0 || enlist(node, &fd, &trunk, err) < 0)
            return out_of_reach(node, err);
        if (greet(trunk, deadline, err) < 0)
            return error_code(err);
    }
    *ret = take_ptr(&trunk);
    return 0;
}

void trunk_done(struct trunk **pointer)
{
    struct trunk *trunk = take_ptr(pointer);
    if (!trunk)
        return;
    HOLD(&lock);
    LIST_REMOVE(trunk, link);
    if (!trunk->reusable || kept_count == KEPT_MAX) {
        destroy(trunk);
        return;
    }
    trunk->idle_since = clock_ms();
    LIST_INSERT_HEAD(&kept, trunk, link);
    kept_count++;
}
