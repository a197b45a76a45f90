/* The body of a structured frame: tagged values, each a tag, a length, any bytes and a NUL.
 * A tag may repeat. Readers skip tags that they do not know, and stop at anything malformed. */
#pragma once
#include "wire/channel.h"

struct field {
    uint32_t tag;
    const char *data; /* followed by a NUL */
    size_t len;
};

void field_add(struct buf *out, uint32_t tag, const void *data, size_t len);
void field_add_text(struct buf *out, uint32_t tag, const char *text); /* nothing for NULL */
void field_add_texts(struct buf *out, uint32_t tag, const char *const *texts);
void field_add_number(struct buf *out, uint32_t tag, uint64_t value); /* nothing for 0 */

/* Moves to the next field with `tag`; start with `field` zeroed. False when there is none. */
bool field_next(const struct frame *frame, uint32_t tag, struct field *field);
#define fields_foreach(name, frame, tag)                                                           \
    for (struct field name = { 0 }; field_next(frame, tag, &(name));)

const char *field_get_text(const struct frame *frame, uint32_t tag); /* NULL if absent */
uint64_t field_get_number(const struct frame *frame, uint32_t tag);  /* 0 if absent */

/* A field whose value is fields. */
static inline struct frame field_nested(const struct field *field)
{
    return (struct frame){ field->tag, field->data, field->len };
}

/* Adds `nested` as one field, and empties it. Its failure becomes `out`'s. */
void field_add_nested(struct buf *out, uint32_t tag, struct buf *nested);
