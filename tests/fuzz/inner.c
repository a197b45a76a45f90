/* Parsers that no header offers, or whose names clash with the daemon's. */
#include "fuzz.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "cli/image/ignore.c"

#define account_find guest_account_find
#include "guest/account.c"

#include "agent/guidance.c"
#include "guest/tools/mismatch.c"
#include "jail/host_apt.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* A path, and a .dockerignore. */
FUZZ(dockerignore, "cli/image/ignore.c")
{
    const char *path = next_text(&in);
    cleanup(dockerignore_done) struct dockerignore ignore = { 0 };
    every_file_is(in);
    if (dockerignore_load(-1, &ignore, ERR) < 0)
        return false;
    enum tar_choice as_file = dockerignore_choose(&ignore, path, false);
    REQUIRE(as_file != TAR_SEARCH);
    REQUIRE((as_file == TAR_TAKE) == (dockerignore_choose(&ignore, path, true) == TAR_TAKE));
    return as_file == TAR_LEAVE;
}

/* A user, and what /etc/passwd and /etc/group both hold. */
FUZZ(passwd, "guest/account.c")
{
    const char *user = next_text(&in);
    struct account account;
    every_file_is(in);
    account_id_name("", 1000, scrap(8), 8);
    if (!find_user(user, &account) || !find_groups(NULL, &account))
        return false;
    REQUIRE(account.uid <= ID_MAX && account.gid <= ID_MAX);
    return account_find(user, &account, ERR) == 0 || geteuid() != 0;
}

/* All that mismatch.c needs of tools.c, which is not linked. */
bool job_expired(void)
{
    return false;
}

size_t count_newlines(const char *text, size_t len)
{
    size_t count = 0;
    while (len > 0)
        count += text[--len] == '\n';
    return count;
}

static struct span next_span(struct input *in)
{
    struct input part = next_part(in);
    return (struct span){ memcpy(scrap(part.len + 1), part.data, part.len), part.len };
}

/* A file, and an edit's old and new text. */
FUZZ(edit_mismatch, "guest/tools/mismatch.c")
{
    struct span file = next_span(&in), old = next_span(&in), new = next_span(&in);
    if (old.len == 0)
        return false;
    if (span_find(file, file.data, old))
        REQUIRE(mismatch_ambiguous(file, old, ERR) == -ENOTUNIQ);
    else
        REQUIRE(mismatch_missing(file, old, new, ERR) == -ENODATA);
    return strstr(ERR->message, "line");
}

FUZZ(front_matter, "agent/guidance.c")
{
    BUF(line);
    JSON(name) = front_matter(text_of(in), "name");
    add_on_one_line(&line, json_string_value(name) ?: "", SKILL_NAME_MAX);
    REQUIRE(line.len <= SKILL_NAME_MAX && utf8_valid(buf_str(&line), line.len));
    REQUIRE(!strpbrk(buf_str(&line), "\r\n"));
    return line.len > 0;
}

/* No URL keeps its login, in either format. */
FUZZ(apt_sources, "jail/host_apt.c")
{
    BUF(clean);
    apt_sources_clean(text_of(in), false, &clean);
    apt_sources_clean(text_of(in), true, &clean);
    for (const char *url = buf_str(&clean); (url = strstr(url, "://")); url++)
        REQUIRE(url[strcspn(url, "@ \t\n")] != '@');
    return strstr(buf_str(&clean), "://");
}
