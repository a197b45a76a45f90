/* A challenge and a count, where a time would need clocks that agree and a memory of past seals. */
#include "base/text.h"
#include "link/internal.h"

#include <inttypes.h>
#include <sodium.h>

#define PURPOSE "bothy link 1" /* with the protocol's version */

static crypto_auth_hmacsha256_state keyed;
static struct node self;

int link_start(const char *operator_key, struct error *err)
{
    int found = cluster_find_node(cluster_node(), &self, err);
    if (found <= 0)
        return found < 0 ? found : error_set(err, ECOMM, "this node has lost its lease");
    unsigned char key[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&keyed, (const unsigned char *)operator_key, strlen(operator_key));
    crypto_auth_hmacsha256_update(&keyed, (const unsigned char *)PURPOSE, strlen(PURPOSE));
    crypto_auth_hmacsha256_final(&keyed, key);
    crypto_auth_hmacsha256_init(&keyed, key, sizeof(key));
    sodium_memzero(key, sizeof(key));
    return 0;
}

const struct node *link_self(void)
{
    return &self;
}

/* `texts` ends in NULL. */
static void digest(const char *const *texts, unsigned char ret[static crypto_auth_hmacsha256_BYTES])
{
    crypto_auth_hmacsha256_state state = keyed;
    for (; *texts; texts++)
        crypto_auth_hmacsha256_update(&state, (const unsigned char *)*texts, strlen(*texts) + 1);
    crypto_auth_hmacsha256_final(&state, ret);
}

static void prove(const struct channel *channel, const struct target *target, const char *claim,
                  char ret[static PROOF_SIZE])
{
    char place[96];
    unsigned char bytes[crypto_auth_hmacsha256_BYTES];
    text_format(place, sizeof(place), "%" PRId64 " %s %" PRIu64, channel->fence, channel->challenge,
                channel->count);
    digest((const char *[]){ place, target->method, target->path, target->query, claim, NULL },
           bytes);
    sodium_bin2hex(ret, PROOF_SIZE, bytes, sizeof(bytes));
}

void seal_make(struct channel *channel, const struct target *target, const char *claim,
               char ret[static SEAL_SIZE])
{
    char proof[PROOF_SIZE];
    prove(channel, target, claim, proof);
    channel->count++;
    text_format(ret, SEAL_SIZE, "%s %s", claim, proof);
}

bool seal_open(struct channel *channel, const struct target *target, const char *seal,
               char ret_claim[static SEAL_SIZE])
{
    char proof[PROOF_SIZE];
    char *space = text_copy(ret_claim, SEAL_SIZE, seal) ? strrchr(ret_claim, ' ') : NULL;
    if (!space || strlen(space + 1) != PROOF_SIZE - 1)
        return false;
    *space = '\0';
    prove(channel, target, ret_claim, proof);
    channel->count++;
    return sodium_memcmp(proof, space + 1, PROOF_SIZE) == 0;
}

void seal_welcome(const struct channel *channel, const char *nonce, char ret[static PROOF_SIZE])
{
    prove(channel, &(struct target){ "", "", "" }, nonce, ret);
}

uint64_t seal_hash(const char *scope, const char *subject)
{
    unsigned char bytes[crypto_auth_hmacsha256_BYTES];
    uint64_t hash;
    digest((const char *[]){ scope, subject, NULL }, bytes);
    memcpy(&hash, bytes, sizeof(hash));
    return hash ? hash : 1;
}
