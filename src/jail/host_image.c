#include "jail/host_image.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "wire/guest.h"
#include "wire/jail.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

#define CHECK_EVERY_MS 1000
#define COPY_DEPTH_MAX 8
#define COPY_FILE_MAX (64 * MIB)

/* Of these, only what every user of the host can read is copied. */
static const char from_host[] =
    "/{bin,sbin,lib,lib32,lib64,libx32,etc/{alternatives,debian_version,fonts,inputrc,"
    "java-*-openjdk,ld-musl-*.path,ld.so.cache,ld.so.conf,ld.so.conf.d,localtime,login.defs,"
    "mime.types,os-release,protocols,services,shells,ssl/certs,ssl/openssl.cnf,terminfo}}";

#define PAM_PERMIT                                                                                 \
    "account required pam_permit.so\npassword required pam_permit.so\n"                            \
    "session required pam_permit.so\n"

static const struct entry {
    const char *path;
    mode_t mode;
    const char *content; /* of a file, or a symlink's target */
    bool users;          /* belongs to `user` */
} entries[] = {
    { "dev", S_IFDIR | 0755 },
    { "etc", S_IFDIR | 0755 },
    { "etc/pam.d", S_IFDIR | 0755 },
    { "etc/profile.d", S_IFDIR | 0755 },
    { "etc/ssl", S_IFDIR | 0755 },
    { "home", S_IFDIR | 0755 },
    { "home/user", S_IFDIR | 0755, .users = true },
    { "mnt", S_IFDIR | 0755 },
    { "opt", S_IFDIR | 0755 },
    { "proc", S_IFDIR | 0755 },
    { "root", S_IFDIR | 0700 },
    { "run", S_IFDIR | 0755 },
    { "sys", S_IFDIR | 0755 },
    { "tmp", S_IFDIR | 01777 },
    { "usr", S_IFDIR | 0755 },
    { "var", S_IFDIR | 0755 },
    { "var/cache", S_IFDIR | 0755 },
    { "var/lib", S_IFDIR | 0755 },
    { "var/log", S_IFDIR | 0755 },
    { "var/run", S_IFLNK, "../run" },
    { "var/tmp", S_IFDIR | 01777 },
    { "workspace", S_IFDIR | 0755, .users = true },
    { "etc/passwd", S_IFREG | 0644,
      "root:x:0:0:root:/root:/bin/bash\n"
      "user:x:1000:1000::/home/user:/bin/bash\n"
      "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n" },
    { "etc/group", S_IFREG | 0644,
      "root:x:0:\ntty:x:5:\nsudo:x:27:user\nusers:x:100:\nuser:x:1000:\nnogroup:x:65534:\n" },
    { "etc/shadow", S_IFREG | 0600, "root:*:::::::\nuser:*:::::::\nnobody:*:::::::\n" },
    { "etc/hostname", S_IFREG | 0644, GUEST_HOSTNAME "\n" },
    { "etc/hosts", S_IFREG | 0644, GUEST_HOSTS },
    { "etc/mtab", S_IFLNK, "../proc/self/mounts" },
    { "etc/nsswitch.conf", S_IFREG | 0644,
      "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n" },
    { "etc/sudoers", S_IFREG | 0440,
      "Defaults !fqdn, !syslog, !use_pty\n"
      "Defaults secure_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"
      "root ALL=(ALL:ALL) ALL\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n" },
    { "etc/pam.d/other", S_IFREG | 0644, "auth required pam_rootok.so\n" PAM_PERMIT },
    /* Clients read a login shell's output, so this prints nothing. */
    { "etc/profile", S_IFREG | 0644,
      "for script in /etc/profile.d/*.sh; do\n"
      "    if [ -r \"$script\" ]; then . \"$script\"; fi\ndone\nunset script\n" },
    { "etc/bash.bashrc", S_IFREG | 0644, "PS1='\\u@\\h:\\w\\$ '\n" },
};

