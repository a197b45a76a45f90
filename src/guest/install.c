#include "guest/install.h"

#include "archive/tar.h"
#include "base/fs.h"
#include "base/text.h"
#include "guest/account.h"
#include "wire/fields.h"
#include "wire/guest.h"

static bool is_directory(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int choose_owners(const char *owner, struct tar_root *how, struct error *err)
{
    struct account account = { 0 };
    if (owner && account_find(owner, &account, err) < 0)
        return error_code(err);
    if (geteuid() == 0)
        how->owners = owner ? TAR_OWNERS_GIVEN : TAR_OWNERS_KEPT;
    how->uid = account.uid;
    how->gid = account.gid;
    return 0;
}

int install_archive(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *path = field_get_text(request, FIELD_PATH);
    const char *name = field_get_text(request, FIELD_FILE_NAME);
    const char *octal = field_get_text(request, FIELD_OCTAL_MODE);
    if (!path)
        return error_set(err, EINVAL, "the destination is missing");
    char below[PATH_MAX];
    bool inside = name && (text_ends_with(path, "/") || is_directory(path));
    if (!text_format(below, sizeof(below), "%s/%s", path, inside ? name : ""))
        return error_set(err, ENAMETOOLONG, "the destination's path is too long");

    mode_t mode = octal ? (mode_t)strtoul(octal, NULL, 8) & 07777 : 0;
    struct tar_root how = {
        .below = below,
        .sole_member = name,
        .strip = (uint32_t)field_get_number(request, FIELD_STRIP),
        .mode = octal ? &mode : NULL,
    };
    struct tar_limits left = { GUEST_UNPACK_BYTES_MAX, GUEST_UNPACK_ENTRIES_MAX };
    if (choose_owners(field_get_text(request, FIELD_OWNER), &how, err) < 0 ||
        worker_send(channel, GUEST_OK, NULL, err) < 0 ||
        tar_unpack_root(&how, &left, worker_receive, channel, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_OK, NULL, err);
}

/* A symlink to a directory will do. Anything else of that name gives way. */
static int provide_directory(const char *path, mode_t mode, struct error *err)
{
    if (is_directory(path))
        return 0;
    unlink(path);
    return mkdir(path, mode) < 0 || chmod(path, mode) < 0 ? error_sys(err, "make %s", path) : 0;
}

static int replace_file(const char *path, const char *content, mode_t mode, struct error *err)
{
    if (tree_remove(AT_FDCWD, path, err) < 0)
        return error_code(err);
    return file_write(AT_FDCWD, path, content, strlen(content), mode, err);
}

/* `docker export` leaves these empty. */
static int provide_file(const char *path, const char *content, struct error *err)
{
    struct stat st;
    if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0)
        return 0;
    return replace_file(path, content, 0644, err);
}

/* An image's resolv.conf is that of the machine that built it, or a link to a resolver's. */
static int provide_network(struct error *err)
{
    if (is_directory("/etc/sudoers.d") &&
        replace_file("/etc/sudoers.d/bothy", GUEST_SUDO_DEFAULTS, 0440, err) < 0)
        return error_code(err);
    return replace_file("/etc/resolv.conf", GUEST_RESOLV_CONF, 0644, err);
}

int install_furniture(struct channel *channel, const struct frame *request, struct error *err)
{
    struct account owner;
    if (account_find(field_get_text(request, FIELD_OWNER), &owner, err) < 0 ||
        provide_directory("/tmp", 01777, err) < 0 || provide_directory("/etc", 0755, err) < 0 ||
        provide_directory("/workspace", 0755, err) < 0 ||
        provide_file("/etc/hosts", GUEST_HOSTS, err) < 0 ||
        provide_file("/etc/hostname", GUEST_HOSTNAME "\n", err) < 0 || provide_network(err) < 0)
        return error_code(err);
    if (geteuid() == 0 && chown("/workspace", owner.uid, owner.gid) < 0)
        return error_sys(err, "give /workspace to %s", owner.name);
    return worker_send(channel, GUEST_OK, NULL, err);
}
