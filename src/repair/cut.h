/* Drops the hunks that an accepted patch does not need. */
#pragma once
#include "repair/proposer.h"
#include "repair/task/load.h"

/* `winner` stays accepted: it only ever takes the changes and results of a smaller patch that was
 * itself judged in full. No proposer hears of those, so they may meet the hidden checks. Any
 * failure, and the end of its time, just ends the cutting. */
void cut_down(const struct run *run, const struct full_task *full, struct attempt *winner);
