#include "cluster/settings.h"

#include "base/text.h"

#include <ctype.h>

static int check_catalog(const char *text, struct error *err)
{
    if (text_after(text, "postgres://") || text_after(text, "postgresql://"))
        return 0;
    return error_set(err, EINVAL, "it must be like postgres://USER:PASSWORD@HOST/DATABASE");
}

static int check_objects(const char *text, struct error *err)
{
    const char *bucket = text_after(text, "s3://");
    if (bucket && *bucket && *bucket != '/')
        return 0;
    return error_set(err, EINVAL, "it must be like s3://BUCKET or s3://BUCKET/PREFIX");
}

static int check_name(const char *text, struct error *err)
{
    if (isalnum((unsigned char)*text) && text[strspn(text, NODE_NAME_CHARACTERS)] == '\0')
        return 0;
    return error_set(err, EINVAL,
                     "it must be letters, digits, '.', '_' and '-', and begin with none of the "
                     "last three");
}

static int check_address(const char *text, struct error *err)
{
    const char *colon = strrchr(text, ':');
    size_t len = *text == '[' ? 1 + strspn(text + 1, HEX_DIGITS "ABCDEF:.") + 1
                              : strspn(text, NODE_NAME_CHARACTERS);
    uint64_t port = 0;
    if (len == 0 || colon != text + len || (*text == '[' && colon[-1] != ']') ||
        !text_to_u64(colon + 1, UINT16_MAX, &port) || port == 0)
        return error_set(err, EINVAL, "it must be HOST:PORT, with an IPv6 host in brackets");
    if (address_is_wildcard(text))
        return error_set(err, EINVAL, "it must name this machine, as the other nodes reach it");
    return 0;
}

bool address_is_wildcard(const char *address)
{
    return text_after(address, "0.0.0.0:") || text_after(address, "[::]:");
}

static const struct {
    const char *variable;
    int (*check)(const char *text, struct error *err);
    size_t offset, size;
} texts[] = {
    [CLUSTER_CATALOG] = { "BOTHY_CATALOG", check_catalog,
                          offsetof(struct cluster_settings, catalog), STORE_URL_SIZE },
    [CLUSTER_OBJECTS] = { "BOTHY_OBJECTS", check_objects,
                          offsetof(struct cluster_settings, objects), STORE_URL_SIZE },
    [CLUSTER_NAME] = { "BOTHY_NODE_NAME", check_name, offsetof(struct cluster_settings, name),
                       NODE_NAME_SIZE },
    [CLUSTER_ADDRESS] = { "BOTHY_NODE_ADDRESS", check_address,
                          offsetof(struct cluster_settings, address), NODE_ADDRESS_SIZE },
};

int cluster_settings_set(struct cluster_settings *settings, enum cluster_text which,
                         const char *text, struct error *err)
{
    if (strlen(text) >= texts[which].size)
        return error_set(err, EINVAL, "it is longer than %zu characters", texts[which].size - 1);
    if (texts[which].check(text, err) < 0)
        return error_code(err);
    text_copy((char *)settings + texts[which].offset, texts[which].size, text);
    return 0;
}

int cluster_settings_finish(struct cluster_settings *settings, struct error *err)
{
    for (enum cluster_text which = 0; which < ARRAY_LEN(texts); which++) {
        char *value = getenv(texts[which].variable);
        if (!value || !*value)
            continue;
        if (cluster_settings_set(settings, which, value, err) < 0)
            return error_wrap(err, "%s", texts[which].variable);
        explicit_bzero(value, strlen(value)); /* unsetenv() alone leaves it in /proc/PID/environ */
        unsetenv(texts[which].variable);
    }
    if (*settings->objects && !*settings->catalog)
        return error_set(err, EINVAL, "the setting objects needs catalog too, on PostgreSQL");
    return 0;
}
