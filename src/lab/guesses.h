/* Limits guessing at codes. A whole room may share an address, and even a kind of browser, so each
 * has an allowance that covers a room's slips, and people who get in add to it. One program that
 * keeps guessing uses up its own, and leaves the address's to the rest. */
#pragma once
#include "base/lock.h"

#define GUESS_SLOTS 4096 /* those who hash to one share its allowance */

enum {
    GUESSER_AGENT, /* an address and a User-Agent */
    GUESSER_ADDRESS,
    GUESSER_KINDS,
};

struct guesses {
    pthread_mutex_t lock;
    uint64_t seed;
    int64_t full_at[GUESSER_KINDS][GUESS_SLOTS]; /* when the allowance is whole again */
};

struct guesser {
    size_t slots[GUESSER_KINDS];
};

void guesses_init(struct guesses *guesses);
struct guesser guesser_of(const struct guesses *guesses, const char *address, const char *agent);

/* False, taking nothing, if there is none left. */
bool guesses_take(struct guesses *guesses, struct guesser who);
void guesses_give(struct guesses *guesses, struct guesser who, int count);
