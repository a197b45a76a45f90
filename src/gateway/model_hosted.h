/* Keeps a request from having the provider run, fetch or recall anything. That would be a way out
 * of the sandbox, a cost with no bound, or a look at what others keep under the same key. */
#pragma once
#include "gateway/model_call.h"

/* -EPERM if `body` asks for such a thing. What clients offer unasked is taken out instead. Adds to
 * `unseen` the tokens by which pictures and built-in tools may cost more, or less, than their
 * bytes. */
must_check int model_refuse_hosted(enum model_route route, json_t *body, int64_t *unseen,
                                   struct error *err);

/* NULL if it is missing or null. */
json_t *model_member(const json_t *object, const char *name);

/* "" unless it is a string, with no NUL for a comparison to stop at. */
const char *model_word(const json_t *object, const char *name);
