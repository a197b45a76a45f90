#include "sandbox/path.h"

#include "base/text.h"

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
