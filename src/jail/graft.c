#include "jail/graft.h"

#include "base/text.h"
#include "jail/ids.h"
#include "jail/instance.h"
#include "jail/members.h"
#include "wire/guest.h"
#include "wire/packet.h"

#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define SUBTYPE "bucket"
#define IN_MOUNTINFO " - fuse." SUBTYPE " "
#define MOUNTINFO_MAX MIB

/* What a worker takes along into the sandbox's mounts. */
struct visit {
    int self;    /* its own directory in the host's /proc */
    int device;  /* /dev/fuse, if it is to mount */
    uid_t owner; /* the sandbox's user, as the worker knows it */
};

static void visit_done(struct visit *visit)
{
    fd_done(&visit->self);
    fd_done(&visit->device);
}

int graft_open_device(struct error *err)
{
    int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    return error_set(err, ENODEV, "the server cannot open /dev/fuse (%s): %s", strerror(errno),
                     errno == EACCES
                         ? "run `sudo chmod 666 /dev/fuse`, or start bothy as root"
                         : "run `sudo modprobe fuse`, or give its container the device");
}

static int open_namespace(pid_t first, const char *kind)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%d/ns/%s", first, kind);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int enter(const struct jail *jail, const struct jail_request *request, struct visit *visit,
                 struct error *err)
{
    pid_t first = instance_first(request->id);
    cleanup(fd_done) int users = open_namespace(first, "user");
    cleanup(fd_done) int mounts = open_namespace(first, "mnt");
    cleanup(dir_done) DIR *settled = members_open(first);
    if (users < 0 || mounts < 0 || !settled || instance_first(request->id) != first)
        return error_set(err, ESRCH, "the sandbox has no processes");

    uid_t root = 0;
    visit->self = open("/proc/self", O_PATH | O_CLOEXEC);
    if (jail->privileged ? ioctl(users, NS_GET_OWNER_UID, &root) : setns(users, CLONE_NEWUSER))
        return error_sys(err, "take the sandbox's ids");
    visit->owner = root + GUEST_USER_ID;
    ids_own_files_as(visit->owner);
    /* Not sooner: it must be opened in the user namespace that mounts it. */
    if (request->op == JAIL_MOUNT && (visit->device = graft_open_device(err)) < 0)
        return error_code(err);
    return setns(mounts, CLONE_NEWNS) < 0 ? error_sys(err, "enter the sandbox's mounts") : 0;
}

