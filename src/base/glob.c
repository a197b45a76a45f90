#include "base/glob.h"

#include "base/text.h"

#include <fnmatch.h>
#include <limits.h>

static const char *after_name(const char *path)
{
    path = strchrnul(path, '/');
    return path + (*path == '/');
}

static bool first_name(const char *path, char ret[static NAME_MAX + 1])
{
    size_t len = strcspn(path, "/");
    if (len > NAME_MAX)
        return false;
    *(char *)mempcpy(ret, path, len) = '\0';
    return true;
}

static bool first_names_match(const char *glob, const char *path)
{
    char pattern[NAME_MAX + 1], name[NAME_MAX + 1];
    return first_name(glob, pattern) && first_name(path, name) &&
           (streq(pattern, name) || fnmatch(pattern, name, 0) == 0);
}

static bool matches(const char *glob, const char *path, bool below)
{
    const char *retry_glob = NULL, *retry_path = NULL;
    while (*glob) {
        if (text_after(glob, "**/")) {
            retry_glob = glob = after_name(glob);
            retry_path = path;
        } else if (!*path) {
            return below;
        } else if (first_names_match(glob, path)) {
            glob = after_name(glob);
            path = after_name(path);
        } else if (retry_glob) {
            glob = retry_glob;
            path = retry_path = after_name(retry_path);
        } else {
            return false;
        }
    }
    return true;
}

bool glob_covers(const char *glob, const char *path)
{
    return matches(glob, path, false);
}

bool glob_reaches_into(const char *glob, const char *path)
{
    return matches(glob, path, true);
}
