#include "cli/repair/offer.h"

#include "base/fs.h"
#include "base/hash.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "wire/guest.h"

#include <glob.h>
#include <inttypes.h>

#define TEXT_MAX (64 * KIB)
#define WORD_CHARS ALPHANUMERIC "_+-."

/* A directory is of the first kind whose sign is in it. */
static const struct kind {
    const char *sign;
    const char *programs[2]; /* its directories for PATH */
    const char *shown;       /* the part that sandboxes see */
    const char *variable;    /* gets its path */
    const char *passed;      /* a variable that is handed on */
} kinds[] = {
    { "libexec/pyenv", { "/shims", "/bin" }, "", "PYENV_ROOT", "PYENV_VERSION" },
    { "libexec/rbenv", { "/shims", "/bin" }, "", "RBENV_ROOT", "RBENV_VERSION" },
    { "bin/rustup", { "/bin" }, "/bin", .passed = "RUSTUP_TOOLCHAIN" },
    { "toolchains", { 0 }, "", "RUSTUP_HOME" },
    { "shims", { "/shims", "/bin" }, "" },
    { "bin", { "/bin" }, "" },
    { ".", { "" }, "" },
};

/* What, if it changes in a toolchain, makes a set-up out of date. */
static const char versioned[] = "/{*,bin/*,"
                                "{versions,toolchains}/*/bin/*,"
                                "{.,versions/*}/lib/python*/site-packages/*-info/RECORD}";

/* Sandboxes have their own; and in the home these hold far more than programs. */
static const char *const reserved[] = { "/dev", "/etc", "/proc", "/sys", "/workspace" };
static const char *const personal[] = { "", "/.cache", "/.config", "/.local", "/.local/share" };

struct offer {
    json_t *dirs, *env;
    struct buf path;
    uint64_t stamp;
};

static void offer_done(struct offer *offer)
{
    json_done(&offer->dirs);
    json_done(&offer->env);
    buf_done(&offer->path);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_within(const char *path, const char *dir)
{
    const char *rest = text_after(path, dir);
    return rest && (!*rest || *rest == '/' || streq(dir, "/"));
}

static bool has(const char *dir, const char *name)
{
    char path[PATH_MAX];
    return text_format(path, sizeof(path), "%s/%s", dir, name) && access(path, F_OK) == 0;
}

/* Why sandboxes must not see `dir`, or NULL. */
static const char *objection(const char *dir, const char *task_dir)
{
    char path[PATH_MAX], real[PATH_MAX];
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
        if (is_within(dir, reserved[i]) || is_within(reserved[i], dir))
            return "sandboxes have a directory of their own there";
    for (size_t i = 0; variable("HOME") && i < ARRAY_LEN(personal); i++)
        if (text_format(path, sizeof(path), "%s%s", variable("HOME"), personal[i]) &&
            realpath(path, real) && is_within(real, dir))
            return "that would show much of your home; name the toolchain's own directory";
    if (task_dir && realpath(task_dir, real) && is_within(real, dir))
        return "the task is in it, and sandboxes must not see its checks";
    if (has(dir, "nvm.sh"))
        return "name one version, as in ~/.nvm/versions/node/VERSION";
    return strchr(dir, ':') || !utf8_valid(dir, strlen(dir)) ? "PATH cannot hold its name" : NULL;
}

/* The size and time of each file that tells its version. Returns how many are programs. */
static size_t add_stamp(struct offer *offer, const char *dir)
{
    char pattern[PATH_MAX + sizeof(versioned)];
    text_format(pattern, sizeof(pattern), "%s%s", dir, versioned);
    cleanup(globfree) glob_t found = { 0 };
    size_t programs = 0;
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat st;
        if (stat(found.gl_pathv[i], &st) < 0 || !S_ISREG(st.st_mode))
            continue;
        offer->stamp = hash_mix(offer->stamp, found.gl_pathv[i], strlen(found.gl_pathv[i]));
        offer->stamp = hash_mix(offer->stamp, &st.st_size, sizeof(st.st_size));
        offer->stamp = hash_mix(offer->stamp, &st.st_mtim, sizeof(st.st_mtim));
        programs += (st.st_mode & S_IXUSR) != 0;
    }
    return programs;
}

