/* Entries as E2B words them. What they are made from is the sandbox's word, of any type. */
#include "api/e2b/files.h"
#include "base/text.h"

#include <sys/stat.h>

/* The marks are those of Go's FileMode, in which E2B writes `permissions`. */
static const struct kind {
    const char *name, *mark, *type;
} kinds[] = {
    { "file", "", "FILE_TYPE_FILE" },
    { "directory", "d", "FILE_TYPE_DIRECTORY" },
    { "symlink", "L" },
    { "fifo", "p" },
    { "socket", "S" },
    { NULL, "Dc" },
};

static const struct kind *kind_named(const char *name)
{
    const struct kind *kind = kinds;
    while (kind->name && !streq(kind->name, name))
        kind++;
    return kind;
}

static unsigned mode_at(const json_t *entry, const char *field)
{
    return (unsigned)strtoul(json_text(entry, field), NULL, 8);
}

static json_t *permissions(const struct kind *kind, unsigned mode)
{
    char marks[8], bits[] = "rwxrwxrwx";
    text_format(marks, sizeof(marks), "%s%s%s%s", kind->mark, mode & S_ISUID ? "u" : "",
                mode & S_ISGID ? "g" : "", mode & S_ISVTX ? "t" : "");
    for (unsigned i = 0; bits[i]; i++)
        if (!(mode & (0400U >> i)))
            bits[i] = '-';
    return json_sprintf("%s%s", *marks ? marks : "-", bits);
}

/* NULL if it has none. */
static json_t *metadata_of(const json_t *entry)
{
    json_t *metadata = NULL, *value;
    const char *name;
    json_object_foreach(json_object_get(entry, "xattrs"), name, value) {
        const char *key = text_after(name, METADATA_PREFIX);
        if (!key || !json_is_string(value))
            continue;
        metadata = metadata ? metadata : json_object();
        json_object_set(metadata, key, value);
    }
    return metadata;
}

json_t *e2b_entry(const json_t *entry)
{
    const struct kind *kind = kind_named(json_text(entry, "type"));
    bool is_link = streq(json_text(entry, "type"), "symlink");
    const char *target = json_text(entry, "target_path");
    json_int_t size = json_int(entry, "size");
    /* Some file systems give a directory no size, and E2B's always has one. */
    if (size == 0 && streq(json_text(entry, "type"), "directory"))
        size = 4 * KIB;

    /* clang-format off */
    return json_pack("{s:s, s:s*, s:s, s:o, s:i, s:o, s:s, s:s, s:s, s:s*, s:o*, s:o*}",
        "name", json_text(entry, "name"),
        "type", (is_link ? kind_named(json_text(entry, "target_type")) : kind)->type,
        "path", json_text(entry, "path"),
        "size", json_sprintf("%" JSON_INTEGER_FORMAT, size),
        "mode", (int)(mode_at(entry, is_link ? "target_mode" : "mode") & 0777),
        "permissions", permissions(kind, mode_at(entry, "mode")),
        "owner", json_text(entry, "owner"),
        "group", json_text(entry, "group"),
        "modifiedTime", json_text(entry, "modified_at"),
        "symlinkTarget", !is_link ? NULL : *target ? target : json_text(entry, "target"),
        "isSymlink", is_link ? json_true() : NULL,
        "metadata", metadata_of(entry));
    /* clang-format on */
}
