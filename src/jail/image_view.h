/* An image as a plain directory, for a worker that compares files with it. */
#pragma once
#include "jail/jail.h"

/* Gives an ordinary user's worker power over that user's own files, whatever their modes. */
must_check int worker_take_power(const struct jail *jail, struct error *err);

/* Mounts the request's image read-only, in a mount namespace of the caller's own, and returns its
 * root; or the bare base, unless `with_layers`. Owners are as they are on disk. */
must_check int image_view_open(const struct jail *jail, const struct jail_request *request,
                               bool with_layers, struct error *err);
