#pragma once
#include "cli/ask.h"

/* The id, as a JSON string, of a checkpoint that is given as an id or as SANDBOX:NAME. */
must_check int checkpoint_id(const struct endpoint *server, const char *given, json_t **ret,
                             struct error *err);
