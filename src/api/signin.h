/* The tokens of the console's links and sessions. Each has the rights of the key that it came from,
 * but cannot put off its own end. */
#pragma once
#include "api/api.h"
#include "catalog/signins.h"

#define SIGNIN_LINK_S (15 * 60)
#define SIGNIN_PATH_SIZE 80

/* What `token` claims to be: SIGNIN_NONE if it has neither form. */
struct signin signin_of(const struct api *api, const char *token);

/* A new link for the operator, from its first slash on. */
must_check int signin_operators_link(const struct api *api, char ret[static SIGNIN_PATH_SIZE],
                                     struct error *err);
