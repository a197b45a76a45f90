#include "jail/quota.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/syscall.h>

#define PROJECT_FIRST 0x40000000U /* far above those that people number by hand */
#define PROJECT_COUNT 0x3fffffffU
#define PROJECT_TRIES 16
#define MARGIN_BYTES MIB
#define MARGIN_FILES 64

static int control(int fd, unsigned command, uint32_t project, void *data)
{
    return (int)syscall(SYS_quotactl_fd, fd, QCMD(command, PRJQUOTA), project, data);
}

bool quotas_available(void)
{
    cleanup(fd_done) int fd = open(".", O_DIRECTORY | O_CLOEXEC);
    struct dqblk block;
    /* XFS says ENOENT of a project that has nothing. */
    return control(fd, Q_GETQUOTA, PROJECT_FIRST, &block) == 0 || errno == ENOENT;
}

static int open_directory(const char *parent, const char *name, struct error *err)
{
    char path[64];
    text_format(path, sizeof(path), "%s/%s", parent, name);
    int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_sys(err, "open %s", path) : fd;
}

int quota_open(const char *id, struct quota *ret, struct error *err)
{
    cleanup(fd_done) int fd = open_directory("sandboxes", id, err);
    struct fsxattr attributes;
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return error_sys(err, "read the sandbox's project");
    /* A lower one is the operator's, inherited from above. */
    uint32_t project = attributes.fsx_projid >= PROJECT_FIRST ? attributes.fsx_projid : 0;
    *ret = (struct quota){ take_fd(&fd), project };
    return 0;
}

int quota_usage(const struct quota *quota, struct jail_amount *ret, struct error *err)
{
    struct dqblk block = { 0 };
    if (control(quota->fd, Q_GETQUOTA, quota->project, &block) < 0 && errno != ENOENT)
        return error_sys(err, "read the quota of project %u", quota->project);
    *ret = (struct jail_amount){ block.dqb_curspace, block.dqb_curinodes };
    return 0;
}

/* Zeros are no cap. */
static int set_cap(const struct quota *quota, struct jail_amount cap, struct error *err)
{
    struct dqblk block = {
        .dqb_bhardlimit = cap.bytes / QIF_DQBLKSIZE,
        .dqb_ihardlimit = cap.entries,
        .dqb_valid = QIF_LIMITS,
    };
    if (quota->project && control(quota->fd, Q_SETQUOTA, quota->project, &block) < 0)
        return error_sys(err, "set the quota of project %u", quota->project);
    return 0;
}

int quota_cap(const struct quota *quota, const struct jail_limits *limits, bool cleaning,
              struct error *err)
{
    uint64_t margins = cleaning ? 2 : 1;
    return set_cap(quota,
                   (struct jail_amount){ limits->disk_mb * MIB + margins * MARGIN_BYTES,
                                         limits->files + margins * MARGIN_FILES },
                   err);
}

static int join(int parent, const char *name, uint32_t project, struct error *err)
{
    cleanup(fd_done) int fd = openat(parent, name, O_DIRECTORY | O_CLOEXEC);
    struct fsxattr attributes;
    if (fd >= 0 && ioctl(fd, FS_IOC_FSGETXATTR, &attributes) == 0) {
        attributes.fsx_projid = project;
        attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
        if (ioctl(fd, FS_IOC_FSSETXATTR, &attributes) == 0)
            return 0;
    }
    return error_sys(err, "put %s in project %u", name, project);
}

/* At random, so that nothing need be stored. Layers keep the project that they were made in. */
static int choose_project(struct quota *quota, struct error *err)
{
    for (int tries = 0; tries < PROJECT_TRIES; tries++) {
        random_bytes(&quota->project, sizeof(quota->project));
        quota->project = PROJECT_FIRST + quota->project % PROJECT_COUNT;
        struct jail_amount used;
        if (quota_usage(quota, &used, err) < 0)
            return error_code(err);
        if (used.entries == 0)
            return 0;
    }
    return error_set(err, EAGAIN, "no free project id was found");
}

int quota_prepare(const char *id, const char *token, struct quota *ret, struct error *err)
{
    if (quota_open(id, ret, err) < 0)
        return error_code(err);
    if (ret->fd >= 0)
        return set_cap(ret, (struct jail_amount){ 0 }, err);

    if ((ret->fd = open_directory("spares", token, err)) < 0 || choose_project(ret, err) < 0)
        return error_code(err);
    cleanup(dir_done) DIR *dir = dir_open(ret->fd, ".");
    if (!dir)
        return error_sys(err, "list the spare's directories");
    dir_foreach(entry, dir)
        if (join(ret->fd, entry->d_name, ret->project, err) < 0)
            return error_code(err);
    return join(ret->fd, ".", ret->project, err);
}

void quota_forget(const char *id)
{
    cleanup(quota_done) struct quota quota = QUOTA_NONE;
    struct error err;
    if (quota_open(id, &quota, &err) < 0 || set_cap(&quota, (struct jail_amount){ 0 }, &err) < 0)
        log_warn("sandbox %s: %s", id, err.message);
}

void quota_done(struct quota *quota)
{
    fd_done(&quota->fd);
}
