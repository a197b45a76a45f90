#include "lab/guesses.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/random.h"

#include <arpa/inet.h>
#include <string.h>

#define IPV6_NETWORK_BYTES 8 /* the rest is one machine's to choose */

static const struct allowance {
    int64_t at_once, each_ms;
} allowances[] = {
    [GUESSER_AGENT] = { 100, 2000 },
    [GUESSER_ADDRESS] = { 400, 500 },
};

void guesses_init(struct guesses *guesses)
{
    pthread_mutex_init(&guesses->lock, NULL);
    random_bytes(&guesses->seed, sizeof(guesses->seed));
}

static size_t slot_of(uint64_t hash)
{
    return (hash ^ hash >> 32) % GUESS_SLOTS;
}

struct guesser guesser_of(const struct guesses *guesses, const char *address, const char *agent)
{
    struct in6_addr six;
    uint64_t hash = inet_pton(AF_INET6, address, &six) == 1 && !IN6_IS_ADDR_V4MAPPED(&six)
                        ? hash_mix(guesses->seed, &six, IPV6_NETWORK_BYTES)
                        : hash_mix(guesses->seed, address, strlen(address));
    return (struct guesser){ { [GUESSER_AGENT] = slot_of(hash_mix(hash, agent, strlen(agent))),
                               [GUESSER_ADDRESS] = slot_of(hash) } };
}

/* Needs the lock. */
static void charge(struct guesses *guesses, struct guesser who, int count)
{
    int64_t now = clock_ms();
    for (size_t kind = 0; kind < GUESSER_KINDS; kind++) {
        int64_t *full_at = &guesses->full_at[kind][who.slots[kind]];
        *full_at = MAX(*full_at, now) + count * allowances[kind].each_ms;
    }
}

bool guesses_take(struct guesses *guesses, struct guesser who)
{
    HOLD(&guesses->lock);
    for (size_t kind = 0; kind < GUESSER_KINDS; kind++) {
        const struct allowance *a = &allowances[kind];
        if (guesses->full_at[kind][who.slots[kind]] - clock_ms() > (a->at_once - 1) * a->each_ms)
            return false;
    }
    charge(guesses, who, 1);
    return true;
}

void guesses_give(struct guesses *guesses, struct guesser who, int count)
{
    HOLD(&guesses->lock);
    charge(guesses, who, -count);
}
