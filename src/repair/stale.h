/* Finds checks that run what the set-up built, and so can see no patch. */
#pragma once
#include "repair/evaluate.h"

#define STALE_WARNING                                                                              \
    "the checks give the same results with every patchable file spoilt, so they seem to run what " \
    "the set-up built; put the build in the test command, as in --test \"make && ./check\", or "   \
    "for a `command` in `build`"

/* Takes one more evaluation, if the set-up saw the source. A guess, fit only for a warning: checks
 * that fail in silence look the same. False if it cannot tell. */
bool stale_suspected(const struct run *run, const struct task *task,
                     const struct evaluation *baseline);
