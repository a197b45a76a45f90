/* What both ends of POST /v1/repairs must agree on. */
#pragma once
#include "base/base.h"

#define TASK_FILE "repair.yaml"
#define TASK_FILES_MAX 10000
#define TASK_SIZE_MAX (32 * MIB)
#define ATTEMPTS_DEFAULT 3
#define ATTEMPTS_MAX 20
