/* File calls on a user's behalf. They have root's rights inside the sandbox, where it has a root:
 * the user only owns what they make, and has the home at which "~" and relative paths start. Paths
 * in replies are absolute. No program is started.
 *
 * Errors are those of tool.h and transfer.h, and -EKEYREJECTED for a user who is unknown. */
#pragma once
#include "sandbox/tools/tool.h"
#include "sandbox/transfer.h"

#include <limits.h>

struct behalf {
    struct sandbox *sandbox;
    const char *user; /* USER[:GROUP], names or numbers; NULL or "" for the sandbox's own */
};

/* As tool_call(), for "stat", "mkdir", "move" and "delete". Takes over `request`. */
must_check int files_call(const struct behalf *who, const char *tool, json_t *request, json_t **ret,
                          struct error *err);

/* Visits the detailed entries below `path`, hidden ones too, by name and each directory before its
 * contents. A `depth` of 1 gives its own. -EOVERFLOW past FILES_LISTED_MAX. */
#define FILES_LISTED_MAX 100000
typedef int files_visitor(void *context, const json_t *entry, struct error *err);
must_check int files_list(const struct behalf *who, const char *path, uint64_t depth,
                          files_visitor *visit, void *context, struct error *err);

/* A part of a file. Zeroed, it asks for the whole. */
struct file_range {
    uint64_t offset, length; /* a length of 0 is all the rest */
    bool from_end;           /* the last `length` bytes instead */
    uint64_t total;          /* the file's size */
};

/* As transfer_from_file(). `range` becomes the part that comes, which may be empty. */
must_check int files_download(const struct behalf *who, const char *path, struct file_range *range,
                              struct transfer **ret, struct error *err);

struct file_upload {
    const char *path;
    mode_t mode;
    const char *xattr_prefix; /* optional: the attributes whose names start so are replaced, */
    const json_t *xattrs;     /* by these strings, whose keys lack the prefix */
};

/* As transfer_to_file(). A file that is replaced becomes the user's too. */
must_check int files_upload(const struct behalf *who, const struct file_upload *upload,
                            char ret_path[static PATH_MAX], struct transfer **ret,
                            struct error *err);

/* As watch_start(). */
must_check int files_watch(const struct behalf *who, const json_t *request, struct watch **ret,
                           struct error *err);
