/* Sandboxes run a copy of bothy-guest, so that their ids may execute it and it stays the same while
 * the jail runs. A crowd gets several: when the kernel looks for the users of a page, as reclaim
 * does, it holds the file's lock across all its mappings, and a new guest's exec must wait. */
#pragma once
#include "base/base.h"

/* Replaces the last jail's copies with one of today's program. */
must_check int guest_copies_renew(struct error *err);

/* The path of the copy for one more spare. Good until the next call. */
const char *guest_copy_pick(void);
