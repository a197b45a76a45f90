/* A lasting server keeps set-ups as checkpoints. A private one exports them, each to a file that is
 * named by its key, appears whole or not at all, and is verified as it is imported. */
#include "base/fs.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "catalog/setups.h"
#include "repair/setup/setup.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "wire/jail.h"

#include <stdio.h>

#define LOCK_FILE "setups.lock"
#define DRAFT_SUFFIX ".draft"
#define DRAFT_ABANDONED_MS (INT64_C(60) * 60 * 1000)
#define PIECE_SIZE (256 * KIB)
#define IMPORT_ALLOWED ((struct tar_limits){ .bytes = 64 * GIB, .entries = 10000000 })

static int cache_dir = -1;

int setup_cache_open(const char *dir, struct error *err)
{
    if (dir_make(AT_FDCWD, dir, 0700, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = open(dir, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (geteuid() == 0 && fchown(fd, ID_DAEMON, ID_DAEMON) < 0) ||
        faccessat(fd, ".", W_OK, 0) < 0)
        return error_sys(err, "open %s", dir);
    cache_dir = take_fd(&fd);
    return 0;
}

/* Each key has a byte of one file. Locks on open files work between threads as between servers. */
int setup_cache_lock(const struct run *run, const char *key, struct error *err)
{
    uint64_t hash =
        hash_mix(hash_mix(HASH_START, run->tenant, strlen(run->tenant)), key, strlen(key));
    struct flock lock = { .l_type = F_WRLCK, .l_start = (off_t)(hash >> 2), .l_len = 1 };
    int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    cleanup(fd_done) int fd = openat(cache_dir, LOCK_FILE, flags, 0600);
    if (fd < 0 && (fd = open(LOCK_FILE, flags, 0600)) < 0)
        return error_sys(err, "open " LOCK_FILE);
    for (bool told = false; fcntl(fd, F_OFD_SETLK, &lock) < 0; told = true) {
        if (errno != EAGAIN && errno != EACCES)
            break; /* without locks, the worst is that the work is done twice */
        if (!told)
            run_progress(run, "set-up: waiting for another run, which is doing the same");
        if (run_check(run, err) < 0)
            return error_code(err);
        sleep_ms(RUN_POLL_MS / 4);
    }
    return take_fd(&fd);
}

struct stream {
    const struct run *run;
    int fd;
    char *piece;
};

static ssize_t read_piece(void *context, const char **ret, struct error *err)
{
    const struct stream *stream = context;
    if (run_check(stream->run, err) < 0)
        return error_code(err);
    ssize_t len = read(stream->fd, stream->piece, PIECE_SIZE);
    *ret = stream->piece;
    return len < 0 ? error_sys(err, "read") : len;
}

static int get_file(const struct run *run, const char *key, struct checkpoint **ret,
                    struct error *err)
{
    cleanup(fd_done) int fd = file_open_regular(cache_dir, key, O_RDONLY, NULL, err);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    futimens(fd, NULL);
    cleanup(mem_done) char *piece = malloc(PIECE_SIZE);
    struct checkpoint_upload upload = { run->tenant, read_piece, &(struct stream){ run, fd, piece },
                                        IMPORT_ALLOWED };
    return piece ? checkpoint_import(run->engine, &upload, ret, err) : error_memory(err);
}

static int get_row(const struct run *run, const char *key, struct checkpoint **ret,
                   struct error *err)
{
    char id[ID_SIZE];
    int found = setups_use(engine_catalog(run->engine), run->tenant, key, id, err);
    return found <= 0 ? found : checkpoint_find_kept(run->engine, id, ret, err);
}

struct checkpoint *setup_cache_get(const struct run *run, const char *key)
{
    struct checkpoint *found = NULL;
    struct error err, stopped;
    if ((cache_dir >= 0 ? get_file : get_row)(run, key, &found, &err) < 0 &&
        run_check(run, &stopped) == 0) {
        run_progress(run, "set-up: the cached one cannot be used: %s", err.message);
        if (err.code != ECOMM)
            setup_cache_drop(run, key);
    }
    return found;
}

void setup_cache_drop(const struct run *run, const char *key)
{
    struct error err;
    if ((cache_dir >= 0 ? tree_remove(cache_dir, key, &err)
                        : setups_delete(engine_catalog(run->engine), run->tenant, key, &err)) < 0)
        run_progress(run, "set-up: it stays in the cache: %s", err.message);
}

/* Removes what has expired, and then the oldest if there is too much. Returns whether there was. */
static bool evict_one(void)
{
    cleanup(dir_done) DIR *dir = dir_open(cache_dir, ".");
    if (!dir)
        return false;
    char oldest[NAME_MAX + 1] = "";
    int64_t oldest_ms = NEVER, bytes = 0, count = 0, now = clock_wall_ms();
    dir_foreach(entry, dir) {
        struct stat st;
        const char *name = entry->d_name;
        if (streq(name, LOCK_FILE) || fstatat(cache_dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool draft = text_ends_with(name, DRAFT_SUFFIX);
        int64_t used_ms = st.st_mtime * INT64_C(1000) + st.st_mtim.tv_nsec / 1000000;
        if (now - used_ms > (draft ? DRAFT_ABANDONED_MS : SETUP_UNUSED_MS)) {
            unlinkat(cache_dir, name, 0);
        } else if (!draft && S_ISREG(st.st_mode)) {
            count++;
            bytes += st.st_size;
            if (used_ms < oldest_ms && text_copy(oldest, sizeof(oldest), name))
                oldest_ms = used_ms;
        }
    }
    return (count > SETUPS_MAX || bytes > SETUPS_BYTES_MAX) && unlinkat(cache_dir, oldest, 0) == 0;
}

static void begin_export(maybe_unused void *context, maybe_unused uint64_t size)
{
}

static int write_piece(void *context, const char *data, size_t len, struct error *err)
{
    const struct stream *stream = context;
    return run_check(stream->run, err) < 0 ? error_code(err)
                                           : fd_write_all(stream->fd, data, len, err);
}

/* Not synced: what a power cut spoils fails its import. */
static int put_file(const struct run *run, const char *key, const struct checkpoint *checkpoint,
                    struct error *err)
{
    char draft[NAME_MAX];
    text_format(draft, sizeof(draft), "%s" DRAFT_SUFFIX, checkpoint->row.id);
    cleanup(fd_done) int fd =
        openat(cache_dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "make a file");
    struct checkpoint_sink sink = { begin_export, write_piece, &(struct stream){ run, fd } };
    int result = checkpoint_export(checkpoint, &sink, err);
    if (result == 0 && renameat(cache_dir, draft, cache_dir, key) < 0)
        result = error_sys(err, "name the file");
    if (result < 0)
        unlinkat(cache_dir, draft, 0);
    while (evict_one())
        continue;
    return result;
}

void setup_cache_put(const struct run *run, const char *key, const struct checkpoint *checkpoint)
{
    struct error err;
    struct db *db = engine_catalog(run->engine);
    if (setup_host_offer() && cache_dir < 0)
        run_progress(run, "set-up: not cached, as bothy/ in XDG_CACHE_HOME cannot be written");
    else if ((cache_dir >= 0 ? put_file(run, key, checkpoint, &err)
                             : setups_put(db, run->tenant, key, checkpoint->row.id, &err)) < 0)
        run_progress(run, "set-up: not cached: %s", err.message);
}
