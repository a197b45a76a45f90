/* The search where a try costs a run of the project's own commands: ORACLE_TESTS and
 * ORACLE_COMMAND. */
#pragma once
#include "repair/proposer.h"

extern const struct proposer_ops project_search;
