/* The conversation that a trace amounts to, in model/chat.h's form. It follows from the events
 * alone, so it is the same after a restart. For one thread.
 *
 *     cleanup(history_done) struct history history = { 0 };
 *     history_add(&history, ...)      each stored event, then each new one
 *     history_compact(&history, ...)  before each request; store what it gives, and add that too
 *     history_messages(&history, ...) */
#pragma once
#include "base/json.h"

struct history {
    struct history_entry *entries;
    size_t count, capacity;
};

void history_done(struct history *history);

/* Whether events of that type matter here: prompt, reply, tool_result, recovered, compacted,
 * rewound and cleared. Others need not be parsed. */
bool history_wants(const char *type);

/* In order of number, those that were later rewound included. Keeps a reference to `data`, which
 * must not change afterwards. */
must_check int history_add(struct history *history, int64_t number, const char *type,
                           const json_t *data, struct error *err);

/* Messages that every provider accepts: a call that was left unanswered, by a stop or a rewind,
 * gets a result that says so. Only the newest images are kept. */
must_check int history_messages(const struct history *history, json_t **ret, struct error *err);

/* Returns 0 if the messages fit in about `room` tokens, which is the model's context less the
 * system prompt, the tools and the reply. Otherwise 1, with the data of a `compacted` event: a
 * digest that stands for the older messages. It calls no model.
 *
 * `refused` says that the provider found them too long whatever the estimate, and about halves
 * them. Then it never returns 0, but -E2BIG once nothing is left to leave out. */
must_check int history_compact(const struct history *history, int64_t room, bool refused,
                               json_t **ret, struct error *err);

/* About how many tokens a text, a list of messages or a list of tools takes. It errs high. */
int64_t history_tokens(const json_t *value);
