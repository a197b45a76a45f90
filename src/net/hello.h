/* Finds the server's name in the first bytes of a TLS connection, which are untrusted. */
#pragma once
#include "net/address.h"

#define HELLO_MAX (32 * KIB) /* with its records' framing */

enum hello {
    HELLO_NOT_TLS,
    HELLO_PARTIAL,
    HELLO_MALFORMED,
    HELLO_WHOLE, /* the name is set, and empty if there was none */
};

enum hello hello_read(const uint8_t *data, size_t len, char ret_name[static HOST_NAME_SIZE]);
