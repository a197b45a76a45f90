#include "guest/account.h"

#include "base/fs.h"
#include "base/text.h"

#include <grp.h>

#define TABLE_MAX (4 * MIB)
#define ID_MAX 65535

enum {
    NAME,
    ID = 2,
    PASSWD_GID = 3,
    GROUP_MEMBERS = 3,
    PASSWD_HOME = 5,
    PASSWD_SHELL,
    COLUMNS
};

struct row {
    char *column[COLUMNS]; /* "" for those that the line lacks */
    uint64_t id;
};

/* An image need not have these files. */
static char *load_table(const char *path, struct buf *text)
{
    struct error ignored;
    return file_read(AT_FDCWD, path, text, &ignored) == 0 ? text->data : NULL;
}

static bool next_row(char **rest, struct row *row)
{
    for (char *line; (line = strsep(rest, "\n"));) {
        for (int i = 0; i < COLUMNS; i++)
            row->column[i] = line ? strsep(&line, ":") : "";
        if (text_to_u64(row->column[ID], ID_MAX, &row->id))
            return true;
    }
    return false;
}

static bool find_user(const char *user, struct account *account)
{
    uint64_t uid = 0, gid = 0;
    bool by_number = streq(user, "root") || text_to_u64(user, ID_MAX, &uid);
    cleanup(buf_done) struct buf text = { .limit = TABLE_MAX };
    struct row row;
    for (char *rest = load_table("/etc/passwd", &text); next_row(&rest, &row);) {
        if (!(by_number ? row.id == uid : streq(row.column[NAME], user)) ||
            !text_to_u64(row.column[PASSWD_GID], ID_MAX, &gid))
            continue;
        *account = (struct account){ .uid = (uid_t)row.id, .gid = (gid_t)gid };
        text_copy(account->name, sizeof(account->name), row.column[NAME]);
        text_copy(account->home, sizeof(account->home), row.column[PASSWD_HOME]);
        text_copy(account->shell, sizeof(account->shell), row.column[PASSWD_SHELL]);
        return true;
    }
    *account = (struct account){ (uid_t)uid, (gid_t)uid, .home = "/", .shell = "/bin/sh" };
    text_copy(account->name, sizeof(account->name), user);
    return by_number;
}

static bool find_groups(const char *primary, struct account *account)
{
    uint64_t gid = account->gid;
    bool found = !primary || text_to_u64(primary, ID_MAX, &gid);
    cleanup(buf_done) struct buf text = { .limit = TABLE_MAX };
    struct row row;
    account->group_count = 1;
    for (char *rest = load_table("/etc/group", &text); next_row(&rest, &row);) {
        if (!found && streq(row.column[NAME], primary)) {
            gid = row.id;
            found = true;
        }
        char *members = *row.column[GROUP_MEMBERS] ? row.column[GROUP_MEMBERS] : NULL;
        for (char *member; (member = strsep(&members, ","));)
            if (streq(member, account->name) && account->group_count < ACCOUNT_GROUPS_MAX)
                account->groups[account->group_count++] = (gid_t)row.id;
    }
    account->gid = account->groups[0] = (gid_t)gid;
    return found;
}

int account_find(const char *spec, struct account *ret, struct error *err)
{
    char copy[128];
    if (!spec || !text_copy(copy, sizeof(copy), spec))
        return error_set(err, EINVAL, "the user's name is missing or too long");
    char *group = copy;
    const char *user = strsep(&group, ":");

    struct account account;
    if (!find_user(user, &account))
        return error_set(err, EINVAL, "the sandbox has no user \"%s\"", user);
    if (!find_groups(group, &account))
        return error_set(err, EINVAL, "the sandbox has no group \"%s\"", group);
    if (geteuid() != 0 && account.uid != geteuid())
        return error_set(err, EINVAL,
                         "cannot run as \"%s\": this sandbox has one user, as do all those of a "
                         "server that was not started by root",
                         spec);
    *ret = account;
    return 0;
}

int account_become(const struct account *account)
{
    if (geteuid() != 0)
        return 0;
    if (setgroups(account->group_count, account->groups) < 0 || setgid(account->gid) < 0)
        return -1;
    return setuid(account->uid);
}

void account_id_name(const char *table, uint32_t id, char *ret, size_t size)
{
    cleanup(buf_done) struct buf text = { .limit = TABLE_MAX };
    struct row row;
    for (char *rest = load_table(table, &text); next_row(&rest, &row);)
        if (row.id == id && text_copy(ret, size, row.column[NAME]))
            return;
    text_format(ret, size, "%u", id);
}
