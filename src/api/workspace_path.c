#include "api/workspace_path.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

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
