/* Host ids for sandboxes, when the server was started by root. */
#pragma once
#include "wire/jail.h"

#include <sys/types.h>

struct ids {
    uid_t first; /* the host id of root inside; 0 for an ordinary user's sandbox */
    int lease;   /* no other sandbox on this machine gets the range while a copy is open */
    int inside;  /* a user namespace: 0... are the range */
    int on_disk; /* a user namespace for id-mapped mounts: ID_DISK_FIRST... are the range */
};

#define IDS_NONE ((struct ids){ .lease = -1, .inside = -1, .on_disk = -1 })

/* error_sys() for a call that makes namespaces. At a limit on them the kernel says ENOSPC, which
 * the daemon would take for a full disk. */
#define error_namespace(err, ...)                                                                  \
    (errno = errno == ENOSPC ? EUSERS : errno, error_sys(err, __VA_ARGS__))

/* Lets the caller change its ids and keep its capabilities. */
must_check int ids_keep_capabilities(struct error *err);

must_check int ids_lease(struct ids *ret, struct error *err);
void ids_done(struct ids *ids);

/* Returns a user namespace in which 0... are the ids that layers have on disk. */
must_check int ids_disk_namespace(struct error *err);

/* An ordinary user has one id to give the caller's new user namespace, and inside it is `user`. */
must_check int ids_map_single(uid_t uid, gid_t gid, struct error *err);

/* Sets the owner of the files that the caller makes from now on. */
void ids_own_files_as(uid_t id);
