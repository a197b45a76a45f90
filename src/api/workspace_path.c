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

int workspace_path(const char *base, const char *path, char ret[static PATH_MAX], struct error *err)
{
    char folded[PATH_MAX];
    size_t len = 0;
    if (!fold(folded, &len, *path == '/' ? "" : base) || !fold(folded, &len, path))
        return error_set(err, ENAMETOOLONG, "a path may be %d bytes at most", PATH_MAX - 1);
    const char *below = text_after(folded, SANDBOX_WORKSPACE);
    if (!below || (*below != '\0' && *below != '/'))
        return error_set(err, EACCES, "%.512s is outside " SANDBOX_WORKSPACE, len ? folded : "/");
    memcpy(ret, folded, len + 1);
    return 0;
}
