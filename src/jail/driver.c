#include "jail/driver.h"

#include "base/fs.h"
#include "base/io.h"
#include "wire/guest.h"

#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#define MOUNT_POINT "/tmp" /* it wants to be told one */

static const char *const programs[] = { "/usr/local/bin/s3fs", "/usr/bin/s3fs" };
static const char *const helpers[] = {
    "/usr/local/bin/fusermount",
    "/usr/local/bin/fusermount3",
    "/usr/bin/fusermount",
    "/usr/bin/fusermount3",
};

/* It insists on keys, by the names of its release. The daemon signs each request afresh. */
static char *const environment[] = {
    ("PATH=" GUEST_DEFAULT_PATH), "AWS_ACCESS_KEY_ID=none",  "AWS_SECRET_ACCESS_KEY=none",
    "AWSACCESSKEYID=none",        "AWSSECRETACCESSKEY=none", NULL,
};

int driver_find(const char **ret, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(programs); i++)
        if (access(programs[i], X_OK) == 0) {
            *ret = programs[i];
            return 0;
        }
    return error_set(err, ENOPKG, "the server has no s3fs: run `sudo apt-get install s3fs`");
}

/* libfuse opens /dev/fuse, is forbidden to mount it, and then asks fusermount for a descriptor. */
int driver_furnish(int guest, struct error *err)
{
    if (file_write(AT_FDCWD, "/dev/fuse", "", 0, 0666, err) < 0)
        return error_code(err);
    const char *first = NULL;
    for (size_t i = 0; i < ARRAY_LEN(helpers); i++) {
        if (access(helpers[i], F_OK) < 0)
            continue;
        if (first ? mount(first, helpers[i], NULL, MS_BIND, NULL)
                  : move_mount(guest, "", AT_FDCWD, helpers[i],
                               MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS))
            return error_sys(err, "stand in for %s", helpers[i]);
        first = helpers[i];
    }
    if (!first)
        return error_set(err, ENOPKG,
                         "the server has no fusermount: run `sudo apt-get install fuse3`");
    return 0;
}

int driver_exec(const struct jail_request *request, const struct packet_fds *passed, int door,
                int lease, struct error *err)
{
    const char *program;
    int output[2], null = open("/dev/null", O_RDONLY);
    if (driver_find(&program, err) < 0)
        return error_code(err);
    if (null < 0 || pipe(output) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_sys(err, "prepare for %s", program);
    if (packet_send(passed->fd[0], &(struct jail_reply){ 0 }, sizeof(struct jail_reply),
                    &(struct packet_fds){ { door, output[0] }, 2 }, err) < 0)
        return error_code(err);

    int fds[] = {
        null, output[1], output[1], [GUEST_FD_FUSE] = passed->fd[1], lease >= 0 ? lease : null,
    };
    const char *argv[] = { "s3fs", request->path, MOUNT_POINT, "-f", "-o", request->options, NULL };
    if (fds_arrange(fds, ARRAY_LEN(fds), 0) == 0)
        execve(program, (char **)argv, environment);
    _exit(EXIT_FAILURE);
}
