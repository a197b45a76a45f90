#include "agent/guidance.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/yaml.h"
#include "sandbox/path.h"

#include <inttypes.h>

#define NOTES_FILE "AGENTS.md"
#define NOTES_MAX (32 * KIB)
#define NESTED_NOTES_MAX 64
#define SOURCES_MAX 16
#define SKILLS_MAX 128
#define SKILL_NAME_MAX 64
#define SKILL_ABOUT_MAX 1024
#define FRONT_MATTER_MAX (8 * KIB)
#define SEARCH_DEPTH 6
#define CLONE_MAX_MS 120000
#define PROMPT_MAX MIB
#define CLONES "/var/tmp/skills" /* outside the workspace, so in no diff */

/* ---- A spec's `skills`: each a git URL, an absolute path in the sandbox, or {"url", "ref",
 * "path"}. */

static int check_url(const struct agents_config *config, const char *tenant, json_t *value,
                     struct error *err)
{
    if (spec_text(config, tenant, value, err) < 0)
        return error_code(err);
    const char *url = json_string_value(value);
    const char *host = text_after(url, "https://") ?: text_after(url, "http://");
    if (!host)
        return error_set(err, EINVAL, "must be an http or https URL");
    if (memchr(host, '@', strcspn(host, "/")))
        return error_set(err, EINVAL, "must hold no credentials: give the sandbox a git service");
    return 0;
}

int guidance_check_skills(const struct agents_config *config, const char *tenant, json_t *value,
                          struct error *err)
{
    static const struct spec_field fields[] = {
        { "url", check_url, true }, { "ref", spec_text }, { "path", spec_text }, { 0 }
    };
    if (!json_is_array(value) || json_array_size(value) > SOURCES_MAX)
        return error_set(err, EINVAL, "must be an array of up to %d git URLs or absolute paths",
                         SOURCES_MAX);
    size_t i;
    json_t *source;
    json_array_foreach(value, i, source) {
        int r = !json_is_string(source) ? spec_check_object(config, tenant, source, fields, err)
                : *json_string_value(source) == '/' ? spec_text(config, tenant, source, err)
                                                    : check_url(config, tenant, source, err);
        if (r < 0)
            return error_wrap(err, "item %zu", i + 1);
    }
    return 0;
}

/* ---- Reading */

struct survey {
    struct sandbox *sandbox;
    json_t *skills;
    struct buf notes, nested, listed;
    size_t nested_count;
};

static void survey_done(struct survey *survey)
{
    json_done(&survey->skills);
    buf_done(&survey->notes);
    buf_done(&survey->nested);
    buf_done(&survey->listed);
}

/* Takes `request`. `ret` may be NULL. */
static int call(const struct survey *survey, const char *tool, json_t *request, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *taken = request, *reply = NULL;
    if (!taken)
        return error_memory(err);
    return tool_call(survey->sandbox, tool_named(tool), taken, ret ?: &reply, err);
}

/* Returns 1, or 0 if it is no text that the user may read. */
static int read_start(const struct survey *survey, const char *path, size_t max, json_t **ret,
                      struct error *err)
{
    int r = call(survey, "read", json_pack("{s:s, s:i}", "path", path, "max_bytes", (int)max), ret,
                 err);
    bool unfit =
        r == -ENOENT || r == -EACCES || r == -EISDIR || r == -ENODEV || r == -EILSEQ || r == -ELOOP;
    return unfit ? 0 : r < 0 ? r : 1;
}

static int add_notes(struct survey *survey, struct error *err)
{
    cleanup(json_done) json_t *file = NULL;
    int r = read_start(survey, NOTES_FILE, NOTES_MAX, &file, err);
    if (r <= 0)
        return r;
    buf_addf(&survey->notes, "\n\nThe project's " NOTES_FILE " says:\n\n%s",
             json_text(file, "content"));
    if (json_flag(file, "truncated"))
        buf_adds(&survey->notes, "\n[It goes on: read the rest.]");
    return 0;
}

