/* Listens on the wires of all sandboxes, and gives each connection and query a thread. */
#pragma once
#include "net/address.h"
#include "sandbox/observer.h"

/* For one sandbox, and for all together. Past either, a connection is reset and a query dropped. */
#define CALLS_PER_SANDBOX_MAX 512
#define CALLS_MAX 4096
#define DESCRIPTORS_PER_CALL 8 /* of one that is opened for a header rule; most have two */

struct station;

/* The sandbox at the other end. Valid until the handler returns. */
struct caller {
    char sandbox[ID_SIZE];
    char tenant[TENANT_SIZE];
};

enum name_verdict {
    NAME_ALLOWED, /* answered with an address that stands for it */
    NAME_UNKNOWN,
    NAME_REFUSED,
    NAME_FAILED,
};

/* Handlers may block, and take over `fd`, which is blocking. */
struct station_handlers {
    void *context;
    void (*outbound)(void *context, const struct caller *caller, const struct destination *to,
                     int fd);
    void (*local)(void *context, const struct caller *caller, int fd);
    /* `name` is in lower case, with no final dot. Unless it is allowed, `why` tells the asker. */
    enum name_verdict (*look_up)(void *context, const struct caller *caller, const char *name,
                                 struct error *why);
};

/* `calls_max` is for all sandboxes together, and at most CALLS_MAX. */
must_check int station_start(const struct station_handlers *handlers, unsigned calls_max,
                             struct station **ret, struct error *err);

/* Takes the wires, in place of any that the sandbox had. */
void station_attach(struct station *station, const struct caller *caller, struct packet_fds *wires);
void station_detach(struct station *station, const char *id);

/* While it is shut, connect() to anywhere outside fails at once. The other wires still answer. */
void station_shut(struct station *station, const char *id, bool shut);

/* Whether programs that ignore the proxy variables get out of that sandbox. */
bool station_is_transparent(struct station *station, const char *id);