static int set_variable(struct offer *offer, const char *name, const char *value, struct error *err)
{
    if (name && value && json_object_set_new(offer->env, name, json_string(value)) < 0)
        return error_set(err, EINVAL, "%s is not UTF-8", name);
    return 0;
}

/* Returns its kind, or NULL with `err` filled. */
static const struct kind *add_toolchain(struct offer *offer, const char *given,
                                        const char *task_dir, struct error *err)
{
    char dir[PATH_MAX], shown[PATH_MAX];
    if (!realpath(given, dir) || !has(dir, ".")) {
        error_format(err, EINVAL, "--toolchain %s: %s", given, strerror(errno));
        return NULL;
    }
    const struct kind *kind = kinds;
    while (kind + 1 < kinds + ARRAY_LEN(kinds) && !has(dir, kind->sign))
        kind++;
    const char *reason = objection(dir, task_dir);
    if (!reason && add_stamp(offer, dir) == 0)
        reason = "there is no program in it, or in its bin/";
    if (!reason && json_array_size(offer->dirs) == TOOLCHAINS_MAX)
        reason = "there are too many";
    if (reason) {
        error_format(err, EINVAL, "--toolchain %s: %s", given, reason);
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_LEN(kind->programs) && kind->programs[i]; i++)
        buf_addf(&offer->path, "%s%s:", dir, kind->programs[i]);
    text_format(shown, sizeof(shown), "%s%s", dir, kind->shown);
    if (!is_within(dir, "/usr") && !json_has_text(offer->dirs, shown))
        json_array_append_new(offer->dirs, json_string(shown));
    if (set_variable(offer, kind->variable, dir, err) < 0 ||
        (kind->passed && set_variable(offer, kind->passed, variable(kind->passed), err) < 0))
        return NULL;
    return kind;
}

/* Cargo's programs are only rustup's proxies for those in its own home. */
static int add_rustup(struct offer *offer, const char *task_dir, struct error *err)
{
    char usual[PATH_MAX];
    text_format(usual, sizeof(usual), "%s/.rustup", variable("HOME") ?: "");
    if (!add_toolchain(offer, variable("RUSTUP_HOME") ?: usual, task_dir, err))
        return error_code(err);
    return set_variable(offer, "RUSTUP_AUTO_INSTALL", "0", err);
}

/* One for each user: root may have been left with another's HOME, and what root stores differs. */
static json_t *cache_dir(void)
{
    const char *xdg = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    if (xdg && *xdg == '/')
        return json_sprintf("%s/bothy/setups-%u", xdg, geteuid());
    return home ? json_sprintf("%s/.cache/bothy/setups-%u", home, geteuid()) : NULL;
}

int offer_write(const char *const *toolchains, const char *task_dir, struct buf *out,
                struct error *err)
{
    cleanup(offer_done) struct offer offer = {
        json_array(), json_object(), { .limit = TEXT_MAX }, HASH_START
    };
    if (toolchains && variable("BOTHY_URL"))
        return error_set(err, EINVAL,
                         "--toolchain needs a private server: unset BOTHY_URL, or give an --image "
                         "that has the tool");
    for (; toolchains && *toolchains; toolchains++) {
        const struct kind *kind = add_toolchain(&offer, *toolchains, task_dir, err);
        if (!kind || (streq(kind->sign, "bin/rustup") && add_rustup(&offer, task_dir, err) < 0))
            return error_code(err);
    }
    char stamp[17];
    text_format(stamp, sizeof(stamp), "%016" PRIx64, offer.stamp);
    cleanup(json_done) json_t *whole =
        json_pack("{so* sO sO ss ss}", "cache", cache_dir(), "dirs", offer.dirs, "env", offer.env,
                  "path", buf_str(&offer.path), "stamp", stamp);
    out->limit = TEXT_MAX;
    json_write(out, whole, 0);
    return buf_check(&offer.path, err) < 0 ? error_code(err) : buf_check(out, err);
}

