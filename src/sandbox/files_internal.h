/* What files.c and watcher.c need of tools/builtin.c and transfer.c. */
#pragma once
#include "sandbox/files.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"

/* USER, and ON_BEHALF. */
void behalf_add_fields(const struct behalf *who, struct buf *fields);

/* As transfer_begin(). The guest's answer is valid until the transfer is next used. */
must_check int transfer_open(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                             struct transfer **ret, struct frame *ret_reply, struct error *err);

/* Sends a checked request. `who` is NULL for a tool that runs as its `user`. */
must_check int builtin_begin(struct sandbox *sandbox, const struct behalf *who,
                             const struct tool *tool, const json_t *request,
                             struct guest_call *call, struct error *err);

/* When the reply to a request that is sent now is due. */
int64_t builtin_deadline(const json_t *request);

/* -ECANCELED at the deadline. */
must_check int builtin_receive(struct guest_call *call, const struct tool *tool, int64_t deadline,
                               json_t **ret, struct error *err);

/* Asks for the event "caught_up", which follows all changes so far. One at a time. */
must_check int watch_catch_up(struct watch *watch, struct error *err);

/* Gives a watch that has outlived a handle on its sandbox another. */
void watch_adopt(struct watch *watch, struct sandbox *sandbox);