/* The value of `key` between the lines of "---" that start `text`, or NULL. People write "a: b" in
 * a description without quotes, so what is not YAML is read by the line. */
static json_t *front_matter(const char *text, const char *key)
{
    text = text_after(text, "\xef\xbb\xbf") ?: text;
    const char *end = text_after(text, "---") ? strstr(text, "\n---") : NULL;
    if (!end)
        return NULL;
    cleanup(yaml_done) struct yaml *tree = NULL;
    struct error ignored;
    if (yaml_parse(SKILL_FILE, text, (size_t)(end + 1 - text), &tree, &ignored) == 0) {
        const struct yaml *node = yaml_get(tree, key);
        return node && node->kind == YAML_TEXT && *node->text ? json_string(node->text) : NULL;
    }
    for (const char *line = text; line < end; line = strchr(line, '\n') + 1) {
        const char *value = text_after(text_after(line, key) ?: "", ": ");
        if (value)
            return json_stringn(value, strcspn(value, "\n"));
    }
    return NULL;
}

static void add_on_one_line(struct buf *out, const char *text, size_t max)
{
    size_t len = strnlen(text, max);
    len -= utf8_unfinished(text, len);
    while (len > 0 && (unsigned char)text[len - 1] <= ' ')
        len--;
    for (size_t i = 0; i < len; i++)
        buf_addc(out, (unsigned char)text[i] < ' ' ? ' ' : text[i]);
}

/* One with no front matter is still listed, by its folder's name. The first of a name
 * wins. */
