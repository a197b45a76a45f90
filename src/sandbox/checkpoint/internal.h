/* What the files about checkpoints share. */
#pragma once
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/internal.h"

/* checkpoint.c */

/* Adds and holds a draft like `row`, with an id and a time of its own. */
must_check int checkpoint_begin(struct engine *engine, const struct checkpoint_row *row,
                                struct checkpoint **ret, struct error *err);

/* The same for a checkpoint of the sandbox, and then the storing of its files. Both need its
 * `history_lock`, and that no restore is unfinished. Without JAIL_VOLATILE, the second also puts
 * them in the bucket, if there is one. */
must_check int checkpoint_begin_of(struct sandbox *sandbox, struct checkpoint **ret,
                                   struct error *err);
must_check int checkpoint_capture(struct sandbox *sandbox, struct checkpoint *draft, uint32_t flags,
                                  struct error *err);

must_check int checkpoint_check_room(struct engine *engine, const char *tenant, const char *sandbox,
                                     struct error *err);

/* Lists a draft, and syncs that. */
must_check int checkpoint_publish(struct checkpoint *draft, const struct checkpoint_label *label,
                                  struct error *err);

/* link.c */

/* For a request about the whole store, whose id only has to be well formed. */
struct jail_request store_request(enum jail_op op, uint32_t flags);

/* A request about the checkpoint, with its image. The jail then has both. */
must_check int checkpoint_request(const struct checkpoint *checkpoint, enum jail_op op,
                                  struct jail_request *ret, struct error *err);

/* For a request that names a checkpoint with a row: if the store lacks it, that is damage. */
must_check int checkpoint_expected(int result, struct error *err);

/* Awaits the reply to a request that makes `draft`, and notes its sizes. */
must_check int checkpoint_await(int socket, struct checkpoint *draft, struct error *err);

/* A request with a stream. */
struct jail_stream {
    int reply;
    struct channel channel;
};

#define JAIL_STREAM_NONE ((struct jail_stream){ .reply = -1, .channel.fd = -1 })

/* Sends `question`, unless that is NULL, as CHECKPOINT_ASK. */
must_check int jail_stream_open(struct engine *engine, const struct jail_request *request,
                                const struct buf *question, struct jail_stream *ret,
                                struct error *err);

must_check int jail_stream_ask(struct jail_stream *stream, const struct buf *question,
                               struct error *err);

/* Returns 1 for a frame, and 0 once the stream has ended and the reply is good. `ret_amount` gets
 * the reply's, and may be NULL. */
must_check int jail_stream_next(struct jail_stream *stream, struct frame *ret,
                                struct jail_amount *ret_amount, struct error *err);
void jail_stream_done(struct jail_stream *stream);