/* ---- Suggestions */

/* The first directory of `list` that has the program. */
static bool find_on(const char *list, const char *name, char ret[static PATH_MAX])
{
    for (size_t len; list && *list; list += len + (list[len] == ':')) {
        len = strcspn(list, ":");
        if (*list == '/' && text_format(ret, PATH_MAX, "%.*s", (int)len, list) && has(ret, name))
            return true;
    }
    return false;
}

/* The toolchain from which this user gets the program, if sandboxes do not have that on PATH. */
static bool toolchain_of(const char *name, char ret[static PATH_MAX])
{
    char dir[PATH_MAX], path[PATH_MAX], usual[PATH_MAX];
    if (*name == '.' || !find_on(variable("PATH"), name, dir) ||
        (find_on(GUEST_DEFAULT_PATH, name, usual) && (streq(dir, usual) || streq(dir, "/bin"))) ||
        !text_format(path, sizeof(path), "%s/%s", dir, name) || !realpath(path, ret))
        return false;
    /* A link, as uv and pipx make, leads to the real one. npm's leads into its lib/. */
    char *end = strstr(ret, "/lib/node_modules/") ?: strrchr(ret, '/');
    *end = '\0';
    text_copy(dir, sizeof(dir), ret);
    if (text_ends_with(ret, "/bin") || text_ends_with(ret, "/shims"))
        *strrchr(ret, '/') = '\0';
    if (!*ret || objection(ret, NULL))
        text_copy(ret, PATH_MAX, dir);
    return *ret && !objection(ret, NULL);
}

static bool is_given(const char *dir, const char *const *toolchains)
{
    char real[PATH_MAX];
    for (; toolchains && *toolchains; toolchains++)
        if (realpath(*toolchains, real) && streq(real, dir))
            return true;
    return false;
}

/* Tries each word of `text`; with `absent`, only those that are no programs in a sandbox. */
static bool find_suggestion(const char *text, bool absent, const char *const *toolchains,
                            char name[static NAME_MAX], char dir[static PATH_MAX])
{
    for (size_t len; *(text += strcspn(text, WORD_CHARS)); text += len) {
        len = strspn(text, WORD_CHARS);
        if (text_format(name, NAME_MAX, "%.*s", (int)len, text) &&
            !(absent && find_on(GUEST_DEFAULT_PATH, name, dir)) && toolchain_of(name, dir) &&
            !is_given(dir, toolchains))
            return true;
    }
    return false;
}

static bool tells_of_lack(const char *message)
{
    static const char *const signs[] = { "not found",       "missing",           "not installed",
                                         "No module named", "No such file",      "does not have",
                                         "requires",        "Unsupported engine" };
    for (size_t i = 0; i < ARRAY_LEN(signs); i++)
        if (strcasestr(message, signs[i]))
            return true;
    return false;
}

void offer_suggest(json_t *report, const char *command, const char *const *toolchains)
{
    const char *message = json_text(report, "message");
    char name[NAME_MAX], dir[PATH_MAX];
    if (!streq(json_text(report, "status"), "error") || variable("BOTHY_URL") ||
        !tells_of_lack(message) ||
        !(find_suggestion(command ?: "", true, toolchains, name, dir) ||
          find_suggestion(message, true, toolchains, name, dir) ||
          find_suggestion(command ?: "", false, toolchains, name, dir)))
        return;
    const char *quote = dir[strspn(dir, WORD_CHARS "/@")] ? "'" : "";
    json_t *longer = json_sprintf("%s\nYour own %s is not in the sandbox. To offer it, read-only, "
                                  "add: --toolchain %s%s%s",
                                  message, name, quote, dir, quote);
    if (longer)
        json_object_set_new(report, "message", longer);
}
