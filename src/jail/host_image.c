#include "jail/host_image.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "jail/host_apt.h"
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
    "matplotlibrc,mime.types,os-release,protocols,services,shells,ssl/certs,ssl/openssl.cnf,"
    "terminfo,ca-certificates.conf,dpkg/origins,apt/{keyrings,mirrors/*.list,preferences,"
    "preferences.d,sources.list,sources.list.d/*.{list,sources},trusted.gpg,trusted.gpg.d}}}";

#define PAM_PERMIT                                                                                 \
    "account required pam_permit.so\npassword required pam_permit.so\n"                            \
    "session required pam_permit.so\n"

/* dpkg replaces its files by renaming, so links to the host's will do, in directories of its own.
 */
#define OWN_DPKG_STATE "/etc/dpkg/own-state"
static const char own_dpkg_state[] =
    "#!/bin/sh -e\ncd " HOST_DPKG "\nfor dir in alternatives triggers info; do\n"
    "    if [ -d $dir ] && [ ! -L $dir ]; then continue; fi\n"
    "    rm -rf $dir.new\n    cp -rs " HOST_DPKG_VIEW "/$dir $dir.new\n"
    "    rm -f $dir.new/Lock $dir\n    mv $dir.new $dir\ndone\n";

#define DPKG_LINK(name)                                                                            \
    {                                                                                              \
        "var/lib/dpkg/" name, S_IFLNK, HOST_DPKG_VIEW "/" name                                     \
    }

static const struct entry {
    const char *path;
    mode_t mode;
    const char *content; /* of a file, or a symlink's target */
    bool users;          /* belongs to `user` */
} entries[] = {
    { "dev", S_IFDIR | 0755 },
    { "etc", S_IFDIR | 0755 },
    { "etc/apt", S_IFDIR | 0755 },
    { "etc/apt/apt.conf.d", S_IFDIR | 0755 },
    { "etc/apt/mirrors", S_IFDIR | 0755 },
    { "etc/apt/sources.list.d", S_IFDIR | 0755 },
    { "etc/dpkg", S_IFDIR | 0755 },
    { "etc/e2b", S_IFDIR | 0755 },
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
    { "run/lock", S_IFDIR | 01777 },
    { "sys", S_IFDIR | 0755 },
    { "tmp", S_IFDIR | 01777 },
    { "usr", S_IFDIR | 0755 },
    { "var", S_IFDIR | 0755 },
    { "var/cache", S_IFDIR | 0755 },
    { "var/cache/apt", S_IFDIR | 0755 },
    { "var/cache/debconf", S_IFDIR | 0755 },
    { "var/lib", S_IFDIR | 0755 },
    { "var/lib/apt", S_IFDIR | 0755 },
    { "var/lib/dpkg", S_IFDIR | 0755 },
    { "var/lib/dpkg/updates", S_IFDIR | 0755 },
    DPKG_LINK("alternatives"),
    DPKG_LINK("arch"),
    DPKG_LINK("diversions"),
    DPKG_LINK("info"),
    DPKG_LINK("status"),
    DPKG_LINK("triggers"),
    { "var/lock", S_IFLNK, "../run/lock" },
    { "var/log", S_IFDIR | 0755 },
    { "var/log/apt", S_IFDIR | 0755 },
    { "var/run", S_IFLNK, "../run" },
    { "var/tmp", S_IFDIR | 01777 },
    { "workspace", S_IFDIR | 0755, .users = true },
    { "etc/passwd", S_IFREG | 0644,
      "root:x:0:0:root:/root:/bin/bash\n"
      "daemon:x:1:1::/usr/sbin:/usr/sbin/nologin\n"
      "man:x:6:12::/var/cache/man:/usr/sbin/nologin\n"
      "www-data:x:33:33::/var/www:/usr/sbin/nologin\n"
      "_apt:x:42:65534::/nonexistent:/usr/sbin/nologin\n"
      "user:x:1000:1000::/home/user:/bin/bash\n"
      "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n" },
    { "etc/group", S_IFREG | 0644,
      "root:x:0:\ndaemon:x:1:\nadm:x:4:\ntty:x:5:\nmail:x:8:\nman:x:12:\nsudo:x:27:user\n"
      "audio:x:29:\nwww-data:x:33:\nshadow:x:42:\nutmp:x:43:\nvideo:x:44:\nstaff:x:50:\n"
      "games:x:60:\nusers:x:100:\nuser:x:1000:\nnogroup:x:65534:\n" },
    { "etc/shadow", S_IFREG | 0600, "root:*:::::::\nuser:*:::::::\nnobody:*:::::::\n" },
    { "etc/hostname", S_IFREG | 0644, GUEST_HOSTNAME "\n" },
    { "etc/hosts", S_IFREG | 0644, GUEST_HOSTS },
    { "etc/resolv.conf", S_IFREG | 0644, GUEST_RESOLV_CONF },
    { "etc/mtab", S_IFLNK, "../proc/self/mounts" },
    { "etc/nsswitch.conf", S_IFREG | 0644,
      "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n" },
    { "etc/sudoers", S_IFREG | 0440,
      "Defaults !fqdn, !syslog, !use_pty\n" GUEST_SUDO_DEFAULTS
      "Defaults env_keep += \"*_proxy *_PROXY DEBIAN_FRONTEND\"\n"
      "Defaults secure_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"
      "root ALL=(ALL:ALL) ALL\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n" },
    { "etc/pam.d/other", S_IFREG | 0644, "auth required pam_rootok.so\n" PAM_PERMIT },
    /* Clients read a login shell's output, so this prints nothing. */
    { "etc/profile", S_IFREG | 0644,
      "for script in /etc/profile.d/*.sh; do\n"
      "    if [ -r \"$script\" ]; then . \"$script\"; fi\ndone\nunset script\n"
      "if [ \"${PS1-}\" ] && [ \"${BASH-}\" ]; then . /etc/bash.bashrc; fi\n" },
    /* E2B's users expect a `python`, which Debian lacks. A real one comes first. */
    { "etc/profile.d/e2b.sh", S_IFREG | 0644,
      "if [ \"${E2B_SANDBOX-}\" ]; then PATH=$PATH:/etc/e2b; fi\n" },
    { "etc/e2b/python", S_IFREG | 0755, "#!/bin/sh\nexec python3 \"$@\"\n" },
    { "etc/bash.bashrc", S_IFREG | 0644, "PS1='\\u@\\h:\\w\\$ '\n" },
    { &OWN_DPKG_STATE[1], S_IFREG | 0755, own_dpkg_state },
    /* Most of the host's files in /etc are missing, which dpkg would ask about at an upgrade. */
    { "etc/dpkg/dpkg.cfg", S_IFREG | 0644,
      "pre-invoke=" OWN_DPKG_STATE "\nforce-confdef\nforce-confold\n" },
    { "etc/debconf.conf", S_IFREG | 0644,
      "Config: config\nTemplates: templates\nFrontend: noninteractive\n\n"
      "Name: config\nDriver: File\nFilename: /var/cache/debconf/config.dat\n\n"
      "Name: templates\nDriver: File\nMode: 644\nFilename: /var/cache/debconf/templates.dat\n" },
    /* The system that EXTERNALLY-MANAGED protects is only the sandbox's copy. */
    { "etc/pip.conf", S_IFREG | 0644, "[global]\nbreak-system-packages = true\n" },
    { "home/user/.npmrc", S_IFREG | 0644, "prefix=/home/user/.local\n", .users = true },
};

