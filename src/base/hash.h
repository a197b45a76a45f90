/* FNV-1a: quick, and no defence against anybody who chooses the input. */
#pragma once
#include "base/base.h"

#define HASH_START 0xcbf29ce484222325U

static inline uint64_t hash_mix(uint64_t hash, const void *data, size_t len)
{
    for (const uint8_t *byte = data; len > 0; len--)
        hash = (hash ^ *byte++) * 0x100000001b3;
    return hash;
}
