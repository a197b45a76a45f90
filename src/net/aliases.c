#include "net/aliases.h"

#include "base/hash.h"
#include "base/text.h"

#define RANGE 0xf0000000U
#define RANGE_MASK 0xf8000000U
#define GROWTH 16

struct alias {
    uint32_t address;
    char *name;
};

static const struct alias *find(const struct aliases *aliases, uint32_t address)
{
    for (size_t i = 0; i < aliases->count; i++)
        if (aliases->items[i].address == address)
            return &aliases->items[i];
    return NULL;
}

static struct alias *make_room(struct aliases *aliases)
{
    if (aliases->count == ALIASES_MAX) {
        struct alias *oldest = &aliases->items[aliases->oldest++ % ALIASES_MAX];
        free(oldest->name);
        return oldest;
    }
    if (aliases->count % GROWTH == 0) {
        struct alias *grown = reallocarray(aliases->items, aliases->count + GROWTH, sizeof(*grown));
        if (!grown)
            return NULL;
        aliases->items = grown;
    }
    return &aliases->items[aliases->count++];
}

int aliases_add(struct aliases *aliases, const char *name, struct in_addr *ret, struct error *err)
{
    uint32_t address = RANGE | ((uint32_t)hash_mix(HASH_START, name, strlen(name)) & ~RANGE_MASK);
    const struct alias *taken;
    while ((taken = find(aliases, address)) && !streq(taken->name, name))
        address = RANGE | ((address + 1) & ~RANGE_MASK);
    if (!taken) {
        cleanup(mem_done) char *copy = strdup(name);
        struct alias *alias = copy ? make_room(aliases) : NULL;
        if (!alias)
            return error_memory(err);
        *alias = (struct alias){ address, take_ptr(&copy) };
    }
    ret->s_addr = htonl(address);
    return 0;
}

void aliases_explain(const struct aliases *aliases, struct destination *to)
{
    uint32_t address = ntohl(to->address.s6_addr32[3]);
    if (!IN6_IS_ADDR_V4MAPPED(&to->address) || (address & RANGE_MASK) != RANGE)
        return;
    const struct alias *alias = find(aliases, address);
    to->forgotten = !alias;
    text_copy(to->name, sizeof(to->name), alias ? alias->name : "");
}

void aliases_done(struct aliases *aliases)
{
    while (aliases->count > 0)
        free(aliases->items[--aliases->count].name);
    mem_done(&aliases->items);
}
