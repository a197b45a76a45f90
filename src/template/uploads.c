#include "template/uploads.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "sandbox/usage/disk.h"

#define HASH_DIGITS 64

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int open_store(const char *tenant, const char *hash, struct error *err)
{
    if (strlen(hash) != HASH_DIGITS || strspn(hash, HEX_DIGITS) != HASH_DIGITS)
        return error_set(err, EINVAL, "a hash of files is %d hex digits", HASH_DIGITS);
    char path[TENANT_SIZE + 16];
    text_format(path, sizeof(path), "uploads.1/%s", tenant);
    if (dir_make(AT_FDCWD, path, 0700, err) < 0)
        return error_code(err);
    int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "open %s", path) : fd;
}

int upload_open(const char *tenant, const char *hash, struct error *err)
{
    cleanup(fd_done) int store = open_store(tenant, hash, err);
    int fd = store < 0 ? store : file_open_regular(store, hash, O_RDONLY, NULL, err);
    if (fd >= 0)
        futimens(fd, NULL);
    return fd;
}

/* Returns 1 if it removed one, and 0 if there was no need. */
static int evict_one(int store, uint64_t room, struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(store, ".");
    if (!dir)
        return error_sys(err, "list the uploads");
    char oldest[NAME_MAX + 1] = "";
    time_t used = 0;
    uint64_t bytes = 0, count = 0;
    dir_foreach(entry, dir) {
        struct stat st;
        if (fstatat(store, entry->d_name, &st, 0) < 0)
            return error_sys(err, "look at an upload");
        bytes += (uint64_t)st.st_size;
        if (count++ == 0 || st.st_mtime < used) {
            used = st.st_mtime;
            text_copy(oldest, sizeof(oldest), entry->d_name);
        }
    }
    if (bytes <= room && count < UPLOADS_KEPT)
        return 0;
    return unlinkat(store, oldest, 0) < 0 ? error_sys(err, "remove an upload") : 1;
}

static int publish(int fd, int store, const char *hash, uint64_t room, struct error *err)
{
    HOLD(&lock);
    unlinkat(store, hash, 0);
    for (int r; (r = evict_one(store, room, err)) != 0;)
        if (r < 0)
            return r;
    char self[32];
    text_format(self, sizeof(self), "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, self, store, hash, AT_SYMLINK_FOLLOW) < 0)
        return error_sys(err, "keep the upload");
    return 0;
}

int upload_store(struct engine *engine, const char *tenant, const char *hash, uint64_t room,
                 tar_source *source, void *context, struct error *err)
{
    cleanup(fd_done) int store = open_store(tenant, hash, err);
    if (store < 0 || disk_check_room(engine, tenant, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = openat(store, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "make a file for the upload");
    const char *piece = NULL;
    for (ssize_t len; (len = source(context, &piece, err)) != 0;)
        if (len < 0 || disk_check_reserve(engine, err) < 0 ||
            fd_write_all(fd, piece, (size_t)len, err) < 0)
            return error_code(err);
    return fsync(fd) < 0 ? error_sys(err, "sync the upload") : publish(fd, store, hash, room, err);
}