static int make_entry(int root, const struct entry *entry, struct error *err)
{
    mode_t mode = entry->mode & 07777;
    if (S_ISREG(entry->mode))
        return file_write(root, entry->path, entry->content, strlen(entry->content), mode, err);
    int r = S_ISLNK(entry->mode) ? symlinkat(entry->content, root, entry->path)
                                 : mkdirat(root, entry->path, mode);
    uid_t user = ID_DISK_FIRST + GUEST_USER_ID;
    if (r == 0 && entry->users && geteuid() == 0)
        r = fchownat(root, entry->path, user, user, 0);
    return r < 0 ? error_sys(err, "make %s", entry->path) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by COPY_DEPTH_MAX */
static int copy(int root, const char *path, int depth, struct error *err)
{
    char other[PATH_MAX];
    struct stat st;
    if (lstat(path, &st) < 0 || !(st.st_mode & S_IROTH) || depth > COPY_DEPTH_MAX)
        return 0;
    if (S_ISLNK(st.st_mode)) {
        ssize_t len = readlink(path, other, sizeof(other) - 1);
        other[MAX(len, 0)] = '\0';
        return make_entry(root, &(struct entry){ path + 1, S_IFLNK, other }, err);
    }
    if (!strchr(path + 1, '/'))
        return error_set(err, ENOTSUP, "%s must be a link into /usr (install usrmerge)", path);
    if (S_ISREG(st.st_mode)) {
        cleanup(buf_done) struct buf data = { .limit = COPY_FILE_MAX };
        if (file_read(AT_FDCWD, path, &data, err) < 0)
            return error_code(err);
        return file_write(root, path + 1, data.data, data.len, st.st_mode & 0755, err);
    }

    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, path);
    if (!dir)
        return 0;
    if (dir_make(root, path + 1, 0755, err) < 0)
        return error_code(err);
    dir_foreach(entry, dir)
        if (!text_ends_with(entry->d_name, ".gz") && /* half of all alternatives are manual pages */
            text_format(other, sizeof(other), "%s/%s", path, entry->d_name) &&
            copy(root, other, depth + 1, err) < 0)
            return error_code(err);
    return 0;
}

static int build(const char *path, const glob_t *sources, struct error *err)
{
    static const char draft[] = "host/draft";
    if (tree_remove(AT_FDCWD, draft, err) < 0 || dir_make(AT_FDCWD, draft, 0755, err) < 0)
        return error_code(err);
    cleanup(fd_done) int root = open(draft, O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_sys(err, "open %s", draft);
    for (size_t i = 0; i < ARRAY_LEN(entries); i++)
        if (make_entry(root, &entries[i], err) < 0)
            return error_code(err);
    for (size_t i = 0; i < sources->gl_pathc; i++)
        if (copy(root, sources->gl_pathv[i], 0, err) < 0)
            return error_code(err);
    return renameat(AT_FDCWD, draft, AT_FDCWD, path) < 0 ? error_sys(err, "rename %s", draft) : 0;
}

/* Package managers replace files by renaming, which shows in the directory's own times. */
static uint64_t version_of(const glob_t *sources, const char *boot)
{
    uint64_t hash = hash_mix(HASH_START, boot, strlen(boot));
    for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
        const char *content = entries[i].content ? entries[i].content : entries[i].path;
        hash = hash_mix(hash, content, strlen(content));
    }
    for (size_t i = 0; i < sources->gl_pathc; i++) {
        struct stat st;
        if (lstat(sources->gl_pathv[i], &st) == 0)
            hash = hash_mix(hash, &st.st_ctim, sizeof(st.st_ctim));
    }
    return hash;
}

int host_image_refresh(struct host_image *image, const char *boot, struct error *err)
{
    if (*image->path && clock_ms() - image->checked_ms < CHECK_EVERY_MS)
        return 0;
    cleanup(globfree) glob_t sources = { 0 };
    if (glob(from_host, GLOB_BRACE, NULL, &sources) != 0)
        return error_set(err, ENOENT, "the host has none of the files that its image needs");

    struct host_image fresh = { .checked_ms = clock_ms() };
    text_format(fresh.path, sizeof(fresh.path), "host/%016" PRIx64, version_of(&sources, boot));
    if (access(fresh.path, F_OK) < 0 && build(fresh.path, &sources, err) < 0)
        return error_wrap(err, "build the host image");
    *image = fresh;
    return 0;
}

int host_image_prune(const struct host_image *image, struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(AT_FDCWD, "host");
    if (!dir)
        return error_sys(err, "open host");
    dir_foreach(entry, dir)
        if (!text_ends_with(image->path, entry->d_name) &&
            tree_remove(dirfd(dir), entry->d_name, err) < 0)
            return error_code(err);
    return 0;
}
