/* Limits guessing at codes. A whole room may share an address, and even a kind of browser, so each
 * has an allowance that covers a room's slips, and people who get in add to it. One program that
 * keeps guessing uses up its own, and leaves the address's to the rest. */
#pragma once
#include "catalog/counters.h"

enum {
    GUESSER_AGENT, /* an address and a User-Agent */
    GUESSER_ADDRESS,
    GUESSER_KINDS,
};

struct guesser {
    struct rate rates[GUESSER_KINDS];
};

struct guesser guesser_of(const char *address, const char *agent);
