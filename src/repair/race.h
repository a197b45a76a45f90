/* Proposes and judges, in rounds. A round's candidates each have a thread, which takes them through
 * the public checks; they meet the hidden ones one at a time, in the order that they get there. */
#pragma once
#include "repair/repair.h"

/* Adds to the repair's attempts. Returns 0 once the last is accepted; errors are a proposer's. A
 * round spends one of `options.attempts`, or one for each candidate that the hidden checks reject,
 * so more candidates never mean more probes of those. */
must_check int race_for_patch(struct repair *repair, struct error *err);
