/* What both ends of a build must agree on. */
#pragma once
#include "base/base.h"

#define DOCKERFILE_MAX MIB

/* The Dockerfile may lie outside the context, or be ignored in it, so the CLI adds it to the
 * archive under this name, which COPY does not see. */
#define DOCKERFILE_MEMBER ".bothy.Dockerfile"
