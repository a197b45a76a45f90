/* What the rows of tool_list name. */
#pragma once
#include "sandbox/tools/tool.h"

tool_runner builtin_run;
tool_runner git_clone, git_status, git_diff, git_commit, git_push;
