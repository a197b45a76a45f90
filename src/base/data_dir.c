#include "base/data_dir.h"
#include "base/text.h"

static int join(char ret[static PATH_MAX], const char *dir, const char *rest, struct error *err)
{
    if (!text_format(ret, PATH_MAX, "%s%s", dir, rest))
        return error_set(err, ENAMETOOLONG, "the data directory's path is too long");
    return 0;
}

int data_dir_default(char ret[static PATH_MAX], struct error *err)
{
    const char *chosen = getenv("BOTHY_DATA_DIR");
    if (chosen && *chosen)
        return join(ret, chosen, "", err);
    if (geteuid() == 0)
        return join(ret, "/var/lib/bothy", "", err);

    /* The XDG specification says to ignore a relative path. */
    const char *xdg = getenv("XDG_DATA_HOME");
    if (xdg && *xdg == '/')
        return join(ret, xdg, "/bothy", err);
    const char *home = getenv("HOME");
    if (home && *home == '/')
        return join(ret, home, "/.local/share/bothy", err);
    return error_set(err, ENOENT, "no data directory: set HOME or BOTHY_DATA_DIR");
}
