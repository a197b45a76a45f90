/* The bridge's routes that need a network, which sandboxes do not have. */
#include "api/route.h"

int handle_mount(maybe_unused struct call *call, struct error *err)
{
    return error_set(err, EPROTONOSUPPORT,
                     "this server cannot mount buckets: copy the files in with hydrate");
}
