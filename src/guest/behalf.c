#include "guest/behalf.h"

#include "base/text.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

static struct account user;
static bool begun;

int behalf_begin(const struct account *account)
{
    user = *account;
    begun = true;
    if (geteuid() != 0)
        return 0;
    /* Changing these ids lowers the capabilities over files, which can then be raised again. */
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) < 0)
        return -1;
    setfsgid(user.gid);
    setfsuid(user.uid);
    errno = EPERM; /* neither reports a failure, but each returns the id in force */
    if ((gid_t)setfsgid(user.gid) != user.gid || (uid_t)setfsuid(user.uid) != user.uid)
        return -1;
    return (int)syscall(SYS_capset, &header, sets);
}

const struct account *behalf_of(void)
{
    return begun ? &user : NULL;
}

/* Applies each component to `path`, in which the root is "". False if that gets too long. */
static bool descend(char path[static PATH_MAX], const char *components)
{
    for (size_t len; *components; components += len + (components[len] == '/')) {
        len = strcspn(components, "/");
        size_t end = strlen(path);
        if (len > 2 || strspn(components, ".") < len) {
            if (!text_format(path + end, PATH_MAX - end, "/%.*s", (int)len, components))
                return false;
        } else if (len == 2 && end > 0) {
            *strrchr(path, '/') = '\0';
        }
    }
    return true;
}

int behalf_path(const char *path, char ret[static PATH_MAX], struct error *err)
{
    bool fits;
    if (!begun || *path == '/') {
        fits = text_copy(ret, PATH_MAX, path);
    } else if (*path == '~' && path[1] && path[1] != '/') {
        return error_set(err, EINVAL, "%s: only \"~\" alone stands for a home", path);
    } else {
        *ret = '\0';
        fits = descend(ret, user.home) && descend(ret, path + (*path == '~'));
        if (!*ret)
            text_copy(ret, PATH_MAX, "/");
    }
    return fits ? 0
                : error_set(err, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
}
