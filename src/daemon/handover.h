/* Between the engine and the other nodes: its load, and the steps of a drain that moves it all. */
#pragma once
#include "cluster/member.h"
#include "sandbox/engine.h"

load_gauge handover_gauge; /* of the engine */

/* Before the first request. Another node's drain is then known at once, however brief it is. */
void handover_listen(void);

/* As a drain begins. Saves what it can while the sandboxes run, so that they stand still less. */
void handover_prepare(void *engine);

/* When the work is over. */
must_check int handover_evacuate(struct engine *engine, struct error *err);
