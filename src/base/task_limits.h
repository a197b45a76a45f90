/* What both ends of POST /v1/repairs must agree on. */
#pragma once
#include "base/base.h"

#define TASK_FILE "repair.yaml"
/* Never part of a task: they hold other versions of its files, the withheld ones too. */
#define TASK_HISTORY_GLOBS "**/.git", "**/.hg", "**/.svn", "**/.jj", "**/__pycache__"
#define TASK_FILES_MAX 100000
#define TASK_SIZE_MAX (512 * MIB)
#define TASK_TOO_LARGE "%s takes the task past its limit of %d files and %zu MiB"
#define TASK_TAR_TYPE "application/x-tar"
#define TASK_SECONDS_MAX (24 * 60 * 60) /* for each of its time limits */
#define PATCHABLE_SIZE_MAX MIB
#define TOOLCHAINS_MAX 16
#define ATTEMPTS_DEFAULT 3
#define ATTEMPTS_MAX 20
#define CANDIDATES_AT_ONCE_MAX 8
