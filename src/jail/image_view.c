#include "jail/image_view.h"

#include "base/fs.h"
#include "base/text.h"
#include "jail/ids.h"
#include "jail/mounts.h"
#include "jail/spare.h"

#include <sched.h>
#include <sys/mount.h>

int worker_take_power(const struct jail *jail, struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (jail->privileged)
        return 0;
    if (unshare(CLONE_NEWUSER) < 0)
        return error_namespace(err, "%s", userns_advice());
    return ids_map_single(uid, gid, err);
}

/* `bases` are the last two lower directories: an overlay with no upper one needs two. */
static int mount_read_only(const struct jail *jail, const struct stack *stack, const char *part,
                           const char *const bases[2], struct error *err)
{
    cleanup(buf_done) struct buf options = { .limit = MOUNT_OPTIONS_MAX };
    buf_adds(&options, "lowerdir=");
    if (stack_add_lowers(stack, part, &options, err) < 0)
        return error_code(err);
    /* All three stay open until the worker exits. */
    int home = open(".", O_PATH | O_CLOEXEC);
    int first = open(bases[0], O_PATH | O_CLOEXEC), second = open(bases[1], O_PATH | O_CLOEXEC);
    buf_addf(&options, "%d:%d,%s", first, second, overlay_features(jail->privileged));
    if (buf_check(&options, err) < 0)
        return error_code(err);
    char target[64];
    text_format(target, sizeof(target), "%d/stage/root%s", home, part);
    if (chdir("/proc/self/fd") < 0 ||
        mount("overlay", target, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
              options.data) < 0 ||
        fchdir(home) < 0)
        return error_sys(err, "mount the image");
    return 0;
}

int image_view_open(const struct jail *jail, const struct jail_request *request, bool with_layers,
                    struct error *err)
{
    bool on_host = !(request->flags & JAIL_NO_HOST);
    struct stack stack = { with_layers ? request : NULL };
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_namespace(err, "make a mount namespace");
    const char *const under_root[] = { on_host ? jail->host.path : "stage/dev", "empty" };
    if (mount_read_only(jail, &stack, "", under_root, err) < 0)
        return error_code(err);

    struct stat usr;
    if (on_host && (lstat("stage/root/usr", &usr) < 0 || !S_ISDIR(usr.st_mode)))
        return error_set(err, ENOTDIR, "the image's /usr is not a directory");
    /* As the sandbox has it; see mounts_enter(). */
    if (on_host && jail->privileged &&
        mount_read_only(jail, &stack, "/usr", (const char *const[]){ "/usr", "empty" }, err) < 0)
        return error_code(err);
    if (on_host && !jail->privileged &&
        mount("/usr", "stage/root/usr", NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_sys(err, "bind /usr");
    int fd = open("stage/root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "open the image") : fd;
}
