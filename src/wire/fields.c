#include "wire/fields.h"

#include <string.h>

void field_add(struct buf *out, uint32_t tag, const void *data, size_t len)
{
    struct frame_header header = { (uint32_t)len, tag };
    buf_add(out, &header, sizeof(header));
    buf_add(out, data, len);
    buf_addc(out, '\0');
}

void field_add_text(struct buf *out, uint32_t tag, const char *text)
{
    if (text)
        field_add(out, tag, text, strlen(text));
}

void field_add_texts(struct buf *out, uint32_t tag, const char *const *texts)
{
    for (; texts && *texts; texts++)
        field_add_text(out, tag, *texts);
}

void field_add_number(struct buf *out, uint32_t tag, uint64_t value)
{
    if (value)
        field_add(out, tag, &value, sizeof(value));
}

bool field_next(const struct frame *frame, uint32_t tag, struct field *field)
{
    size_t at = field->data ? (size_t)(field->data - frame->data) + field->len + 1 : 0;
    struct frame_header header;
    while (frame->len - at > sizeof(header)) {
        memcpy(&header, frame->data + at, sizeof(header));
        at += sizeof(header);
        if (header.len >= frame->len - at || frame->data[at + header.len] != '\0')
            return false;
        if (header.type == tag) {
            *field = (struct field){ tag, frame->data + at, header.len };
            return true;
        }
        at += (size_t)header.len + 1;
    }
    return false;
}

const char *field_get_text(const struct frame *frame, uint32_t tag)
{
    struct field field = { 0 };
    return field_next(frame, tag, &field) ? field.data : NULL;
}

uint64_t field_get_number(const struct frame *frame, uint32_t tag)
{
    struct field field = { 0 };
    uint64_t value = 0;
    if (field_next(frame, tag, &field) && field.len == sizeof(value))
        memcpy(&value, field.data, sizeof(value));
    return value;
}

void field_add_nested(struct buf *out, uint32_t tag, struct buf *nested)
{
    if (nested->error && !out->error)
        out->error = nested->error;
    field_add(out, tag, nested->data, nested->len);
    buf_clear(nested);
}
