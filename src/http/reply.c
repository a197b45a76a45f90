#include "http/reply.h"

#include <string.h>

static int add_text(llhttp_t *parser, const char *at, size_t len)
{
    struct http_reply *reply = parser->data;
    if (!reply->has_head)
        buf_add(&reply->head, at, len);
    return 0;
}

static int end_text(llhttp_t *parser)
{
    return add_text(parser, "", 1);
}

static int end_header(llhttp_t *parser)
{
    ((struct http_reply *)parser->data)->header_count++;
    return end_text(parser);
}

static int end_head(llhttp_t *parser)
{
    struct http_reply *reply = parser->data;
    reply->has_head = true;
    reply->status = parser->status_code;
    reply->length = parser->flags & F_CONTENT_LENGTH ? parser->content_length : HTTP_LENGTH_UNKNOWN;
    reply->keep_alive = llhttp_should_keep_alive(parser);
    return HPE_PAUSED;
}

static int add_body(llhttp_t *parser, const char *at, size_t len)
{
    struct http_reply *reply = parser->data;
    if (reply->piece_len == 0)
        reply->piece += at - reply->piece;
    else
        memmove(reply->piece + reply->piece_len, at, len);
    reply->piece_len += len;
    return 0;
}

static int end_message(llhttp_t *parser)
{
    ((struct http_reply *)parser->data)->has_ended = true;
    return HPE_PAUSED;
}

/* The reason is the one text that may be missing, so the first name ends it. */
static int add_name(llhttp_t *parser, const char *at, size_t len)
{
    struct http_reply *reply = parser->data;
    if (!reply->has_reason)
        end_text(parser);
    reply->has_reason = true;
    return add_text(parser, at, len);
}

static const llhttp_settings_t reply_callbacks = {
    .on_status = add_text,
    .on_header_field = add_name,
    .on_header_field_complete = end_text,
    .on_header_value = add_text,
    .on_header_value_complete = end_header,
    .on_headers_complete = end_head,
    .on_body = add_body,
    .on_message_complete = end_message,
};

void http_reply_begin(struct http_reply *reply)
{
    *reply = (struct http_reply){ .head = reply->head };
    reply->head.limit = HTTP_HEAD_MAX;
    buf_clear(&reply->head);
    llhttp_init(&reply->parser, HTTP_RESPONSE, &reply_callbacks);
    reply->parser.data = reply;
}

void http_reply_done(struct http_reply *reply)
{
    buf_done(&reply->head);
}

bool http_reply_next_header(const struct http_reply *reply, struct http_field *field)
{
    const char *previous = field->value ? field->value : buf_str(&reply->head);
    size_t at = (size_t)(previous - buf_str(&reply->head)) + strlen(previous) + 1;
    if (at >= reply->head.len)
        return false;
    field->name = reply->head.data + at;
    field->value = field->name + strlen(field->name) + 1;
    return true;
}

/* What llhttp lets through, but a client might read another way. */
static int check_head(const struct http_reply *reply, struct error *err)
{
    if (reply->parser.http_major != 1 || reply->status < 100 || reply->status > 999)
        return error_set(err, EPROTO, "the reply is not HTTP/1.0 or HTTP/1.1");
    if (reply->head.error || reply->header_count > HTTP_HEADERS_MAX)
        return error_set(err, EPROTO, "the reply has too many headers");
    if (reply->parser.content_length > INT64_MAX)
        return error_set(err, EPROTO, "the reply's Content-Length is too large");
    size_t texts = 0;
    for (const char *at = buf_str(&reply->head), *end = at + reply->head.len; at < end; at++) {
        if (*at == '\0')
            texts++;
        else if ((unsigned char)*at < ' ' && *at != '\t')
            return error_set(err, EPROTO, "the reply's head has a control character");
    }
    if (texts != (reply->header_count ? 2 * reply->header_count + 1 : 0))
        return error_set(err, EPROTO, "the reply's head has a NUL");
    for (struct http_field field = { 0 }; http_reply_next_header(reply, &field);) {
        if (!*field.name || strchr(field.name, ' '))
            return error_set(err, EPROTO, "a name of the reply's headers is empty or has a space");
        if (strcasecmp(field.name, "Transfer-Encoding") == 0 &&
            (strcasecmp(field.value, "chunked") != 0 || reply->length != HTTP_LENGTH_UNKNOWN))
            return error_set(err, EPROTO, "the reply has a Transfer-Encoding other than chunked");
    }
    return 0;
}

ssize_t http_reply_parse(struct http_reply *reply, char *data, size_t len, struct error *err)
{
    bool had_head = reply->has_head;
    reply->piece = data;
    reply->piece_len = 0;
    llhttp_errno_t result = llhttp_execute(&reply->parser, data, len);
    if (result == HPE_PAUSED) {
        len = (size_t)(llhttp_get_error_pos(&reply->parser) - data);
        llhttp_resume(&reply->parser);
    } else if (result != HPE_OK) {
        return error_set(err, EPROTO, "the reply is not HTTP: %s",
                         llhttp_get_error_reason(&reply->parser));
    }
    reply->framing_len = reply->piece_len > 0 ? 0 : reply->framing_len + len;
    if (reply->framing_len > HTTP_HEAD_MAX)
        return error_set(err, EPROTO, "the reply's head or trailers are over %zu bytes",
                         HTTP_HEAD_MAX);
    if (reply->has_head && !had_head && check_head(reply, err) < 0)
        return error_code(err);
    return (ssize_t)len;
}

bool http_reply_ends_with_close(const struct http_reply *reply)
{
    return reply->has_head && llhttp_message_needs_eof(&reply->parser);
}
