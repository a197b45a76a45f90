#include "archive/tar.h"
#include "base/fs.h"
#include "base/text.h"
#include "filter/filter.h"
#include "jail/ids.h"
#include "jail/image_view.h"
#include "jail/layer.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define PIECE_SIZE (256 * KIB)

/* They count only in the worker's user namespace, and so only for the ids of layers. */
static const uint32_t kept_capabilities =
    1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_FSETID;

static int become_disk_root(struct error *err)
{
    cleanup(fd_done) int userns = ids_disk_namespace(err);
    if (userns < 0)
        return userns;
    if (setns(userns, CLONE_NEWUSER) < 0 || setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 ||
        setresuid(0, 0, 0) < 0)
        return error_sys(err, "take the layers' ids");
    return 0;
}

static int confine(const struct jail *jail, int draft, struct error *err)
{
    if (fchdir(draft) < 0)
        return error_sys(err, "enter the draft");
    if ((jail->privileged ? become_disk_root(err) : worker_take_power(jail, err)) < 0)
        return error_code(err);
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC) < 0 || chroot(".") < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0 }) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_sys(err, "confine the unpacker");
    close(STDERR_FILENO); /* the server's log */
    if (filter_load_sandbox(err) < 0)
        return error_code(err);

    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2] = { { kept_capabilities, kept_capabilities } };
    return syscall(SYS_capset, &header, sets) < 0 ? error_sys(err, "drop capabilities") : 0;
}

static ssize_t read_piece(void *stream, const char **ret, struct error *err)
{
    static char piece[PIECE_SIZE];
    ssize_t len = TEMP_FAILURE_RETRY(read(*(int *)stream, piece, sizeof(piece)));
    *ret = piece;
    return len < 0 ? error_sys(err, "read the archive") : len;
}

int layer_unpack(const struct jail *jail, const struct jail_request *request, int stream,
                 struct jail_amount *ret_left, struct error *err)
{
    char path[LAYER_PATH_SIZE];
    text_format(path, sizeof(path), "drafts/%s", request->id);
    if (dir_make(AT_FDCWD, path, 0755, err) < 0)
        return error_code(err);
    cleanup(fd_done) int draft = layer_lock_draft(request->id, err);
    if (draft < 0 || confine(jail, draft, err) < 0)
        return error_code(err);

    struct tar_root how = {
        .is_layer = request->flags & JAIL_WHITEOUTS,
        .owners = jail->privileged ? TAR_OWNERS_KEPT : TAR_OWNERS_IGNORED,
    };
    struct tar_limits left = { request->allowed.bytes, request->allowed.entries };
    if (tar_unpack_root(&how, &left, read_piece, &stream, err) < 0)
        return error_code(err);
    *ret_left = (struct jail_amount){ left.bytes, left.entries };
    return 0;
}
