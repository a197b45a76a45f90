/* One tab of a headless Chromium in a sandbox, through the DevTools protocol on its standard
 * streams. What it says is the sandbox's word: sound JSON, of any shape. */
#pragma once
#include "agent/turn.h"

struct devtools;

typedef void devtools_listener(void *context, const char *event, const json_t *params);

/* -ENOPKG if the sandbox has no such browser, or it does not start; the message says which. */
must_check int devtools_open(struct turn *turn, struct sandbox *sandbox, devtools_listener *hear,
                             void *context, struct devtools **ret, struct error *err);
void devtools_done(struct devtools **pointer);

/* Both hand events to the listener meanwhile, and are -ETIMEDOUT at the deadline. The first takes
 * `params`, gives the result if `ret` is set, and is -EPROTO if the browser refuses. The second
 * waits for one message. */
must_check int devtools_call(struct devtools *devtools, const char *method, json_t *params,
                             int64_t deadline, json_t **ret, struct error *err);
must_check int devtools_listen(struct devtools *devtools, int64_t deadline, struct error *err);
