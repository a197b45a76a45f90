/* Directory trees to and from uncompressed tar streams. Names are bytes: nothing here converts
 * them, and nothing looks up a user. Both directions block, and are safe from any thread. */
#pragma once
#include "base/buf.h"

#include <sys/types.h>

#define TAR_DEPTH_MAX 256 /* directories within directories, when packing */

extern const char tar_end_marker[1024];

/* Takes all of a piece and returns 0, or fails. */
typedef int tar_sink(void *context, const void *data, size_t len, struct error *err);

/* Returns the length of the next piece, which stays valid until the next call; 0 at the end. */
typedef ssize_t tar_source(void *context, const char **ret, struct error *err);

enum tar_choice {
    TAR_TAKE,
    TAR_LEAVE,
    TAR_SEARCH, /* leave out the directory, but ask about what is in it */
};

struct tar_file {
    const char *path, *data;
    size_t len;
    mode_t mode; /* with S_IFLNK, `data` is a symlink's target, and ends in a NUL */
    time_t mtime;
};

struct tar_options {
    /* Shell patterns, anchored at the root; `*` matches "/" too, as in tar. A directory that
     * matches takes its contents with it. */
    const char *const *excludes;
    size_t exclude_count;

    /* Optional, and asked about each path ("a/b") that is not excluded. */
    enum tar_choice (*choose)(void *context, const char *path, bool is_directory);
    void *context;

    /* Optional: files from memory, which come last. With these, `dir_fd` may be -1. */
    const struct tar_file *extras;
    size_t extra_count;

    /* Optional: yet more of those, one at a time. Returns 1 with the next, or 0 at the end. */
    int (*next)(void *context, struct tar_file *ret, struct error *err);

    /* Optional: the root is packed as "./NAME", and may then be a file that is open to read. */
    const char *root_name;
};

/* Packs what is below `dir_fd` (borrowed; O_PATH will do) as "./", "./a", "./dir/", in the order of
 * names. Symlinks are not followed, each name of a hard-linked file is a full file, and special
 * files are left out unopened. `options` may be NULL. The sink's error comes back unchanged. After
 * a failure the stream lacks its end marker, so tar_unpack() will not take it for whole. */
must_check int tar_pack(int dir_fd, const struct tar_options *options, tar_sink *sink,
                        void *context, struct error *err);

/* Returns room for the `len` bytes of a member, whose `data` is NULL; or NULL, with `err` filled.
 */
typedef char *tar_place(void *context, const struct tar_file *member, struct error *err);

/* Reads the files and symlinks of an untrusted archive into memory, and the source to its end.
 * Names are not checked. -EINVAL for a damaged or truncated archive, or a hard link. */
must_check int tar_read(tar_source *source, tar_place *place, void *context, struct error *err);

/* There is no "unlimited": zero allows nothing. */
struct tar_limits {
    uint64_t bytes;   /* the sizes of all files together, holes included */
    uint64_t entries; /* members, and directories that they imply */
};

/* Unpacks an untrusted archive over `dir_fd` (borrowed; O_PATH will do), reading the source to its
 * end. A member replaces what has its name once it is complete; all else stays, and so do the
 * members before a failure. Modes (less setuid and setgid) and mtimes are kept, except for those of
 * `dir_fd` itself; owners are not. No symlink is followed, so nothing outside is ever written.
 *   -EINVAL     a damaged or truncated archive, a special file, or a name that is absolute, has
 *               "..", or leads through a symlink
 *   -EFBIG      past a limit
 *   -ENOTEMPTY  a file would replace a directory that holds something
 * The source's error and the file system's come back unchanged. */
must_check int tar_unpack(int dir_fd, const struct tar_limits *limits, tar_source *source,
                          void *context, struct error *err);

/* How members are placed in a whole root file system. */
struct tar_root {
    bool is_layer;      /* of an OCI image: whiteouts are applied, and a member replaces anything */
    const char *below;  /* optional: the directory that names are relative to, made if need be */
    bool sole_member;   /* `below` is instead the name that the archive's one file gets */
    uint32_t strip;     /* how many leading components each name loses */
    const mode_t *mode; /* optional: for every file and directory */
    enum {
        TAR_OWNERS_IGNORED,
        TAR_OWNERS_KEPT, /* an id past 65535 becomes nobody's */
        TAR_OWNERS_GIVEN,
    } owners;
    uid_t uid;
    gid_t gid;
};

/* Like tar_unpack(), over "/": the caller must have been confined to the tree that it means to
 * change. Symlinks and absolute names therefore resolve inside it. Setuid, setgid and FIFOs are
 * kept; devices and all extended attributes are left out. What it uses is taken off `left`. */
must_check int tar_unpack_root(const struct tar_root *how, struct tar_limits *left,
                               tar_source *source, void *context, struct error *err);
