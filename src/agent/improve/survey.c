#include "agent/improve/internal.h"
#include "base/glob.h"
#include "base/guess_test.h"
#include "base/text.h"
#include "repair/task/protect.h"

/* Whoever has a preview's address must not get .git or .env with it. */
#define SERVE_FILES(dir)                                                                           \
    "cd " dir " && exec python3 -c '\n"                                                            \
    "import http.server as s, os\n"                                                                \
    "class Site(s.SimpleHTTPRequestHandler):\n"                                                    \
    "    def send_head(self):\n"                                                                   \
    "        hidden = \"/.\" in self.translate_path(self.path)\n"                                  \
    "        return self.send_error(404) if hidden else super().send_head()\n"                     \
    "s.ThreadingHTTPServer((\"127.0.0.1\", int(os.environ[\"PORT\"])), Site).serve_forever()'"

/* Scripts of a package that say whether it is sound, besides its tests. */
static const char *const checking_scripts[] = { "typecheck", "lint", "build" };

/* In both tables the first that fits counts. */
static const struct {
    const char *dependency, *script, *arguments;
} frameworks[] = {
    { "next", "dev", "" },
    { "nuxt", "dev", "" },
    { "astro", "dev", " -- --port $PORT" },
    { "vite", "dev", " -- --port $PORT --strictPort" },
    { "wrangler", "dev", " -- --port $PORT" },
    { "@angular/core", "start", " -- --port $PORT" },
    { "@docusaurus/core", "start", " -- --port $PORT --no-open" },
    { "gatsby", "develop", " -- --port $PORT" },
    { "react-scripts", "start", "" },
    { "express", "start", "" },
    { "fastify", "start", "" },
    { "koa", "start", "" },
    { "hono", "start", "" },
};

static const struct {
    const char *file, *text, *command;
} sites[] = {
    { "manage.py", "django", "python3 manage.py runserver $PORT" },
    { "app.py", "Flask(", "python3 -m flask --app app run --port $PORT" },
    { "main.py", "FastAPI(", "python3 -m uvicorn main:app --port $PORT" },
    { "app.py", "FastAPI(", "python3 -m uvicorn app:app --port $PORT" },
    { "mkdocs.yml", NULL, "python3 -m mkdocs serve -a 127.0.0.1:$PORT" },
    { "server.js", "env.PORT", "node server.js" },
    { "index.html", NULL, SERVE_FILES(".") },
    { "public/index.html", NULL, SERVE_FILES("public") },
    { "site/index.html", NULL, SERVE_FILES("site") },
    { "docs/index.html", NULL, SERVE_FILES("docs") },
};

static bool shows_sign(const void *context, const char *glob, const char *text)
{
    const struct files *files = context;
    for (const struct file *file = files->items; file < files->items + files->count; file++)
        if (glob_covers(glob, file->path) && !glob_covers("**/node_modules", file->path) &&
            (!text || strstr(file->data, text) ||
             (*text == '\n' && text_after(file->data, text + 1))))
            return true;
    return false;
}

/* NULL unless there is a sound one. */
static json_t *read_package(const struct files *files)
{
    const struct file *file = files_find(files, "package.json");
    if (!file)
        return NULL;
    const char *text = text_after(file->data, "\xef\xbb\xbf") ?: file->data;
    json_t *package = NULL;
    struct error unsound;
    return json_parse(text, strlen(text), &package, &unsound) < 0 ? NULL : package;
}

static bool has(const json_t *package, const char *section, const char *name)
{
    return json_object_get(json_object_get(package, section), name);
}

json_t *survey_checks(const struct files *files)
{
    const char *test = guess_test(shows_sign, files);
    cleanup(json_done) json_t *package = read_package(files), *commands = json_pack("[s*]", test);
    for (size_t i = 0; i < ARRAY_LEN(checking_scripts); i++)
        if (has(package, "scripts", checking_scripts[i]) &&
            json_array_append_new(commands, json_sprintf("npm run %s", checking_scripts[i])) < 0)
            return NULL;
    return take_ptr(&commands);
}

json_t *survey_site(const struct files *files)
{
    cleanup(json_done) json_t *package = read_package(files);
    for (size_t i = 0; i < ARRAY_LEN(frameworks); i++)
        if (has(package, "scripts", frameworks[i].script) &&
            (has(package, "dependencies", frameworks[i].dependency) ||
             has(package, "devDependencies", frameworks[i].dependency)))
            return json_sprintf("npm run %s%s", frameworks[i].script, frameworks[i].arguments);
    for (size_t i = 0; i < ARRAY_LEN(sites); i++)
        if (shows_sign(files, sites[i].file, sites[i].text))
            return json_string(sites[i].command);
    return json_null();
}

json_t *survey_touched_tests(const struct files *files, const json_t *commands,
                             const json_t *changes)
{
    cleanup(mem_done) bool *named = calloc(files->count + 1, sizeof(*named));
    cleanup(json_done) json_t *paths = json_array();
    struct error err;
    size_t i;
    json_t *item;
    if (!named)
        return NULL;
    json_array_foreach(commands, i, item) /* a broken package.json names nothing */
        if (protect_named(files, json_string_value(item), named, &err) == -ENOMEM)
            return NULL;
    json_array_foreach(changes, i, item) {
        const char *path = json_text(item, "path");
        const struct file *file = files_find(files, path);
        if ((path_is_protected(path) || (file && named[file - files->items])) &&
            json_array_append(paths, json_object_get(item, "path")) < 0)
            return NULL;
    }
    return take_ptr(&paths);
}
