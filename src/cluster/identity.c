#include "base/fs.h"
#include "base/text.h"
#include "cluster/internal.h"

#include <inttypes.h>

#define IDENTITY_FILE "node"
#define IDENTITY_FORMAT "bothy node 1"

static bool parse(char *text, struct identity *ret)
{
    enum {
        FORMAT,
        NODE,
        CLUSTER,
        FILES,
        FENCE,
        LINES
    };
    const char *lines[LINES];
    for (int i = 0; i < LINES; i++)
        lines[i] = strsep(&text, "\n") ?: "";
    uint64_t fence;
    if (!streq(lines[FORMAT], IDENTITY_FORMAT) || !id_valid(lines[NODE]) ||
        !id_valid(lines[CLUSTER]) || !text_to_u64(lines[FENCE], INT64_MAX, &fence))
        return false;
    *ret = (struct identity){ .cluster.shared = streq(lines[FILES], "shared"),
                              .fence = (int64_t)fence };
    text_copy(ret->node, sizeof(ret->node), lines[NODE]);
    text_copy(ret->cluster.id, sizeof(ret->cluster.id), lines[CLUSTER]);
    return ret->cluster.shared || streq(lines[FILES], "local");
}

int identity_read(int dir_fd, struct identity *ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = 4 * KIB };
    /* Root reads it first, and the last daemon could have left a link to anything. */
    cleanup(fd_done) int fd =
        file_open_regular(dir_fd, IDENTITY_FILE, O_RDONLY | O_NOFOLLOW, NULL, err);
    if (fd < 0 || buf_read_all(&text, fd, err) < 0)
        return err->code == ENOENT ? 0 : error_code(err);
    if (!parse(text.data, ret))
        return error_set(err, ENOTSUP,
                         "daemon/" IDENTITY_FILE " is damaged, or was written by a newer bothy");
    return 1;
}

int identity_write(const struct identity *identity, struct error *err)
{
    char text[128];
    text_format(text, sizeof(text), IDENTITY_FORMAT "\n%s\n%s\n%s\n%" PRId64 "\n", identity->node,
                identity->cluster.id, identity->cluster.shared ? "shared" : "local",
                identity->fence);
    return file_replace(AT_FDCWD, IDENTITY_FILE, text, strlen(text), 0600, err);
}

int identity_place(char ret[static PLACE_SIZE], struct error *err)
{
    cleanup(buf_done) struct buf boot = { .limit = 64 };
    struct stat st;
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot, err) < 0)
        return error_code(err);
    if (stat(".", &st) < 0)
        return error_sys(err, "find the data directory");
    text_format(ret, PLACE_SIZE, "%.36s %ju %ju", buf_str(&boot), (uintmax_t)st.st_dev,
                (uintmax_t)st.st_ino);
    return 0;
}

static const char *mismatch(int dir, const struct identity *identity)
{
    bool on_postgres = *cluster_settings()->catalog;
    if (!identity)
        return on_postgres && faccessat(dir, "catalog.db", F_OK, 0) == 0
                   ? "has its catalog in SQLite: move that in with `bothy migrate`, and give the "
                     "node an empty data directory"
                   : NULL;
    if (!on_postgres)
        return "has its catalog in PostgreSQL: set catalog";
    if (identity->cluster.shared == cluster_is_shared())
        return NULL;
    return identity->cluster.shared ? "keeps its checkpoints and images in a bucket: set objects"
                                    : "keeps its checkpoints and images itself: leave objects out";
}

int cluster_check_data_dir(int data_fd, const char *path, struct error *err)
{
    cleanup(fd_done) int dir = openat(data_fd, "daemon", O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT ? 0 : error_sys(err, "open %s/daemon", path);
    struct identity identity;
    int found = identity_read(dir, &identity, err);
    if (found < 0)
        return error_wrap(err, "in %s", path);
    const char *why = mismatch(dir, found ? &identity : NULL);
    return why ? error_set(err, EINVAL, "%s %s", path, why) : 0;
}
