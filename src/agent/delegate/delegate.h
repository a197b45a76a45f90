/* Handing tasks to coding programs: see docs/delegate.md. Each is an agent of `delegate_kind`, and
 * an orchestrator is any agent whose spec has `delegates`. */
#pragma once
#include "agent/spec.h"
#include "agent/tool.h"

extern const struct agent_tool delegate_tool;

spec_checker delegates_check; /* of a spec's `delegates` */
spec_checker delegate_check_program;
