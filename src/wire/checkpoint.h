/* The streams of the jail's checkpoint requests: frames (channel.h), of fields (fields.h) unless
 * marked raw. A stream that ends is whole only if the request's reply then says so.
 *
 *   JAIL_CHANGES  to the jail: one ASK, with an optional PATH to look below, and CONTENT_MAX.
 *                 From it: a CHANGE for each path that differs, a directory before what it holds,
 *                 names in the order of their bytes. A time alone is no change.
 *   JAIL_READ     to the jail: an ASK for each file, with CONTENT_MAX and a PATH whose symlinks
 *                 resolve inside the checkpoint. From it: FILE with NEW_SIZE, DATA, and END; or END
 *                 alone, where open() would fail. END, and not the reply, says that a file
 *                 is whole.
 *   JAIL_EXPORT   from the jail, and JAIL_IMPORT to it: unframed bytes.
 *   JAIL_VERIFY   from the jail: a DAMAGE for each thing that is wrong, and a PRESENT for each
 *                 checkpoint.
 *   JAIL_SURVEY   from the jail: a PRESENT for each checkpoint, layer and draft. */
#pragma once
#include "base/base.h"

#define CHECKPOINT_CONTENT_MAX (4 * MIB)
#define CHECKPOINT_FRAME_MAX (2 * CHECKPOINT_CONTENT_MAX + MIB)

enum checkpoint_frame {
    CHECKPOINT_ASK = 1,
    /* PATH; and for each side that exists MODE, OWNER, GROUP, SIZE and, for a symlink or a file of
     * at most CONTENT_MAX bytes, CONTENT. SAME_CONTENT if only the mode or the owner differs. */
    CHECKPOINT_CHANGE,
    CHECKPOINT_FILE,
    CHECKPOINT_DATA,    /* raw */
    CHECKPOINT_DAMAGE,  /* MESSAGE; and ID and PATH, if it harms a checkpoint */
    CHECKPOINT_PRESENT, /* ID, and HOLDING: an enum jail_holding */
    CHECKPOINT_END,     /* ERRNO and MESSAGE, after a failure */
};

enum checkpoint_field {
    CHANGE_PATH = 1, /* absolute */
    CHANGE_CONTENT_MAX,
    CHANGE_SAME_CONTENT,
    CHANGE_ID,
    CHANGE_MESSAGE,
    CHANGE_HOLDING,
    CHANGE_ERRNO,

    CHANGE_OLD_MODE = 16, /* st_mode */
    CHANGE_OLD_OWNER,
    CHANGE_OLD_GROUP,
    CHANGE_OLD_SIZE,
    CHANGE_OLD_CONTENT,

    CHANGE_NEW_MODE = 32,
    CHANGE_NEW_OWNER,
    CHANGE_NEW_GROUP,
    CHANGE_NEW_SIZE,
    CHANGE_NEW_CONTENT,
};
