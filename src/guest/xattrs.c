#include "guest/xattrs.h"

#include "base/text.h"

#include <linux/limits.h>
#include <sys/xattr.h>

void xattrs_visit(const char *path, const char *prefix, xattr_visitor *visit, void *context)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    /* Most files have none, and the kernel allocates as much as it is offered. */
    ssize_t size = listxattr(path, NULL, 0) > 0 ? listxattr(path, names, sizeof(names)) : 0;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        ssize_t len = text_after(name, prefix) ? getxattr(path, name, value, sizeof(value)) : -1;
        if (len >= 0)
            visit(context, name, value, (size_t)len);
    }
}

static void copy_to(void *fd, const char *name, const char *value, size_t len)
{
    fsetxattr(*(int *)fd, name, value, len, 0);
}

void xattrs_inherit(int fd, const char *path)
{
    xattrs_visit(path, "user.", copy_to, &fd);
}
