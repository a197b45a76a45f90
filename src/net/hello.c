#include "net/hello.h"

#include <string.h>

#define RECORD_FIRST 20
#define RECORD_HANDSHAKE 22
#define RECORD_LAST 23
#define VERSION_MAJOR 3
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM 34
#define SERVER_NAME 0

/* Reading past the end sticks in `overrun`, and gives zeros. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static struct reader take(struct reader *from, size_t len)
{
    from->overrun |= len > from->left;
    len = from->overrun ? 0 : len;
    struct reader part = { from->at, len, from->overrun };
    from->at += len;
    from->left = from->overrun ? 0 : from->left - len;
    return part;
}

static size_t take_number(struct reader *from, size_t size)
{
    size_t number = 0;
    for (struct reader digits = take(from, size); digits.left > 0; digits.left--)
        number = number << 8 | *digits.at++;
    return number;
}

static struct reader take_vector(struct reader *from, size_t length_size)
{
    return take(from, take_number(from, length_size));
}

static bool read_name(struct reader extension, char ret[static HOST_NAME_SIZE])
{
    struct reader list = take_vector(&extension, 2);
    take(&list, 1); /* the kind of name, of which there is one */
    struct reader name = take_vector(&list, 2);
    char text[HOST_NAME_SIZE + 1] = "";
    if (name.overrun || list.left > 0 || name.left >= sizeof(text))
        return false;
    memcpy(text, name.at, name.left);
    return strlen(text) == name.left && name_parse(text, ret);
}

static enum hello read_body(struct reader body, char ret[static HOST_NAME_SIZE])
{
    take(&body, VERSION_AND_RANDOM);
    take_vector(&body, 1); /* the session */
    take_vector(&body, 2); /* ciphers */
    take_vector(&body, 1); /* compression */
    struct reader extensions = body.left > 0 ? take_vector(&body, 2) : body;
    *ret = '\0';
    while (extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct reader extension = take_vector(&extensions, 2);
        if (type == SERVER_NAME && (*ret || !read_name(extension, ret)))
            return HELLO_MALFORMED;
    }
    return extensions.overrun ? HELLO_MALFORMED : HELLO_WHOLE;
}

enum hello hello_read(const uint8_t *data, size_t len, char ret_name[static HOST_NAME_SIZE])
{
    if ((len > 0 && (data[0] < RECORD_FIRST || data[0] > RECORD_LAST)) ||
        (len > 1 && data[1] != VERSION_MAJOR))
        return HELLO_NOT_TLS;
    /* A hello may be cut into any number of records. */
    uint8_t joined[HELLO_MAX];
    size_t joined_len = 0;
    for (struct reader records = { data, MIN(len, HELLO_MAX) };;) {
        size_t type = take_number(&records, 1);
        take(&records, 2);
        struct reader record = take_vector(&records, 2);
        if (record.overrun)
            return len < HELLO_MAX ? HELLO_PARTIAL : HELLO_MALFORMED;
        if (type != RECORD_HANDSHAKE)
            return HELLO_MALFORMED;
        memcpy(joined + joined_len, record.at, record.left);
        joined_len += record.left;

        struct reader message = { joined, joined_len };
        size_t kind = take_number(&message, 1);
        struct reader body = take_vector(&message, 3);
        if (!body.overrun)
            return kind == CLIENT_HELLO ? read_body(body, ret_name) : HELLO_MALFORMED;
    }
}