int graft_descend(char *path, bool make, struct error *err)
{
    bool top = true;
    for (char *rest, *name = strtok_r(path, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (streq(name, ".") || streq(name, ".."))
            return error_set(err, EINVAL, "\"%s\" cannot be part of a mount's path", name);
        struct open_how how = {
            .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS |
                       (top && streq(name, "usr") ? 0 : RESOLVE_NO_XDEV),
        };
        top = false;
        if (make && mkdir(name, 0755) < 0 && errno != EEXIST)
            return error_sys(err, "make the directory \"%s\"", name);
        cleanup(fd_done) int dir = (int)syscall(SYS_openat2, AT_FDCWD, name, &how, sizeof(how));
        if (dir < 0 && (errno == ELOOP || errno == EXDEV))
            return error_set(err, EINVAL, "\"%s\" is %s", name,
                             errno == ELOOP ? "a symbolic link" : "a mount already");
        if (dir < 0 || fchdir(dir) < 0)
            return error_sys(err, "enter \"%s\"", name);
    }
    return top && make ? error_set(err, EINVAL, "nothing can be mounted at /") : 0;
}

static int set_number(int context, const char *key, unsigned value)
{
    char text[16];
    text_format(text, sizeof(text), "%u", value);
    return fsconfig(context, FSCONFIG_SET_STRING, key, text, 0);
}

static int attach(const struct jail_request *request, const struct visit *visit, struct error *err)
{
    char path[JAIL_PATH_SIZE];
    text_copy(path, sizeof(path), request->path);
    if (graft_descend(path, true, err) < 0)
        return error_code(err);
    cleanup(fd_done) int context = fsopen("fuse", FSOPEN_CLOEXEC);
    if (context < 0 || set_number(context, "fd", (unsigned)visit->device) < 0 ||
        set_number(context, "user_id", visit->owner) < 0 ||
        set_number(context, "group_id", visit->owner) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "rootmode", "40000", 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "subtype", SUBTYPE, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "source", request->target, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "allow_other", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return error_sys(err, "make a FUSE file system");
    unsigned attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME |
                          (request->flags & JAIL_READ_ONLY ? MOUNT_ATTR_RDONLY : 0);
    cleanup(fd_done) int tree = fsmount(context, FSMOUNT_CLOEXEC, attributes);
    if (tree < 0 || move_mount(tree, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_sys(err, "attach the FUSE file system");
    return 0;
}

/* Where the mount `name` is now, since a directory above it may have been renamed. Returns 0 if
 * there is none. */
static int locate(const struct visit *visit, const char *name, char ret[static PATH_MAX],
                  struct error *err)
{
    cleanup(buf_done) struct buf table = { .limit = MOUNTINFO_MAX };
    if (file_read(visit->self, "mountinfo", &table, err) < 0)
        return error_code(err);
    char mark[64];
    text_format(mark, sizeof(mark), IN_MOUNTINFO "%s ", name);
    const char *at = strstr(buf_str(&table), mark);
    if (!at)
        return 0;
    while (at > table.data && at[-1] != '\n')
        at--;
    for (int field = 0; field < 4; field++)
        at += strcspn(at, " ") + 1;
    for (size_t len = 0; len < PATH_MAX - 1; len++) {
        bool escaped = *at == '\\'; /* as three octal digits */
        ret[len] = (char)(escaped ? (at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0') : *at);
        at += escaped ? 4 : 1;
        if (*at == ' ') {
            ret[len + 1] = '\0';
            return 1;
        }
    }
    return error_set(err, ENAMETOOLONG, "the mount has been moved to a path that is too long");
}

static int detach(const struct jail_request *request, const struct visit *visit, struct error *err)
{
    char path[PATH_MAX];
    int found = locate(visit, request->target, path, err);
    if (found <= 0)
        return found;
    char *name = strrchr(path, '/');
    *name++ = '\0';
    if (graft_descend(path, false, err) < 0)
        return error_code(err);
    if (umount2(name, UMOUNT_NOFOLLOW | (request->flags & JAIL_FORCE ? MNT_DETACH : 0)) < 0)
        return error_sys(err, "unmount");
    rmdir(name);
    return 0;
}

void graft_run(const struct jail *jail, const struct jail_request *request, int socket)
{
    cleanup(visit_done) struct visit visit = { -1, -1 };
    struct jail_reply reply = { 0 };
    struct error err;
    int r = enter(jail, request, &visit, &err);
    if (r == 0)
        r = (request->op == JAIL_MOUNT ? attach : detach)(request, &visit, &err);
    if (r < 0) {
        reply.error.code = err.code;
        text_copy(reply.error.message, sizeof(reply.error.message), err.message);
    }
    reply.owner = visit.owner;
    struct packet_fds fds = { { visit.device }, r == 0 && visit.device >= 0 };
    if (packet_send(socket, &reply, sizeof(reply), &fds, &err) < 0)
        return; /* the daemon has gone, and the next one removes the mount */
}

bool graft_present(pid_t first)
{
    char path[32];
    text_format(path, sizeof(path), "/proc/%d/mountinfo", first);
    cleanup(buf_done) struct buf table = { .limit = MOUNTINFO_MAX };
    struct error gone;
    return file_read(AT_FDCWD, path, &table, &gone) == 0 && strstr(buf_str(&table), IN_MOUNTINFO);
}
