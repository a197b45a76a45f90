#include "base/ignore.h"

#include "base/fs.h"
#include "base/glob.h"
#include "base/text.h"

#include <limits.h>

struct rule {
    uint32_t pattern;  /* an offset in the text */
    uint16_t base_len; /* of the directory that the rule is from, with a slash */
    bool negated, directories_only, anchored;
};

struct ignore ignore_make(void)
{
    return (struct ignore){
        .text.limit = IGNORE_TEXT_MAX,
        .rules.limit = IGNORE_TEXT_MAX * sizeof(struct rule),
        .steps = INT64_MAX,
    };
}

void ignore_done(struct ignore *ignore)
{
    buf_done(&ignore->text);
    buf_done(&ignore->rules);
}

struct ignore_mark ignore_mark(const struct ignore *ignore)
{
    return (struct ignore_mark){ ignore->text.len, ignore->rules.len, ignore->floor };
}

void ignore_rewind(struct ignore *ignore, struct ignore_mark mark)
{
    buf_truncate(&ignore->text, mark.text_len);
    buf_truncate(&ignore->rules, mark.rules_len);
    ignore->text.error = ignore->rules.error = 0;
    ignore->floor = mark.floor;
}

/* Drops a carriage return, and then the spaces at the end that are not escaped. */
static size_t trim(char *line)
{
    size_t len = strlen(line), kept = 0;
    len -= len > 0 && line[len - 1] == '\r';
    for (size_t i = 0; i < len; i++) {
        if (line[i] == ' ')
            continue;
        i += line[i] == '\\' && i + 1 < len;
        kept = i + 1;
    }
    line[kept] = '\0';
    return kept;
}

static void add_rule(struct ignore *ignore, char *line, size_t dir_len)
{
    size_t len = trim(line);
    if (len == 0 || *line == '#')
        return;
    struct rule rule = {
        .base_len = (uint16_t)(dir_len + 1),
        .negated = *line == '!',
        .directories_only = line[len - 1] == '/',
    };
    line[len - rule.directories_only] = '\0';
    line += rule.negated;
    rule.anchored = strchr(line, '/') != NULL;
    rule.pattern = (uint32_t)(line + (*line == '/') - ignore->text.data);
    buf_add(&ignore->rules, &rule, sizeof(rule));
}

bool ignore_add_text(struct ignore *ignore, const char *text, size_t dir_len)
{
    struct ignore_mark mark = ignore_mark(ignore);
    text = text_after(text, "\xef\xbb\xbf") ?: text;
    buf_add(&ignore->text, text, strlen(text) + 1);
    if (!ignore->text.error) {
        for (char *line, *rest = ignore->text.data + mark.text_len; (line = strsep(&rest, "\n"));)
            add_rule(ignore, line, dir_len);
        if (!ignore->rules.error)
            return true;
    }
    ignore_rewind(ignore, mark);
    return false;
}

static bool add_file(struct ignore *ignore, const char *path, int flags, size_t dir_len)
{
    struct error err;
    cleanup(fd_done) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY | flags, NULL, &err);
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR || fd == -EISDIR;
    cleanup(buf_done) struct buf text = { .limit = IGNORE_TEXT_MAX };
    return buf_read_all(&text, fd, &err) == 0 && ignore_add_text(ignore, buf_str(&text), dir_len);
}

bool ignore_add_directory(struct ignore *ignore, const char *dir)
{
    char path[PATH_MAX];
    return text_format(path, sizeof(path), "%s/.gitignore", dir) &&
           add_file(ignore, path, O_NOFOLLOW, strlen(dir)); /* git follows no link here either */
}

/* If `dir`/`name` is a file that holds `prefix` and a path, puts that path in `ret`. */
static void follow_pointer(const char *dir, const char *name, const char *prefix,
                           char ret[static PATH_MAX])
{
    char path[PATH_MAX];
    struct error ignored;
    cleanup(buf_done) struct buf text = { .limit = PATH_MAX };
    if (!text_format(path, sizeof(path), "%s/%s", dir, name) ||
        file_read(AT_FDCWD, path, &text, &ignored) < 0)
        return;
    const char *target = text_after(buf_str(&text), prefix);
    if (target && text_format(path, sizeof(path), "%s/%.*s", *target == '/' ? "" : dir,
                              (int)strcspn(target, "\r\n"), target))
        text_copy(ret, PATH_MAX, path);
}

bool ignore_add_repository(struct ignore *ignore, const char *dir)
{
    ignore->floor = ignore->rules.len / sizeof(struct rule);
    /* A submodule's or a work tree's .git is a file that says where the real one is. */
    char git[PATH_MAX], path[PATH_MAX];
    if (!text_format(git, sizeof(git), "%s/.git", dir))
        return false;
    follow_pointer(dir, ".git", "gitdir: ", git);
    follow_pointer(git, "commondir", "", git);
    return text_format(path, sizeof(path), "%s/info/exclude", git) &&
           add_file(ignore, path, 0, strlen(dir));
}

static bool is_repository(const char *path, size_t len)
{
    char git[PATH_MAX];
    return text_format(git, sizeof(git), "%.*s/.git", (int)len, path) && access(git, F_OK) == 0;
}

bool ignore_add_parents(struct ignore *ignore, const char *dir)
{
    size_t top = strlen(dir);
    while (!is_repository(dir, top)) {
        if (top == 0)
            return true;
        top = (size_t)((const char *)memrchr(dir, '/', top) - dir);
    }
    bool sound = true;
    for (size_t len = top; dir[len]; len += 1 + strcspn(dir + len + 1, "/")) {
        char parent[PATH_MAX];
        text_copy(parent, len + 1, dir);
        if (len == top)
            sound &= ignore_add_repository(ignore, parent);
        sound &= ignore_add_directory(ignore, parent);
    }
    return sound;
}

bool ignore_matches(struct ignore *ignore, const char *path, bool is_directory)
{
    const struct rule *rules = (const struct rule *)ignore->rules.data;
    const char *name = basename(path);
    for (size_t i = ignore->rules.len / sizeof(*rules); i > ignore->floor; i--) {
        const struct rule *rule = &rules[i - 1];
        ignore->steps--;
        if ((is_directory || !rule->directories_only) &&
            glob_matches_within(ignore->text.data + rule->pattern,
                                rule->anchored ? path + rule->base_len : name, &ignore->steps))
            return !rule->negated;
    }
    return false;
}
