/* Labels, hosts and URLs. */
#include "base/text.h"
#include "preview/internal.h"

#include <ctype.h>

void preview_label(const struct preview_row *row, char ret[static PREVIEW_LABEL_SIZE])
{
    memset(ret, 0, PREVIEW_LABEL_SIZE);
    if (*row->name)
        text_copy(ret, PREVIEW_LABEL_SIZE, row->name);
    else
        text_format(ret, PREVIEW_LABEL_SIZE, "%u-%s-%s", row->port, row->sandbox, row->token);
}

void preview_hostname(const struct previews *previews, const char *label,
                      char ret[static PREVIEW_URL_SIZE])
{
    text_format(ret, PREVIEW_URL_SIZE, "%s.%s", label, previews->domain);
}

void preview_url(const struct previews *previews, const char *label,
                 char ret[static PREVIEW_URL_SIZE])
{
    bool implied = previews->port == (streq(previews->scheme, "https") ? 443 : 80);
    text_format(ret, PREVIEW_URL_SIZE, "%s://%s.%s%s%.0u", previews->scheme, label,
                previews->domain, implied ? "" : ":", implied ? 0 : previews->port);
}

bool address_parse(const struct previews *previews, const char *host,
                   char ret[static PREVIEW_LABEL_SIZE])
{
    size_t len = strcspn(host, ":"), domain_len = strlen(previews->domain);
    while (len > 0 && host[len - 1] == '.')
        len--;
    if (len <= domain_len || host[len - domain_len - 1] != '.' ||
        strncasecmp(host + len - domain_len, previews->domain, domain_len) != 0)
        return false;
    len -= domain_len + 1;
    memset(ret, 0, PREVIEW_LABEL_SIZE);
    if (len < PREVIEW_LABEL_SIZE && !memchr(host, '.', len))
        for (size_t i = 0; i < len; i++)
            ret[i] = (char)tolower((unsigned char)host[i]);
    return true;
}

bool preview_label_of(const struct previews *previews, const struct http_request *request,
                      char ret[static PREVIEW_LABEL_SIZE])
{
    const char *host = http_header(request, "Host");
    return host && address_parse(previews, host, ret);
}

bool label_parse(const char *label, uint16_t *ret_port, char ret_id[static ID_SIZE])
{
    size_t digits = strspn(label, DIGITS);
    if (digits == 0 || label[digits] != '-' || strcspn(label + digits + 1, "-") != ID_SIZE - 1)
        return false;
    *ret_port = (uint16_t)strtoul(label, NULL, 10);
    text_copy(ret_id, ID_SIZE, label + digits + 1);
    return id_valid(ret_id);
}

bool previews_sent(const struct previews *previews, const struct http_request *request)
{
    const char *origin = http_header(request, "Origin");
    if (!origin)
        return false;
    const char *slashes = strstr(origin, "://");
    char label[PREVIEW_LABEL_SIZE];
    /* Any page can have its origin sent as "null". */
    return slashes ? address_parse(previews, slashes + 3, label) : streq(origin, "null");
}
