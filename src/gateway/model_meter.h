/* Reads the usage out of a provider's reply as it passes: one JSON value, or a stream of events.
 * Set the first three members and leave the rest zero. */
#pragma once
#include "catalog/budgets.h"
#include "gateway/model_call.h"

#define MODEL_EVENT_MAX (16 * MIB) /* or a whole reply that is not a stream */

struct model_meter {
    enum model_route route;
    bool events;
    bool hide_usage; /* leave out the chunk that has only the usage */

    struct token_use use;
    bool input_known; /* `use` has all but the output */
    bool complete;    /* the provider has said its last word on `use` */

    struct buf held; /* the event so far */
    size_t line_len;
    bool after_cr;
};

/* Takes the next piece, and appends to `out` the events that it finishes, unchanged. A reply that
 * is not a stream is held to its end. -EFBIG past MODEL_EVENT_MAX. */
must_check int model_meter_feed(struct model_meter *meter, const char *data, size_t len,
                                struct buf *out, struct error *err);

/* The reply has ended: reads and appends what is held. */
must_check int model_meter_finish(struct model_meter *meter, struct buf *out, struct error *err);

void model_meter_done(struct model_meter *meter);