static int make_entry(int root, const struct entry *entry, struct error *err)
{
    mode_t mode = entry->mode & 07777;
    int r = 0;
    if (S_ISLNK(entry->mode))
        r = symlinkat(entry->content, root, entry->path);
    else if (S_ISDIR(entry->mode))
        r = mkdirat(root, entry->path, mode);
    else if (file_write(root, entry->path, entry->content, strlen(entry->content), mode, err) < 0)
        return error_code(err);
    uid_t user = ID_DISK_FIRST + GUEST_USER_ID;
    if (r == 0 && entry->users && geteuid() == 0)
        r = fchownat(root, entry->path, user, user, 0);
    return r < 0 ? error_sys(err, "make %s", entry->path) : 0;
}

static int copy_file(int root, const char *path, mode_t mode, struct error *err)
{
    cleanup(buf_done) struct buf data = { .limit = COPY_FILE_MAX };
    if (file_read(AT_FDCWD, path, &data, err) < 0)
        return error_code(err);
    if (text_after(path, "/etc/apt/sources.list") || text_after(path, "/etc/apt/mirrors/")) {
        cleanup(buf_done) struct buf raw = buf_take(&data);
        data.limit = COPY_FILE_MAX;
        apt_sources_clean(buf_str(&raw), text_ends_with(path, ".sources"), &data);
        if (buf_check(&data, err) < 0)
            return error_code(err);
    }
    return file_write(root, path + 1, data.data, data.len, mode & 0755, err);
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
    if (S_ISREG(st.st_mode))
        return copy_file(root, path, st.st_mode, err);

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
