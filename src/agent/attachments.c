#include "agent/attachments.h"

#include "base/base64.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/transfer.h"

#include <inttypes.h>
#include <limits.h>

#define MEDIA_TYPE_MAX 127
#define IMAGE_SHOWN_MAX (5000 * 1000) /* in base64: the least that a provider takes */
#define TEXT_QUOTED_MAX (16 * KIB)
#define NOTE_MAX (TEXT_QUOTED_MAX + 2 * PATH_MAX)

static int decode(const json_t *file, struct buf *out, struct error *err)
{
    const json_t *data = json_object_get(file, "data");
    buf_clear(out);
    if (base64_decode(out, json_string_value(data), json_string_length(data), err) < 0)
        return error_wrap(err, "\"data\"");
    return buf_check(out, err);
}

/* ---- Checking. */

static bool one_line(const json_t *value, size_t max)
{
    const char *text = json_string_value(value);
    size_t len = json_string_length(value);
    for (size_t i = 0; i < len; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == 0x7f)
            return false;
    return len > 0 && len <= max;
}

static int check_fields(const json_t *file, struct error *err)
{
    const char *key, *name = json_text(file, "name");
    const json_t *value, *type = json_object_get(file, "media_type");
    if (!json_is_object(file))
        return error_set(err, EINVAL, "must be an object with \"name\" and \"data\"");
    json_object_foreach((json_t *)file, key, value)
        if (!streq(key, "name") && !streq(key, "media_type") && !streq(key, "data"))
            return error_set(err, EINVAL, "unknown field \"%.64s\"", key);
    if (!one_line(json_object_get(file, "name"), NAME_MAX) || strchr(name, '/') ||
        streq(name, ".") || streq(name, ".."))
        return error_set(err, EINVAL,
                         "\"name\" must be a file's name of 1 to %d bytes, with no directory and "
                         "no control character",
                         NAME_MAX);
    if (type && !json_is_null(type) &&
        (!one_line(type, MEDIA_TYPE_MAX) || !strchr(json_string_value(type), '/')))
        return error_set(err, EINVAL, "\"media_type\" must be of the form image/png");
    if (!json_is_string(json_object_get(file, "data")))
        return error_set(err, EINVAL, "\"data\" must be a string of base64");
    return 0;
}

static int too_large(struct error *err)
{
    return error_set(err, EFBIG, "a message's attachments may total %zu MiB",
                     ATTACHMENTS_BYTES_MAX / MIB);
}

int attachments_check(const json_t *attachments, struct error *err)
{
    if (attachments && !json_is_null(attachments) && !json_is_array(attachments))
        return error_set(err, EINVAL, "\"attachments\" must be a list");
    if (json_array_size(attachments) > ATTACHMENTS_MAX)
        return error_set(err, EFBIG, "a message may have %d attachments", ATTACHMENTS_MAX);
    cleanup(buf_done) struct buf bytes = { .limit = 2 * ATTACHMENTS_BYTES_MAX };
    size_t i, total = 0;
    const json_t *file;
    json_array_foreach(attachments, i, file) {
        if (json_string_length(json_object_get(file, "data")) > BASE64_LEN(ATTACHMENTS_BYTES_MAX))
            return too_large(err);
        if (check_fields(file, err) < 0 || decode(file, &bytes, err) < 0)
            return error_wrap(err, "attachments[%zu]", i);
        total += bytes.len;
        if (total > ATTACHMENTS_BYTES_MAX)
            return too_large(err);
        const char *name = json_text(file, "name");
        for (size_t k = 0; k < i; k++)
            if (streq(name, json_text(json_array_get(attachments, k), "name")))
                return error_set(err, EINVAL, "two attachments are named \"%s\"", name);
    }
    return 0;
}

/* ---- For the sandbox. */

static void path_of(const json_t *file, int64_t turn, char ret[static PATH_MAX])
{
    text_format(ret, PATH_MAX, ATTACHMENTS_DIRECTORY "/%" PRId64 "/%s", turn,
                json_text(file, "name"));
}

int attachments_place(struct sandbox *sandbox, const json_t *attachments, int64_t turn,
                      struct error *err)
{
    cleanup(buf_done) struct buf bytes = { .limit = 2 * ATTACHMENTS_BYTES_MAX };
    size_t i;
    const json_t *file;
    json_array_foreach(attachments, i, file) {
        char path[PATH_MAX];
        path_of(file, turn, path);
        if (decode(file, &bytes, err) < 0 ||
            sandbox_write_file(sandbox, path, buf_str(&bytes), bytes.len, 0644, err) < 0)
            return error_wrap(err, "attach %s", json_text(file, "name"));
    }
    return 0;
}

/* ---- For the model. */

/* By its bytes, since a provider refuses an image that is not what it is said to be. */
static const char *image_type(const struct buf *bytes)
{
    static const struct {
        const char *type;
        size_t at;
        const char *mark;
    } kinds[] = {
        { "image/png", 0, "\x89PNG\r\n\x1a\n" },
        { "image/jpeg", 0, "\xff\xd8\xff" },
        { "image/gif", 0, "GIF87a" },
        { "image/gif", 0, "GIF89a" },
        { "image/webp", 8, "WEBPVP8" },
    };
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (bytes->len > kinds[i].at && text_after(bytes->data + kinds[i].at, kinds[i].mark))
            return kinds[i].type;
    return NULL;
}

static int add_text(json_t *parts, const char *text, size_t len)
{
    return json_array_append_new(
        parts, json_pack("{ssso}", "type", "text", "text", json_lossy(text, len)));
}

static int add_file(json_t *parts, const json_t *file, int64_t turn, struct error *err)
{
    cleanup(buf_done) struct buf bytes = { .limit = 2 * ATTACHMENTS_BYTES_MAX },
                                 note = { .limit = NOTE_MAX };
    if (decode(file, &bytes, err) < 0)
        return error_code(err);
    const char *image = image_type(&bytes), *type = image ? image : json_text(file, "media_type");
    bool shown = image && BASE64_LEN(bytes.len) <= IMAGE_SHOWN_MAX;
    char path[PATH_MAX];
    path_of(file, turn, path);
    buf_addf(&note, "Attached: %s (%s%s%zu bytes)", path, type, *type ? ", " : "", bytes.len);
    if (image)
        buf_adds(&note, shown ? ":" : ", too large to show.");
    else if (bytes.len && bytes.len <= TEXT_QUOTED_MAX && strlen(bytes.data) == bytes.len &&
             utf8_valid(bytes.data, bytes.len))
        buf_addf(&note, ":\n%s", bytes.data);
    if (note.error || add_text(parts, note.data, note.len) < 0)
        return error_memory(err);
    if (shown &&
        json_array_append_new(parts, json_pack("{ss ss sO}", "type", "image", "media_type", image,
                                               "data", json_object_get(file, "data"))) < 0)
        return error_memory(err);
    return 0;
}

int attachments_content(const char *text, const json_t *attachments, int64_t turn, json_t **ret,
                        struct error *err)
{
    cleanup(json_done) json_t *parts = json_array();
    size_t i;
    const json_t *file;
    if ((*text || !json_array_size(attachments)) && add_text(parts, text, strlen(text)) < 0)
        return error_memory(err);
    json_array_foreach(attachments, i, file)
        if (add_file(parts, file, turn, err) < 0)
            return error_code(err);
    *ret = take_ptr(&parts);
    return 0;
}
