#include "guest/draft.h"

#include "base/random.h"
#include "base/text.h"
#include "guest/xattrs.h"

#include <stdio.h>
#include <sys/sendfile.h>

#define LINKS_MAX 40

static int directory_len(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Renaming over a symlink would replace the link, where a write changes what it points to. */
static int follow_links(const char *path, char ret[static PATH_MAX], struct error *err)
{
    bool fits = text_copy(ret, PATH_MAX, path);
    for (int links = 0; fits && links < LINKS_MAX; links++) {
        char target[PATH_MAX];
        ssize_t len = readlink(ret, target, sizeof(target) - 1);
        if (len < 0)
            return 0;
        target[len] = '\0';
        int kept = target[0] == '/' ? 0 : directory_len(ret);
        fits = text_copy(ret + kept, PATH_MAX - (size_t)kept, target);
    }
    errno = fits ? ELOOP : ENAMETOOLONG;
    return error_sys(err, "%s", path);
}

bool draft_name_beside(const char *path, const char *prefix, char ret[static PATH_MAX])
{
    char id[ID_SIZE];
    random_id(id);
    errno = ENAMETOOLONG;
    return text_format(ret, PATH_MAX, "%.*s%s%s", directory_len(path), path, prefix, id);
}

static int create_temp(struct draft *draft, const char *beside, bool exists)
{
    if (draft_name_beside(beside, exists ? DRAFT_PREFIX : DRAFT_NEW, draft->temp))
        draft->fd = open(draft->temp, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->fd;
}

int draft_open(const char *path, mode_t mode, struct draft *draft, struct error *err)
{
    if (follow_links(path, draft->target, err) < 0)
        return error_code(err);
    struct stat old;
    bool exists = stat(draft->target, &old) == 0;
    if ((!exists && errno != ENOENT) || (exists && access(draft->target, W_OK) < 0))
        return error_sys(err, "%s", path);
    if (text_ends_with(draft->target, "/") || (exists && S_ISDIR(old.st_mode)))
        return error_set(err, EISDIR, "%s is a directory", path);
    if (exists && !S_ISREG(old.st_mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);

    if (create_temp(draft, draft->target, exists) < 0 && errno == ENOENT) {
        if (dir_make_parents(AT_FDCWD, draft->target, 0755, err) < 0)
            return error_code(err);
        create_temp(draft, draft->target, exists);
    }
    /* A rename needs a writable directory, and must not change the file's owner or part it from
     * its other names. Failing that, the finished draft is copied into the file. */
    draft->in_place = exists && (draft->fd < 0 ? errno == EACCES
                                               : old.st_nlink > 1 ||
                                                     fchown(draft->fd, old.st_uid, old.st_gid) < 0);
    if (draft->in_place && draft->fd < 0)
        create_temp(draft, "/tmp/", exists);
    if (draft->fd < 0)
        return error_sys(err, "%s", path);
    if (exists && !draft->in_place)
        xattrs_inherit(draft->fd, draft->target);
    draft->mode = mode ? mode : exists ? old.st_mode & 07777 : 0644;
    draft->must_set_mode = !exists || draft->mode != (old.st_mode & 07777);
    return 0;
}

static int copy_in_place(const struct draft *draft, struct error *err)
{
    cleanup(fd_done) int to = file_open_regular(AT_FDCWD, draft->target, O_WRONLY, NULL, err);
    if (to < 0)
        return to;
    if (draft->must_set_mode && fchmod(to, draft->mode) < 0)
        return error_sys(err, "set the mode of %s", draft->target);
    off_t at = 0;
    ssize_t n;
    while ((n = TEMP_FAILURE_RETRY(sendfile(to, draft->fd, &at, GIB))) > 0)
        continue;
    if (n < 0 || ftruncate(to, at) < 0)
        return error_sys(err, "write %s", draft->target);
    fchmod(to, draft->mode); /* only its owner may give setuid back */
    return 0;
}

int draft_commit(struct draft *draft, struct error *err)
{
    if (draft->in_place)
        return copy_in_place(draft, err);
    /* The mode comes last, because writing clears setuid. */
    if (fchmod(draft->fd, draft->mode) < 0 || rename(draft->temp, draft->target) < 0)
        return error_sys(err, "replace %s", draft->target);
    fd_done(&draft->fd);
    return 0;
}

void draft_done(struct draft *draft)
{
    if (draft->fd >= 0)
        unlink(draft->temp);
    fd_done(&draft->fd);
}
