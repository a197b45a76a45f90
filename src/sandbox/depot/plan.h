/* Which of an earlier root's packs a new one goes on using. What it needs of the rest is uploaded
 * again, so that it never has many packs, nor much in them that is of no use to it. */
#pragma once
#include "base/base.h"

#define SMALL_PACKS_TOLERATED 8

struct pack_use {
    uint64_t weight, needed; /* of all its objects, and of those that the new root needs */
    uint32_t count;
    bool kept; /* the verdict */
};

must_check int depot_plan(struct pack_use *uses, size_t count, struct error *err);
