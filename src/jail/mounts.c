#include "jail/mounts.h"

#include "base/fs.h"
#include "base/text.h"
#include "jail/host_apt.h"
#include "jail/toolchains.h"
#include "jail/volumes.h"
#include "wire/guest.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const char *const devices[] = { "full", "null", "random", "tty", "urandom", "zero" };

static const char *const device_links[][2] = {
    { "fd", "/proc/self/fd" },       { "ptmx", "pts/ptmx" },
    { "stdin", "/proc/self/fd/0" },  { "stdout", "/proc/self/fd/1" },
    { "stderr", "/proc/self/fd/2" },
};

/* What tells of the host or of other sandboxes. No sandbox is the host's root, so what only root
 * can read or write is closed already; the worst of that is covered all the same. */
static const char *const proc_hidden[] = {
    "acpi",          "asound",        "bus",        "cmdline",     "interrupts",
    "kallsyms",      "kcore",         "keys",       "key-users",   "scsi",
    "latency_stats", "sysrq-trigger", "timer_list", "sched_debug", "fs",
};

static int bind_read_only(const char *from, const char *to, struct error *err)
{
    struct mount_attr attr = { .attr_set = MOUNT_ATTR_RDONLY };
    if (mount(from, to, NULL, MS_BIND, NULL) < 0 ||
        mount_setattr(AT_FDCWD, to, 0, &attr, sizeof(attr)) < 0)
        return error_sys(err, "bind %s read-only", to);
    return 0;
}

