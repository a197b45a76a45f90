#pragma once
#include "cli/client/ask.h"

/* The id, as a JSON string, of a checkpoint that is given as an id or as SANDBOX:NAME. */
must_check int checkpoint_id(const struct endpoint *server, const char *given, json_t **ret,
                             struct error *err);

/* Saves the answer's body at `path`, whole or not at all and closed to others, or prints it if that
 * is "-". `ret` gets {"bytes"}. */
must_check int download(const struct endpoint *server, const struct call_request *request,
                        const char *path, bool prints_json, json_t **ret, struct error *err);
