/* Keeps a request from having the provider run, fetch or recall anything. That would be a way out
 * of the sandbox, a cost with no bound, or a look at what others keep under the same key. */
#pragma once
#include "gateway/model_call.h"

/* -EPERM if the call's body asks for such a thing. What clients offer unasked is taken out instead.
 * Corrects its `input` and `margin` for the parts that do not cost what their bytes suggest. */
must_check int model_refuse_hosted(struct model_call *call, struct error *err);

/* "" unless it is a string, with no NUL for a comparison to stop at. */
const char *model_word(const json_t *object, const char *name);
