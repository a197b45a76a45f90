#include "jail/jail.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "jail/curfew.h"
#include "jail/guest_copy.h"
#include "jail/ids.h"
#include "jail/instance.h"
#include "jail/quota.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>

#define LOCK_WAIT_MS 30000
#define BOOT_FILE_MAX (64 * KIB)

static const char *const directories[] = {
    "awake",     "cache",      "cache/chains", "cache/layers", "store",     "drafts",
    "empty",     "host",       "layers",       "sandboxes",    "spares",    "stage",
    "stage/dev", "stage/dpkg", "stage/proc",   "stage/root",   "stage/usr",
};

static int path_of(int fd, char ret[static PATH_MAX], struct error *err)
{
    char link[32];
    text_format(link, sizeof(link), "/proc/self/fd/%d", fd);
    return realpath(link, ret) ? 0 : error_sys(err, "find the data directory");
}

/* A POSIX lock, since children do not inherit those. The last jail may still be tidying up. */
static int take_lock(struct error *err)
{
    cleanup(fd_done) int fd = open("lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int64_t deadline = clock_ms() + LOCK_WAIT_MS;
    while (lockf(fd, F_TLOCK, 0) < 0) {
        if ((errno != EAGAIN && errno != EACCES) || clock_ms() > deadline)
            return error_sys(err, "lock the jail's directory");
        sleep_ms(5);
    }
    take_fd(&fd);
    return 0;
}

static int enter_directory(const struct jail *jail, int data_fd, struct error *err)
{
    char path[PATH_MAX];
    if (path_of(data_fd, path, err) < 0)
        return error_code(err);
    if (text_after(path, "/usr/"))
        return error_set(err, EINVAL, "%s is under /usr, which every sandbox can read", path);
    if (dir_make(data_fd, "jail", 0700, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = openat(data_fd, "jail", O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || fchdir(fd) < 0)
        return error_sys(err, "enter %s/jail", path);
    if (st.st_uid != (jail->privileged ? ID_DISK_FIRST : geteuid()) || (st.st_mode & 077))
        return error_set(err, EPERM,
                         "%s/jail was made by another user, or opened to others: start the server "
                         "as that user, or give it another data directory",
                         path);
    if (take_lock(err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(directories); i++)
        if (dir_make(AT_FDCWD, directories[i], 0755, err) < 0)
            return error_code(err);
    return 0;
}

static int read_boot_id(struct jail *jail, struct error *err)
{
    cleanup(buf_done) struct buf id = { .limit = sizeof(jail->boot) - 1 };
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &id, err) < 0)
        return error_code(err);
    text_copy(jail->boot, sizeof(jail->boot), buf_str(&id));
    return 0;
}

static int write_boot_file(const struct jail *jail, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = BOOT_FILE_MAX };
    buf_adds(&text, jail->boot);
    for (int i = 0; i < jail->cgroups.count; i++)
        buf_addf(&text, "%s\n", jail->cgroups.at[i].path);
    if (buf_check(&text, err) < 0 ||
        file_write(AT_FDCWD, "boot.new", text.data, text.len, 0600, err) < 0)
        return error_code(err);
    return rename("boot.new", "boot") < 0 ? error_sys(err, "rename boot.new") : 0;
}

static int empty_directory(const char *path, struct error *err)
{
    return tree_remove(AT_FDCWD, path, err) < 0 ? error_code(err)
                                                : dir_make(AT_FDCWD, path, 0755, err);
}

/* A checkpoint that the last jail began must be over before the daemon can tell it to be forgotten.
 */
static void await_store_workers(void)
{
    cleanup(fd_done) int fd = open("store", O_DIRECTORY | O_CLOEXEC);
    int64_t deadline = clock_ms() + LOCK_WAIT_MS;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && clock_ms() < deadline)
        sleep_ms(2);
}

/* Returns how many sandboxes still run. While any does, the cgroups stay where they were. */
static int recover(struct jail *jail, struct error *err)
{
    cleanup(buf_done) struct buf saved = { .limit = BOOT_FILE_MAX };
    if (file_read(AT_FDCWD, "boot", &saved, err) < 0 && err->code != ENOENT)
        return error_code(err);
    const char *paths = text_after(buf_str(&saved), jail->boot);
    if (!paths) /* the cache was never synced */
        return empty_directory("cache/chains", err) < 0 ? error_code(err)
                                                        : empty_directory("awake", err);

    cleanup(cgroups_done) struct cgroups old = jail->cgroups;
    if (cgroups_reopen(&old, paths, err) < 0)
        cgroups_done(&old);
    int running =
        curfew_impose(&old, err) < 0 ? error_code(err) : instances_sweep(&old, false, err);
    if (running > 0 && old.count > 0) {
        struct cgroups fresh = jail->cgroups;
        jail->cgroups = old;
        old = fresh;
        if (cgroups_move_in(&jail->cgroups, err) < 0)
            running = error_code(err);
    }
    cgroups_sweep(&old, true);
    cgroups_sweep(&jail->cgroups, false);
    return running;
}

static int set_up(struct jail *jail, int data_fd, struct error *err)
{
    if (jail->privileged) {
        if (ids_keep_capabilities(err) < 0)
            return error_code(err);
        ids_own_files_as(ID_DISK_FIRST);
    }
    if (enter_directory(jail, data_fd, err) < 0 || read_boot_id(jail, err) < 0)
        return error_code(err);
    if (jail->leased &&
        (curfew_open(&jail->cgroups, err) < 0 || (jail->curfew = curfew_file(O_RDONLY, err)) < 0))
        return error_code(err);
    await_store_workers();
    jail->quotas = jail->privileged && quotas_available();
    int running = recover(jail, err);
    if (running < 0 || curfew_impose(&jail->cgroups, err) < 0 || write_boot_file(jail, err) < 0 ||
        empty_directory("spares", err) < 0 || guest_copies_renew(err) < 0 ||
        host_image_refresh(&jail->host, jail->boot, err) < 0)
        return error_code(err);
    return running == 0 ? host_image_prune(&jail->host, err) : 0;
}

int jail_open(struct jail *jail, int data_fd, char *const *argv, struct error *err)
{
    jail->privileged = geteuid() == 0;
    /* An ordinary user may have none. Resource limits then stand in, and main() says so. */
    if (cgroups_make_home(argv, &jail->cgroups, err) < 0 && jail->privileged)
        return error_code(err);
    int r = set_up(jail, data_fd, err);
    if (r < 0)
        cgroups_sweep(&jail->cgroups, true);
    return r;
}

int jail_close(struct jail *jail, int data_fd, bool everything, struct error *err)
{
    if (curfew_impose(&jail->cgroups, err) < 0)
        return error_code(err);
    int r = instances_sweep(&jail->cgroups, everything, err);
    cgroups_sweep(&jail->cgroups, true);
    if (r < 0 || !everything)
        return MIN(r, 0);
    while (wait(NULL) >= 0) /* for workers */
        continue;
    char path[PATH_MAX];
    return path_of(data_fd, path, err) < 0 ? error_code(err) : tree_remove(AT_FDCWD, path, err);
}
