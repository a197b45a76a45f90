#include "sandbox/depot/plan.h"

#include "sandbox/depot/pack.h"

struct candidate {
    uint64_t needed;
    size_t at;
};

static int by_need(const void *a, const void *b)
{
    const struct candidate *x = a, *y = b;
    return (x->needed > y->needed) - (x->needed < y->needed);
}

/* The smallest are merged, up to the last that is no larger than all before it. So an object that
 * is uploaded again lands in a pack twice the size, which cannot happen often; and the packs that
 * stay double in size from one to the next, so there cannot be many. */
static size_t count_to_merge(const struct candidate *small, size_t count)
{
    size_t merged = 0;
    uint64_t before = 0;
    for (size_t i = 0; i < count && (before < PACK_FULL || merged == 0);
         before += small[i++].needed)
        if (small[i].needed <= before)
            merged = i + 1;
    return merged;
}

int depot_plan(struct pack_use *uses, size_t count, struct error *err)
{
    cleanup(mem_done) struct candidate *small = calloc(count + 1, sizeof(*small));
    if (!small)
        return error_memory(err);
    size_t small_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct pack_use *use = &uses[i];
        use->kept = use->needed > 0 && use->needed * 2 >= use->weight;
        if (use->kept && use->weight < PACK_FULL / 2 && use->count < PACK_ENTRIES_MAX / 2)
            small[small_count++] = (struct candidate){ use->needed, i };
    }
    if (small_count < SMALL_PACKS_TOLERATED)
        return 0;
    qsort(small, small_count, sizeof(*small), by_need);
    for (size_t i = count_to_merge(small, small_count); i-- > 0;)
        uses[small[i].at].kept = false;
    return 0;
}
