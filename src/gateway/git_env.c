#include "gateway/git_env.h"

#include "base/text.h"

void git_env_redirect(json_t *env, const char *prefix, const char *url)
{
    unsigned long count = strtoul(json_text(env, "GIT_CONFIG_COUNT"), NULL, 10);
    char key[48], value[48];
    text_format(key, sizeof(key), "GIT_CONFIG_KEY_%lu", count);
    text_format(value, sizeof(value), "GIT_CONFIG_VALUE_%lu", count);
    if (json_object_set_new(env, key, json_sprintf("url.%s.insteadOf", url)) == 0 &&
        json_object_set_new(env, value, json_string(prefix)) == 0)
        json_object_set_new(env, "GIT_CONFIG_COUNT", json_sprintf("%lu", count + 1));
}
