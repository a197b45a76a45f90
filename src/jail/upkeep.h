/* The requests that pause a sandbox, measure it and stop it from writing.
 *
 * They are safe whatever the daemon sends: the id names only a record and a directory of the jail's
 * own, they act only on the processes in that record's namespace, and they can give those no more
 * than a start could. */
#pragma once
#include "jail/jail.h"

/* Sends the reply. All but JAIL_GAUGE are for a worker, which must exit next. */
void upkeep_run(const struct jail *jail, const struct jail_request *request, int socket);