static int add_skill(struct survey *survey, const char *path, struct error *err)
{
    cleanup(json_done) json_t *file = NULL;
    int r = read_start(survey, path, FRONT_MATTER_MAX, &file, err);
    if (r <= 0)
        return r;
    char folder[PATH_MAX];
    if (path_fold(path, "..", folder, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *title = front_matter(json_text(file, "content"), "name");
    cleanup(json_done) json_t *about = front_matter(json_text(file, "content"), "description");
    cleanup(buf_done) struct buf name = { .limit = SKILL_NAME_MAX };
    add_on_one_line(&name, json_string_value(title) ?: basename(folder), SKILL_NAME_MAX);
    if (json_object_get(survey->skills, buf_str(&name)))
        return 0;
    if (json_object_set_new(survey->skills, buf_str(&name), json_string(folder)) < 0)
        return error_memory(err);
    buf_addf(&survey->listed, "\n- %s: ", buf_str(&name));
    add_on_one_line(&survey->listed, json_string_value(about) ?: "(no description)",
                    SKILL_ABOUT_MAX);
    return 0;
}

/* Takes `globs`. Returns how many files matched. */
static int search(struct survey *survey, const char *dir, json_t *globs, struct error *err)
{
    cleanup(json_done) json_t *found = NULL;
    json_t *request =
        json_pack("{s:s, s:o, s:[sss], s:b, s:i}", "path", dir, "glob", globs, "exclude", ".git",
                  "node_modules", ".venv", "gitignore", false, "max_depth", SEARCH_DEPTH);
    if (call(survey, "find", request, &found, err) < 0)
        return error_code(err);
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(found, "entries"), i, entry) {
        char path[PATH_MAX];
        int r = path_fold(SANDBOX_WORKSPACE, json_text(entry, "path"), path, err);
        if (r < 0)
            return r;
        if (streq(path, SANDBOX_WORKSPACE "/" NOTES_FILE)) {
            r = survey->notes.len ? 0 : add_notes(survey, err);
        } else if (!text_ends_with(path, "/" NOTES_FILE)) {
            r = json_object_size(survey->skills) < SKILLS_MAX ? add_skill(survey, path, err) : 0;
        } else if (survey->nested_count++ < NESTED_NOTES_MAX) {
            buf_adds(&survey->nested, "\n- ");
            add_on_one_line(&survey->nested, path, PATH_MAX);
        }
        if (r < 0)
            return r;
    }
    return (int)i;
}

/* A clone gets its name only once it is whole. */
static int fetch(const struct survey *survey, const char *url, const char *ref,
                 char ret[static PATH_MAX], struct error *err)
{
    uint64_t hash = hash_mix(hash_mix(HASH_START, url, strlen(url) + 1), ref, strlen(ref));
    char draft[PATH_MAX];
    text_format(ret, PATH_MAX, CLONES "/%016" PRIx64, hash);
    text_format(draft, sizeof(draft), "%s.part", ret);
    int r = call(survey, "stat", json_pack("{s:s}", "path", ret), NULL, err);
    if (r != -ENOENT)
        return r;
    if (call(survey, "delete",
             json_pack("{s:s, s:b, s:b}", "path", draft, "recursive", true, "missing_ok", true),
             NULL, err) < 0 ||
        call(survey, "git_clone",
             json_pack("{s:s, s:s, s:s*, s:i, s:i}", "url", url, "path", draft, "branch",
                       *ref ? ref : NULL, "depth", 1, "timeout_ms", CLONE_MAX_MS),
             NULL, err) < 0)
        return error_code(err);
    return call(survey, "move", json_pack("{s:s, s:s}", "source", draft, "destination", ret), NULL,
                err);
}

static int add_source(struct survey *survey, const json_t *source, struct error *err)
{
    const char *place = json_string_value(source) ?: json_text(source, "url");
    char clone[PATH_MAX], dir[PATH_MAX];
    int r = *place == '/' ? 0 : fetch(survey, place, json_text(source, "ref"), clone, err);
    if (r == 0)
        r = path_fold(*place == '/' ? place : clone,
                      json_string_value(json_object_get(source, "path")) ?: ".", dir, err);
    if (r == 0 && (r = search(survey, dir, json_string(SKILL_FILE), err)) == 0)
        r = error_set(err, ENOENT, "there is no " SKILL_FILE);
    return r < 0 ? error_wrap(err, "the skills at %.200s", place) : 0;
}

static void add_list(struct buf *prompt, const char *heading, const struct buf *items)
{
    if (items->len)
        buf_addf(prompt, "\n\n%s%s", heading, items->data);
}

int guidance_load(struct turn *turn, struct guidance *ret, struct error *err)
{
    cleanup(survey_done) struct survey survey = {
        .skills = json_object(),
        .notes.limit = PROMPT_MAX,
        .nested.limit = PROMPT_MAX,
        .listed.limit = PROMPT_MAX,
    };
    if (turn_sandbox(turn, NULL, &survey.sandbox, err) < 0)
        return error_code(err);
    size_t i;
    json_t *source;
    json_array_foreach(json_object_get(turn_spec(turn), "skills"), i, source)
        if (add_source(&survey, source, err) < 0)
            return error_code(err);
    json_t *globs =
        json_pack("[sss]", NOTES_FILE, "skills/**/" SKILL_FILE, ".*/skills/**/" SKILL_FILE);
    int r = search(&survey, SANDBOX_WORKSPACE, globs, err);
    if (r < 0 && r != -ENOENT)
        return error_wrap(err, "look for " NOTES_FILE " and skills");
    add_list(&survey.notes,
             "Before you work in the directory of one of these, read it:", &survey.nested);
    add_list(&survey.notes,
             "Skills. When one fits the task, read it first with the skill tool:", &survey.listed);
    if (buf_check(&survey.notes, err) < 0)
        return error_code(err);
    *ret = (struct guidance){ buf_take(&survey.notes), take_ptr(&survey.skills) };
    return 0;
}

void guidance_done(struct guidance *guidance)
{
    buf_done(&guidance->prompt);
    json_done(&guidance->skills);
}
