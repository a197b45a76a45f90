#include "lab/guesses.h"

#include "base/hash.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <inttypes.h>

#define IPV6_NETWORK_BYTES 8 /* the rest is one machine's to choose */

struct guesser guesser_of(const char *address, const char *agent)
{
    struct in6_addr six;
    char network[INET6_ADDRSTRLEN];
    if (inet_pton(AF_INET6, address, &six) == 1 && !IN6_IS_ADDR_V4MAPPED(&six)) {
        memset(six.s6_addr + IPV6_NETWORK_BYTES, 0, sizeof(six) - IPV6_NETWORK_BYTES);
        address = inet_ntop(AF_INET6, &six, network, sizeof(network));
    }
    struct guesser who = { { [GUESSER_AGENT] = { 100, 2000 }, [GUESSER_ADDRESS] = { 400, 500 } } };
    text_format(who.rates[GUESSER_ADDRESS].name, COUNTER_NAME_SIZE, "guesses:%s", address);
    text_format(who.rates[GUESSER_AGENT].name, COUNTER_NAME_SIZE, "guesses:%s:%" PRIx64, address,
                hash_mix(HASH_START, agent, strlen(agent)));
    return who;
}
