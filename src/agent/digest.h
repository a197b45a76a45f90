/* What stands for messages that no longer fit: a log of what was asked, said and called, and how
 * each call went. It quotes and does not paraphrase, so it costs no tokens and invents nothing. */
#pragma once
#include "base/json.h"

#define DIGEST_MAX (64 * KIB)

/* A string of at most `limit` bytes, which must be a few hundred. `messages` are in model/chat.h's
 * form. Those that are also in `task` are only pointed to. NULL if memory ran out. */
json_t *digest_of(const json_t *messages, const json_t *task, size_t limit);
