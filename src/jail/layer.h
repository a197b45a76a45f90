/* Layers and their drafts. These are slow, so workers run them. Each holds a lock on the draft's
 * directory, so whatever order requests come in, nothing is written to a tree that is being
 * committed or removed.
 *
 * Format 1 of a layer is a lower directory of overlayfs, without `metacopy` or `index`:
 * - A deletion is a 0:0 character device. Opaque and renamed directories carry `trusted.overlay.*`
 *   attributes; an ordinary user's server has only opaque ones, with `user.overlay.opaque`.
 * - Id N is stored as ID_DISK_FIRST + N; on an ordinary user's server, every id as that user's.
 * - In an image on `host`, usr/ is a layer of the separate overlay at /usr, and the redirects in it
 *   are relative to that. */
#pragma once
#include "jail/jail.h"

#define LAYER_PATH_SIZE 64

/* Opens and locks drafts/`id`. */
must_check int layer_lock_draft(const char *id, struct error *err);

/* Applies a tar stream to the draft. The stream is hostile, so before it reads a byte the caller is
 * confined for good: the draft is its root, it has no network, no power but over the draft's
 * files, and cannot fork. The kernel itself then refuses devices and `trusted.*` attributes. */
must_check int layer_unpack(const struct jail *jail, const struct jail_request *request, int stream,
                            struct jail_amount *ret_left, struct error *err);

/* Moves the writable layer out of a stopped sandbox's directory, as one tree. It only renames, and
 * follows nothing that the sandbox made. */
must_check int layer_seal(const char *sandbox_dir, const char *id, struct error *err);

/* Never replaces a layer. It reads no file and follows no symlink. */
must_check int layer_commit(const char *id, struct jail_amount *ret_size, struct error *err);

/* A sandbox that still has the layer mounted loses those files, and nothing else is harmed. */
must_check int layer_drop(const char *id, struct error *err);
