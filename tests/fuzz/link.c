/* The header by which nodes know each other. */
#include "fuzz.h"

#include "http/server.h"
#include "link/internal.h"

static struct channel before; /* the connection's */

static void receive(struct http_request *request, void *passed)
{
    ((struct memo *)http_memo(request))->channel = before;
    bool sealed = http_header(request, SEAL_HEADER);
    *(bool *)passed = !link_receive(request) && sealed;
    REQUIRE(journey_of(request)->left.count <= LINK_HOPS_MAX);
    http_cut(request);
}

static bool passes(const char *seal)
{
    BUF(request);
    bool passed = false;
    buf_addf(&request, "GET /a HTTP/1.1\r\nHost: a\r\n" SEAL_HEADER ": %.*s\r\n\r\n",
             (int)strcspn(seal, "\r\n"), seal);
    http_serve_connection(&(struct http_server){ receive, &passed, http_default_limits },
                          socket_with(input_of(&request), NULL));
    return passed;
}

/* A claim, which is sent as it is and then with a true proof. A hello finds no channel open. */
FUZZ(link, "link/receive.c link/seal.c")
{
    const char *claim = text_of(in);
    before = *claim == 'h' ? (struct channel){ 0 } : (struct channel){ .challenge = "0123" };
    REQUIRE(!passes(claim));
    char seal[SEAL_SIZE];
    struct channel channel = before;
    seal_make(&channel, &(struct target){ "GET", "/a", "" }, claim, seal);
    return passes(seal);
}
