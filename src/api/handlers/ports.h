#pragma once
#include "api/call.h"

/* The previews and tunnels of the sandbox with this id, as an array. */
must_check int describe_ports(const struct call *call, const char *id, json_t **ret,
                              struct error *err);
