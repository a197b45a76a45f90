#include "preview/settings.h"

#include "base/text.h"

#define LABEL_MAX 63

bool dns_label_valid(const char *label, size_t len)
{
    return len > 0 && len <= LABEL_MAX && label[0] != '-' && label[len - 1] != '-' &&
           strspn(label, LOWERCASE DIGITS "-") >= len;
}

static bool domain_valid(const char *domain)
{
    for (size_t len; dns_label_valid(domain, len = strcspn(domain, ".")); domain += len + 1)
        if (domain[len] == '\0')
            return strspn(domain, DIGITS) < len; /* else it is an address */
    return false;
}

int preview_settings_read(const struct yaml *node, struct preview_settings *ret, struct error *err)
{
    static const char *const keys[] = { "domain", "scheme", "port", NULL };
    const char *domain = "localhost", *scheme = "http";
    if (yaml_check_keys(node, keys, err) < 0 ||
        yaml_text(yaml_get(node, "domain"), &domain, err) < 0 ||
        yaml_text(yaml_get(node, "scheme"), &scheme, err) < 0 ||
        yaml_u32(yaml_get(node, "port"), 1, UINT16_MAX, &ret->port, err) < 0)
        return error_code(err);
    if (!domain_valid(domain) || !text_copy(ret->domain, sizeof(ret->domain), domain))
        return yaml_error(yaml_get(node, "domain"), err,
                          "domain must be a name in lower case, like previews.example.net, of up "
                          "to %d characters",
                          PREVIEW_DOMAIN_SIZE - 1);
    ret->https = streq(scheme, "https");
    if (!ret->https && !streq(scheme, "http"))
        return yaml_error(yaml_get(node, "scheme"), err, "scheme must be http or https");
    return 0;
}
