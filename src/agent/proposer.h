/* `bothy repair --agent`: a proposer that is an agent. It works in a fork of what evaluations fork,
 * which has no network and none of the withheld files, and is told only what a briefing holds. */
#pragma once
#include "agent/turn.h"
#include "repair/proposer.h"

/* Its context is the server's struct agents. */
extern const struct proposer_ops agent_proposer;

/* Of the agents that it makes, which last as long as their repair. */
extern const struct agent_kind repair_kind;
