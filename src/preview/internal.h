/* What the files of this layer share. */
#pragma once
#include "base/lock.h"
#include "preview/preview.h"
#include "sandbox/observer.h"

#include <sodium.h>
#include <sys/queue.h>

#define KNOWN_SLOTS 1024
#define DOOR_BUCKETS 256

/* A request under way. */
struct visit {
    struct previews *previews;
    struct http_request *request;
    const char *host;               /* its header */
    char label[PREVIEW_LABEL_SIZE]; /* padded with NULs */
    struct preview_target target;
    const struct preview_hooks *resolver; /* NULL for a preview's */
    struct buf scratch;
    LIST_ENTRY(visit) link;
};

struct previews {
    struct engine *engine;
    const char *domain, *scheme, *operator_key;
    unsigned port;
    struct preview_hooks *hooks;
    struct sandbox_observer observer;

    pthread_mutex_t lock;
    LIST_HEAD(, visit) visits;
    /* Previews in recent use, so that a request need not wait for the catalog. */
    struct known {
        uint64_t era; /* any other than the present makes it void */
        char label[PREVIEW_LABEL_SIZE];
        struct preview_row row;
    } known[KNOWN_SLOTS];
    uint64_t era;
    unsigned char hash_key[crypto_shorthash_KEYBYTES];

    pthread_mutex_t doors_lock;
    LIST_HEAD(, door) doors[DOOR_BUCKETS];
    bool sweeping;
};

/* address.c */

/* Whether the host, which may have a port, is under the domain. If so `ret` is its label, or empty
 * if what comes before the domain cannot be one. */
bool address_parse(const struct previews *previews, const char *host,
                   char ret[static PREVIEW_LABEL_SIZE]);

/* Whether the label begins as "PORT-ID" does. */
bool label_parse(const char *label, uint16_t *ret_port, char ret_id[static ID_SIZE]);

/* directory.c: the first two return whether there is such a preview, of a label that is padded
 * with NULs. The first asks only memory, which has what the third has been given. */

bool directory_recall(struct previews *previews, const char *label, struct preview_row *ret);
must_check int directory_look_up(struct previews *previews, const char *label, struct known *ret,
                                 struct error *err);
void directory_remember(struct previews *previews, const struct known *known);

/* door.c: connections to one port of one sandbox, kept for a moment between requests. */

struct door;

/* Returns how many connections its port has, in use or kept. -EUSERS if too many are inside. */
must_check int door_enter(struct previews *previews, const struct preview_target *target,
                          struct door **ret, struct error *err);
int door_take(struct previews *previews, struct door *door); /* a kept connection, or -1 */
void door_leave(struct previews *previews, struct door *door, int fd); /* takes `fd`, or -1 */
void doors_shut(void *context, const char *id);                        /* an observer's stopped() */

/* headers.c: the last two are editors for http_forward(), of a `struct visit`. */

void headers_forwarded(struct visit *visit, struct buf *out);
const char *headers_edit_request(void *context, const char *name, const char *value);
const char *headers_edit_reply(void *context, const char *name, const char *value);

/* page.c */

/* For a failure of sandbox_connect(), door_enter() or http_forward(); ENOENT is for no preview.
 * Returns false if the notice leaves the cause to the log. */
bool notice_of_error(const struct error *err, struct preview_notice *ret);
void notice_respond(struct http_request *request, const struct preview_notice *notice);