/* Attaches a copy of the mount at `from`, with ids shifted by `userns` unless that is -1. */
static int attach(const char *from, const char *to, int userns, uint64_t attributes,
                  struct error *err)
{
    /* An ordinary user may not look under the host's mounts, so must take them along. */
    unsigned recursive = userns < 0 ? AT_RECURSIVE : 0;
    struct mount_attr attr = { .attr_set = attributes };
    if (userns >= 0) {
        attr.attr_set |= MOUNT_ATTR_IDMAP;
        attr.userns_fd = (uint64_t)userns;
    }
    cleanup(fd_done) int tree =
        open_tree(AT_FDCWD, from, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | recursive);
    if (tree < 0)
        return error_sys(err, "copy the mount");
    if (mount_setattr(tree, "", AT_EMPTY_PATH | recursive, &attr, sizeof(attr)) < 0)
        return error_sys(err, "make an id-mapped mount, which needs ext4, XFS or Btrfs");
    if (move_mount(tree, "", AT_FDCWD, to, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_sys(err, "attach the mount");
    return 0;
}

static int stage_dev(struct error *err)
{
    /* One tmpfs serves /dev and /dev/shm: each file system costs an idle sandbox memory. */
    if (mount("tmpfs", "stage/dev", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 ||
        mkdir("stage/dev/shm", 01777) < 0 || mkdir("stage/dev/pts", 0755) < 0 ||
        mount("devpts", "stage/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
              "newinstance,ptmxmode=666,mode=600,max=128") < 0)
        return error_sys(err, "mount /dev");

    char path[32];
    for (size_t i = 0; i < ARRAY_LEN(devices); i++) {
        text_format(path, sizeof(path), "stage/dev/%s", devices[i]);
        const char *host = path + strlen("stage");
        if (mknod(path, S_IFREG, 0) < 0 || mount(host, path, NULL, MS_BIND, NULL) < 0)
            return error_sys(err, "bind %s", host);
    }
    for (size_t i = 0; i < ARRAY_LEN(device_links); i++) {
        text_format(path, sizeof(path), "stage/dev/%s", device_links[i][0]);
        if (symlink(device_links[i][1], path) < 0)
            return error_sys(err, "link %s", path);
    }
    return 0;
}

/* Programs tell by it that their processes of before are gone, and the host's would give it away.
 */
static int stage_boot_id(struct error *err)
{
    static const char path[] = "stage/dev/boot_id";
    char hex[33], uuid[38];
    random_hex(hex, sizeof(hex) - 1);
    text_format(uuid, sizeof(uuid), "%.8s-%.4s-4%.3s-8%.3s-%.12s\n", hex, hex + 8, hex + 13,
                hex + 17, hex + 20);
    if (file_write(AT_FDCWD, path, uuid, strlen(uuid), 0444, err) < 0 ||
        bind_read_only(path, "stage/proc/sys/kernel/random/boot_id", err) < 0)
        return error_code(err);
    unlink(path);
    return 0;
}

static int stage_proc(struct error *err)
{
    if (mount("proc", "stage/proc", "proc", INERT, NULL) < 0)
        return error_sys(err, "mount /proc (in a container, its own /proc must not be masked)");
    static const char empty[] = "stage/dev/empty"; /* on disk, its path would show in mountinfo */
    if (mkdir(empty, 0555) < 0)
        return error_sys(err, "make %s", empty);
    for (size_t i = 0; i < ARRAY_LEN(proc_hidden); i++) {
        char path[64];
        struct stat st;
        text_format(path, sizeof(path), "stage/proc/%s", proc_hidden[i]);
        if (stat(path, &st) < 0)
            continue;
        if (bind_read_only(S_ISDIR(st.st_mode) ? empty : "/dev/null", path, err) < 0)
            return error_code(err);
    }
    rmdir(empty);
    if (bind_read_only("stage/proc/sys", "stage/proc/sys", err) < 0)
        return error_code(err);
    return stage_boot_id(err);
}

int mounts_make_layers(const char *token, struct error *err)
{
    static const char *const dirs[] = { "", "root", "usr", "root.work", "usr.work" };
    for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
        char path[64];
        text_format(path, sizeof(path), "spares/%s/%s", token, dirs[i]);
        if (mkdir(path, 0755) < 0)
            return error_sys(err, "make %s", path);
    }
    return 0;
}

/* Makes the working directory the root, and drops the old one. */
static int pivot(struct error *err)
{
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_sys(err, "pivot_root (which cannot leave an initramfs or a chroot)");
    return 0;
}

int mounts_stage(const struct ids *ids, const char *token, const char *program, struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_sys(err, "make the mounts private");
    if (attach(".", "stage/root", ids->on_disk, MOUNT_ATTR_NODEV, err) < 0)
        return error_wrap(err, "the data directory");
    /* An overlay writes as its mounter, and is silently read-only if that id has no mapping. */
    if (ids->first)
        ids_own_files_as(ids->first);
    if (chdir("stage/root") < 0)
        return error_sys(err, "enter the stage");
    if (attach("/usr", "stage/usr", ids->inside, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV, err) < 0)
        return error_wrap(err, "the host's /usr");
    if (access(HOST_DPKG "/status", F_OK) == 0 &&
        attach(HOST_DPKG, "stage/dpkg", -1,
               MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID, err) < 0)
        return error_wrap(err, "the host's " HOST_DPKG);
    if (stage_dev(err) < 0 || stage_proc(err) < 0 || toolchains_stage(err) < 0 ||
        mounts_make_layers(token, err) < 0 || bind_read_only(program, program, err) < 0 ||
        pivot(err) < 0)
        return error_code(err);
    int guest = open(program, O_PATH | O_CLOEXEC);
    return guest < 0 ? error_sys(err, "open the guest") : guest;
}

static int add_lower(const char *dir, const char *name, const char *part, struct buf *options,
                     struct error *err)
{
    char path[64];
    text_format(path, sizeof(path), "%s/%s%s", dir, name, part);
    int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        buf_addf(options, "%d:", fd);
    return fd < 0 && (!*part || errno != ENOENT) ? error_sys(err, "open %s", path) : 0;
}

int stack_add_lowers(const struct stack *stack, const char *part, struct buf *options,
                     struct error *err)
{
    for (uint32_t i = 0; stack->chain && i < stack->chain->count; i++)
        if (add_lower("cache/layers", stack->chain->layers[i], part, options, err) < 0)
            return error_code(err);
    for (uint32_t i = 0; stack->request && i < stack->request->layer_count; i++)
        if (add_lower("layers", stack->request->layers[i], part, options, err) < 0)
            return error_code(err);
    return 0;
}

const char *overlay_features(bool privileged)
{
    return privileged ? "index=off,metacopy=off,xino=off,redirect_dir=on"
                      : "index=off,xino=off,userxattr";
}

/* `name` is "root" or "usr". */
static int mount_overlay(const struct ids *ids, const struct stack *stack, const char *home,
                         const char *base, const char *name, struct error *err)
{
    const struct jail_request *request = stack->request;
    cleanup(buf_done) struct buf options = { .limit = MOUNT_OPTIONS_MAX };
    buf_adds(&options, "lowerdir=");
    if (stack_add_lowers(stack, streq(name, "usr") ? "/usr" : "", &options, err) < 0)
        return error_code(err);
    if (request->layer_count + stack->chain->count > 0 && chdir("/stage/proc/self/fd") < 0)
        return error_sys(err, "enter /proc/self/fd");
    buf_addf(&options, "/%s,upperdir=/%s/%s,workdir=/%s/%s.work,%s%s", base, home, name, home, name,
             overlay_features(ids->first), request->flags & JAIL_VOLATILE ? ",volatile" : "");
    if (buf_check(&options, err) < 0)
        return error_wrap(err, "the list of %u layers", request->layer_count);

    char target[32];
    text_format(target, sizeof(target), "/stage/%s", name);
    if (mount("overlay", target, "overlay", MS_NODEV, options.data) < 0)
        return error_sys(err, "mount an overlay (the data directory must be on ext4, XFS or Btrfs, "
                              "and the kernel 5.19 or later)");
    /* An overlay that cannot make its work directory is mounted read-only, without a word. */
    struct statvfs mounted;
    if (statvfs(target, &mounted) == 0 && mounted.f_flag & ST_RDONLY)
        return error_set(err, ENOSPC, "the disk has no room to mount the sandbox's files");
    return chdir("/") < 0 ? error_sys(err, "return to the stage") : 0;
}

/* The sandbox's files decide what `name` is, so a symlink there is never followed. */
static int move_inside(const char *name, struct error *err)
{
    char from[32], to[32];
    text_format(from, sizeof(from), "stage/%s", name);
    text_format(to, sizeof(to), "stage/root/%s", name);
    struct stat st;
    if (lstat(to, &st) < 0 || !S_ISDIR(st.st_mode)) {
        unlink(to);
        if (mkdir(to, 0755) < 0)
            return error_sys(err, "make /%s", name);
    }
    return mount(from, to, NULL, MS_MOVE, NULL) < 0 ? error_sys(err, "move /%s", name) : 0;
}

static int show_dpkg(struct error *err)
{
    static const char view[] = "stage" HOST_DPKG_VIEW;
    if (access("stage/dpkg/status", F_OK) == 0 &&
        (mkdir(view, 0755) < 0 || mount("stage/dpkg", view, NULL, MS_MOVE, NULL) < 0))
        return error_sys(err, "move " HOST_DPKG);
    return 0;
}

static int enter_root(const struct ids *ids, const struct jail_request *request, struct error *err)
{
    cleanup(volume_trees_done) struct volume_trees volumes = { 0 };
    if (volumes_take(request, ids->first + GUEST_USER_ID, &volumes, err) < 0)
        return error_code(err);
    if (chdir("stage/root") < 0)
        return error_sys(err, "enter the root");
    return pivot(err) < 0 ? error_code(err) : volumes_attach(request, &volumes, err);
}

int mounts_enter(const struct ids *ids, const char *token, const char *image,
                 const struct stack *stack, struct error *err)
{
    const struct jail_request *request = stack->request;
    char spare[64], home[64], size[32];
    text_format(spare, sizeof(spare), "spares/%s", token);
    text_format(home, sizeof(home), "%s/%s", streq(token, request->id) ? "spares" : "sandboxes",
                request->id);
    if (renameat2(AT_FDCWD, spare, AT_FDCWD, home, RENAME_NOREPLACE) < 0 && errno != EEXIST)
        return error_sys(err, "make %s", home);

    /* Shared memory outlives its writer: at the full limit, killing would not free the sandbox. */
    text_format(size, sizeof(size), "size=%um", request->limits.memory_mb / 2);
    if (mount(NULL, "stage/dev", NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV, size) < 0)
        return error_sys(err, "size /dev/shm");

    bool on_host = !(request->flags & JAIL_NO_HOST);
    if (mount_overlay(ids, stack, home, on_host ? image : "empty", "root", err) < 0)
        return error_code(err);
    /* An overlay does not follow mounts in its layers, so the host's /usr needs one of its own. To
     * an ordinary user those files belong to nobody, and could not be copied up. */
    if (on_host && ids->first && mount_overlay(ids, stack, home, "stage/usr", "usr", err) < 0)
        return error_code(err);
    if ((on_host && (move_inside("usr", err) < 0 || show_dpkg(err) < 0)) ||
        toolchains_enter(err) < 0 || move_inside("proc", err) < 0 || move_inside("dev", err) < 0)
        return error_code(err);
    return enter_root(ids, request, err);
}
