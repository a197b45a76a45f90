#include "api/workspace_path.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

/* Applies `path` to the `*len` bytes in `out`, where the root is the empty string. */
static bool fold(char out[static PATH_MAX], size_t *len, const char *path)
{
    while (*(path += strspn(path, "/"))) {
        size_t n = strcspn(path, "/");
        if (n == 2 && path[0] == '.' && path[1] == '.') {
            const char *slash = memrchr(out, '/', *len);
            *len = slash ? (size_t)(slash - out) : 0;
        } else if (n != 1 || path[0] != '.') {
            if (*len + 1 + n >= PATH_MAX)
                return false;
            out[*len] = '/';
            memcpy(out + *len + 1, path, n);
            *len += 1 + n;
        }
        path += n;
    }
    out[*len] = '\0';
    return true;
}

int path_fold(const char *base, const char *path, char ret[static PATH_MAX], struct error *err)
{
    size_t len = 0;
    if (!fold(ret, &len, *path == '/' ? "" : base) || !fold(ret, &len, path))
        return error_set(err, ENAMETOOLONG, "a path may be %d bytes at most", PATH_MAX - 1);
    if (len == 0)
        text_copy(ret, PATH_MAX, "/");
    return 0;
}

int workspace_path(const char *base, const char *path, char ret[static PATH_MAX], struct error *err)
{
    char folded[PATH_MAX];
    if (path_fold(base, path, folded, err) < 0)
        return error_code(err);
    const char *below = text_after(folded, SANDBOX_WORKSPACE);
    if (!below || (*below != '\0' && *below != '/'))
        return error_set(err, EACCES, "%.512s is outside " SANDBOX_WORKSPACE, folded);
    text_copy(ret, PATH_MAX, folded);
    return 0;
}
