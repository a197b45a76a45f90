/* The section `previews` of the settings: how a browser reaches this server. */
#pragma once
#include "base/yaml.h"

#define PREVIEW_DOMAIN_SIZE 190 /* what a host's name has left after a label */

struct preview_settings {
    char domain[PREVIEW_DOMAIN_SIZE]; /* in lower case; empty for localhost */
    bool https;
    uint32_t port; /* 0 for 443 with https, and else the one that the server listens on */
};

must_check int preview_settings_read(const struct yaml *node, struct preview_settings *ret,
                                     struct error *err);

/* Whether the `len` characters are 1 to 63 of a-z, 0-9 and '-', with no '-' at either end. */
bool dns_label_valid(const char *label, size_t len);
