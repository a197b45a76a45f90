/* The streams on which a checkpoint's objects pass between the jail's store and the daemon, which
 * alone can reach the bucket. A list is HASHES frames, of which the last is empty.
 *
 *   JAIL_OFFER   From the jail: ROOT. The daemon may hang up then, or sends ASK. From the jail: a
 *                list of all that the tree needs. To it: a list. From it: those OBJECTs, in order.
 *   JAIL_ACCEPT  From the jail: ASK, unless it has the checkpoint. To it: ROOT, and a list of all
 *                that the tree needs. From it: a list of those that it lacks, or has damaged. To
 *                it: those OBJECTs, in any order, and a shutdown. */
#pragma once
#include "base/random.h"
#include "wire/channel.h"

#define FERRY_HASH_SIZE 32
#define FERRY_LIST_MAX (2 * GIB)
#define FERRY_FRAME_MAX (256 * MIB)

enum ferry_frame {
    FERRY_ASK = 1,
    FERRY_ROOT,
    FERRY_HASHES,
    FERRY_OBJECT = 0x100, /* plus its kind */
};

struct ferry_root {
    uint8_t tree[FERRY_HASH_SIZE];
    char parent[ID_SIZE]; /* may be empty */
};

/* -EPROTO if the next frame is of another type. */
must_check int ferry_expect(struct channel *channel, uint32_t type, struct frame *ret,
                            struct error *err);

must_check int ferry_receive_root(struct channel *channel, struct ferry_root *ret,
                                  struct error *err);

/* `ret` starts zeroed. */
must_check int ferry_send_list(struct channel *channel, const struct buf *list, struct error *err);
must_check int ferry_receive_list(struct channel *channel, struct buf *ret, struct error *err);

/* Small objects gather in `batch`, which starts zeroed, until there are enough for one write. */
must_check int ferry_send_object(struct channel *channel, struct buf *batch, uint8_t kind,
                                 const void *data, size_t len, struct error *err);
must_check int ferry_flush(struct channel *channel, struct buf *batch, struct error *err);
