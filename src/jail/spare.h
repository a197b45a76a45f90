/* A spare is a process with namespaces, cgroups and empty directories that belong to no sandbox
 * yet. Told which sandbox to be, it mounts the files, confines itself and becomes the guest. */
#pragma once
#include "jail/cache.h"
#include "jail/jail.h"
#include "wire/packet.h"

struct spare {
    int socket; /* -1 for none */
    char token[ID_SIZE];
    char group[JAIL_GROUP_SIZE]; /* fixed at birth: moving between v2 cgroups is slow */
};

/* Returns at once, while the spare prepares. If that fails, it says so when it is started; but an
 * `early` one, for which no start is waiting yet, hangs up instead. */
must_check int spare_make(const struct jail *jail, const char *group, bool early, struct spare *ret,
                          struct error *err);

/* Hands over a start request with its descriptors and the one that holds `chain`, if any; the spare
 * sends the reply. Unless the error is -EEXIST, the spare is used up. */
must_check int spare_start(const struct jail *jail, struct spare *spare,
                           const struct jail_request *request, const struct chain *chain,
                           const struct packet_fds *fds, struct error *err);

/* Makes a spare whose token is the request's id, and has it become a driver (see driver.h). */
must_check int spare_drive(const struct jail *jail, const char *group,
                           const struct jail_request *request, const struct packet_fds *fds,
                           struct error *err);

void spare_discard(const struct jail *jail, struct spare *spare);

/* How an ordinary user gets user namespaces on this machine. */
const char *userns_advice(void);
