#pragma once
#define CONTEXT_SIZE_MAX (4 * MIB)
