#include "guest/environment.h"

#include <string.h>

struct environment environment_make(void)
{
    /* Not zeroed: only the pages in use should be touched. */
    struct environment env = { malloc((VARIABLES_MAX + 1) * sizeof(char *)) };
    if (env.items)
        env.items[0] = NULL;
    return env;
}

void environment_done(struct environment *env)
{
    mem_done(&env->items);
}

static size_t index_of(const struct environment *env, const char *item)
{
    size_t len = strcspn(item, "="), at = 0;
    while (at < env->count &&
           !(strncmp(env->items[at], item, len) == 0 && strchr("=", env->items[at][len])))
        at++;
    return at;
}

const char *environment_find(const struct environment *env, const char *item)
{
    return env->items[index_of(env, item)];
}

void environment_put(struct environment *env, const char *item)
{
    size_t at = index_of(env, item);
    if (at == VARIABLES_MAX) {
        env->overflowed = true;
        return;
    }
    env->items[at] = item;
    if (at == env->count)
        env->items[++env->count] = NULL;
}

void environment_apply(struct environment *env, const char *item)
{
    if (strchr(item, '=')) {
        environment_put(env, item);
        return;
    }
    size_t at = index_of(env, item);
    if (at < env->count)
        memmove(env->items + at, env->items + at + 1, (env->count-- - at) * sizeof(char *));
}
