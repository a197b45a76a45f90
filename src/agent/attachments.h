/* Files that come with a message: [{"name", "media_type"?, "data": base64}]. All are put in the
 * sandbox, outside the workspace and so outside any diff. Images are also shown to the model, and
 * short texts are quoted to it. Everywhere here, NULL is an empty list. */
#pragma once
#include "sandbox/sandbox.h"

#define ATTACHMENTS_MAX 16
#define ATTACHMENTS_BYTES_MAX (16 * MIB)      /* of one message's, decoded */
#define ATTACHMENTS_DIRECTORY "/tmp/attached" /* then the turn's number, then the name */

/* For what a user gave, before it is stored. -EINVAL, or -EFBIG past a limit. */
must_check int attachments_check(const json_t *attachments, struct error *err);

/* Writes the files. It may be done again. */
must_check int attachments_place(struct sandbox *sandbox, const json_t *attachments, int64_t turn,
                                 struct error *err);

/* The `content` of a `prompt` event: `text`, where each file is, and what a model can read of it.
 */
must_check int attachments_content(const char *text, const json_t *attachments, int64_t turn,
                                   json_t **ret, struct error *err);
