/* What a set-up runs, and which part of it can do without the source. */
#include "base/text.h"
#include "repair/runners.h"
#include "repair/setup/setup.h"
#include "sandbox/sandbox.h"

#include <ctype.h>
#include <fnmatch.h>

#define SCRIPT_MAX MIB
#define WORD_MAX 256
#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define VENV SETUP_HOME "/.venv"
#define PROVISION "python3 " RUNNERS_DIR "/provision.py "
#define STEP "sh " RUNNERS_DIR "/provision.sh "

/* A file whose path matches `pattern`, and which holds `text`. */
struct sign {
    const char *pattern, *text;
};

#define SIGNS(...) ((const struct sign[]){ __VA_ARGS__, { 0 } })
#define LOCAL_REQUIREMENTS                                                                         \
    { "*requirements*.txt", "\n." }, { "*requirements*.txt", "\n-e" },                             \
    {                                                                                              \
        "*requirements*.txt", "file:"                                                              \
    }

struct family {
    const char *const *tools;       /* a test command that names one needs no other family */
    const struct sign *uses_source; /* installing reads, builds or links the project's own code */
    const char *path;
    const char *const *env, *const *offline_env; /* names and values in turn */
};

static const struct family node = {
    LIST("node", "npm", "npx", "pnpm", "yarn", "jest", "vitest", "mocha", "ava", "tsx", "tsc"),
    SIGNS({ "*package.json", "\"prepare\"" }, { "*package.json", "\"prepublish\"" },
          { "*package.json", "install\":" }, { "*package.json", "\"file:" },
          { "*package.json", "\"link:" }, { "package.json", "\"workspaces\"" },
          { "pnpm-workspace.yaml", "" }, { "binding.gyp", "" }),
    SANDBOX_WORKSPACE "/node_modules/.bin:",
    LIST("npm_config_audit", "false", "npm_config_fund", "false", "npm_config_update_notifier",
         "false", "COREPACK_ENABLE_DOWNLOAD_PROMPT", "0"),
    LIST("npm_config_offline", "true", "COREPACK_ENABLE_NETWORK", "0"),
};

static const struct family python = {
    LIST("python", "python3", "pytest", "py.test", "uv", "poetry", "pipenv", "tox", "coverage"),
    SIGNS({ "pyproject.toml", "[project" }, { "pyproject.toml", "[tool.poetry" },
          { "setup.py", "" }, { "Pipfile", "path" }, LOCAL_REQUIREMENTS),
    VENV "/bin:",
    LIST("VIRTUAL_ENV", VENV, "UV_PROJECT_ENVIRONMENT", VENV, "UV_LINK_MODE", "copy",
         "PIPENV_VERBOSITY", "-1", "PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    LIST("UV_OFFLINE", "1", "UV_NO_SYNC", "1", "PIP_NO_INDEX", "1"),
};

static const struct family rust = {
    LIST("cargo"),
    SIGNS({ "Cargo.toml", "" }),
    .offline_env = LIST("CARGO_NET_OFFLINE", "true"),
};

static const struct family go = {
    LIST("go", "gotestsum"),
    SIGNS({ "go.mod", "" }),
    .env = LIST("GOFLAGS", "-modcacherw"),
    .offline_env = LIST("GOPROXY", "off"),
};

static const struct family ruby = {
    LIST("bundle", "rake", "rspec", "ruby"),
    SIGNS({ "Gemfile", "gemspec" }, { "Gemfile", "path" }),
    SETUP_HOME "/.gem/bin:",
    LIST("GEM_HOME", SETUP_HOME "/.gem"),
};

static const struct family php = {
    LIST("composer", "php", "phpunit", "pest"), SIGNS({ "composer.json", "" }),
    SANDBOX_WORKSPACE "/vendor/bin:",           LIST("COMPOSER_NO_INTERACTION", "1"),
    LIST("COMPOSER_DISABLE_NETWORK", "1"),
};

static const struct family *const families[] = { &node, &python, &rust, &go, &ruby, &php };

/* Of each family, the first whose sign is there. */
static const struct recipe {
    const struct family *family;
    struct sign sign;
    const char *shown, *install;
    const char *fetch; /* as much of that as needs no source; NULL if none of it can do without */
} recipes[] = {
    /* clang-format off */
    { &node, { "pnpm-lock.yaml", "" }, "pnpm install --frozen-lockfile",
      STEP "pnpm", STEP "pnpm fetch" },
    { &node, { "yarn.lock", "" }, "yarn install", STEP "yarn", STEP "yarn fetch" },
    { &node, { "package-lock.json", "" }, "npm ci",
      "npm ci --prefer-offline", "npm ci --ignore-scripts" },
    { &node, { "npm-shrinkwrap.json", "" }, "npm ci",
      "npm ci --prefer-offline", "npm ci --ignore-scripts" },
    { &node, { "package.json", "ependencies\"" }, "npm install",
      "rm -rf node_modules && npm install --prefer-offline", "npm install --ignore-scripts" },
    { &python, { "uv.lock", "" }, "uv sync --frozen", PROVISION "uv all", PROVISION "uv fetch" },
    { &python, { "poetry.lock", "" }, "poetry install",
      PROVISION "poetry all", PROVISION "poetry fetch" },
    { &python, { "pyproject.toml", "[tool.poetry" }, "poetry install",
      PROVISION "poetry all", PROVISION "poetry fetch" },
    { &python, { "Pipfile", "" }, "pipenv install --dev", PROVISION "pipenv all" },
    { &python, { "pyproject.toml", "[project" }, "pip install -e .",
      PROVISION "pip all", PROVISION "pip fetch" },
    { &python, { "setup.py", "" }, "pip install -e .", PROVISION "pip all", PROVISION "pip fetch" },
    { &python, { "requirements*.txt", "" }, "pip install -r, of the requirements files",
      PROVISION "pip all", PROVISION "pip fetch" },
    { &python, { "test[-_]requirements.txt", "" }, "pip install -r, of the requirements files",
      PROVISION "pip all", PROVISION "pip fetch" },
    /* Code that does not compile is for the baseline to report. */
    { &rust, { "Cargo.toml", "" }, "cargo fetch, and a first build",
      "cargo fetch && { cargo test --no-run || true; }", "cargo fetch" },
    { &go, { "go.mod", "" }, "go mod download, and a first build",
      "go mod download && { go test -count=1 -exec true ./... || true; }", "go mod download" },
    { &ruby, { "Gemfile", "" }, "bundle install", "bundle install" },
    { &php, { "composer.json", "" }, "composer install",
      "composer install", "composer install --no-scripts --no-autoloader" },
    /* clang-format on */
};

static const struct recipe only_pytest = {
    &python, { 0 }, "pip install pytest", PROVISION "pip all"
};

/* Commands that install only what manifests or their own arguments name. */
static const char *const installers[] = {
    "npm ci",          "npm install",     "pnpm install",          "yarn install",
    "pip install",     "pip3 install",    "python -m pip install", "python3 -m pip install",
    "python -m venv",  "python3 -m venv", ".venv/bin/pip install", "cargo fetch",
    "go mod download", "apt-get",         "sudo apt-get",          "apk add",
};

/* By name, in any directory; one with a slash is the end of a path. */
static const char *const manifest_patterns[] = {
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-*.yaml",
    ".pnpmfile.cjs",
    "yarn.lock",
    ".yarnrc*",
    ".yarn/*",
    "patches/*.patch",
    ".npmrc",
    ".nvmrc",
    "pyproject.toml",
    "setup.cfg",
    "uv.lock",
    "uv.toml",
    "poetry.lock",
    "poetry.toml",
    "Pipfile*",
    "*requirements*.txt",
    "*constraints*.txt",
    "requirements/*",
    ".python-version",
    "Cargo.toml",
    "Cargo.lock",
    "rust-toolchain*",
    ".cargo/config*",
    "go.mod",
    "go.sum",
    "go.work*",
    "Gemfile*",
    ".bundle/config",
    ".ruby-version",
    "composer.json",
    "composer.lock",
    ".tool-versions",
    NULL,
};

/* Cargo fetches nothing for a package whose targets are missing, so it gets them, but empty. */
static const char *const outline_patterns[] = {
    "lib.rs",       "main.rs",       "build.rs",   "bin/*.rs",
    "benches/*.rs", "examples/*.rs", "tests/*.rs", NULL,
};

static bool matches_any(const char *const *patterns, const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (; *patterns; patterns++) {
        char anywhere[WORD_MAX];
        bool by_name = !strchr(*patterns, '/');
        if (fnmatch(*patterns, by_name ? name : path, 0) == 0 ||
            (!by_name && text_format(anywhere, sizeof(anywhere), "*/%s", *patterns) &&
             fnmatch(anywhere, path, 0) == 0))
            return true;
    }
    return false;
}

int setup_manifests(const struct task *task, struct files *ret, struct error *err)
{
    for (size_t i = 0; i < task->files.count; i++) {
        const struct file *file = &task->files.items[i];
        bool whole = matches_any(manifest_patterns, file->path);
        if (!whole && !matches_any(outline_patterns, file->path))
            continue;
        struct file *copy = files_append(ret, file->path, whole ? file->len : 0, err);
        if (!copy)
            return error_code(err);
        memcpy(copy->data, file->data, copy->len);
        copy->executable = file->executable;
        copy->link = whole && file->link;
    }
    return 0;
}

/* A text that starts a line may also start the file. */
static bool has_sign(const struct task *task, const struct sign *sign)
{
    const char *text = sign->text;
    for (size_t i = 0; i < task->files.count; i++) {
        const struct file *file = &task->files.items[i];
        if (fnmatch(sign->pattern, file->path, 0) == 0 &&
            (strstr(file->data, text) || (*text == '\n' && text_after(file->data, text + 1))))
            return true;
    }
    return false;
}

static bool has_any_sign(const struct task *task, const struct sign *signs)
{
    for (; signs->pattern; signs++)
        if (has_sign(task, signs))
            return true;
    return false;
}

static bool is_word_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static bool names_any(const char *command, const char *const *words)
{
    for (; command && *words; words++)
        for (const char *at = command; (at = strstr(at, *words)); at++)
            if ((at == command || !is_word_char(at[-1])) && !is_word_char(at[strlen(*words)]))
                return true;
    return false;
}

static void add_step(struct buf *script, const char *step)
{
    buf_addf(script, "%s%s", script->len ? " && " : "", step);
}

static int add_variables(json_t *env, const char *const *pairs, struct error *err)
{
    for (; pairs && *pairs; pairs += 2)
        if (json_object_set_new(env, pairs[0], json_string(pairs[1])) < 0)
            return error_memory(err);
    return 0;
}

/* ---- With no set-up given */

static bool needs_pytest(const struct task *task)
{
    return names_any(task->command, LIST("pytest", "py.test")) ||
           (!names_any(task->command, LIST("unittest")) &&
            has_any_sign(task, SIGNS({ "Makefile", "pytest" }, { "*conftest.py", "" })));
}

/* What provision.py must do for the test command's sake. */
static void add_python_options(const struct task *task, struct buf *script)
{
    if (needs_pytest(task))
        buf_adds(script, " pytest");
    if (task->command && strstr(task->command, "--cov"))
        buf_adds(script, " pytest-cov");
    if (task->command && strstr(task->command, "venv/bin/"))
        buf_adds(script, " --link");
}

static int follow_recipe(const struct task *task, const struct recipe *recipe,
                         struct setup_plan *plan, struct error *err)
{
    const struct family *family = recipe->family;
    bool uses_source = has_any_sign(task, family->uses_source);
    const char *steps[] = { uses_source ? recipe->fetch : recipe->install,
                            uses_source ? recipe->install : NULL };
    struct buf *scripts[] = { &plan->early, &plan->late };
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        if (steps[i])
            add_step(scripts[i], steps[i]);
        if (steps[i] && family == &python)
            add_python_options(task, scripts[i]);
    }
    buf_addf(&plan->shown, "%s%s", plan->shown.len ? "; " : "", recipe->shown);
    buf_adds(&plan->path, family->path ?: "");
    if (add_variables(plan->env, family->env, err) < 0)
        return error_code(err);
    return add_variables(plan->offline_env, family->offline_env, err);
}

static const struct recipe *find_recipe(const struct task *task, const struct family *family)
{
    if (family == &node && has_sign(task, &(struct sign){ "node_modules/*", "" }))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(recipes); i++)
        if (recipes[i].family == family && has_sign(task, &recipes[i].sign))
            return &recipes[i];
    return NULL;
}

static bool is_named(const struct task *task, const struct family *family)
{
    return names_any(task->command, family->tools) || names_any(task->build, family->tools);
}

static int infer(const struct task *task, struct setup_plan *plan, struct error *err)
{
    bool any_named = false;
    for (size_t i = 0; i < ARRAY_LEN(families); i++)
        any_named = any_named || is_named(task, families[i]);
    for (size_t i = 0; i < ARRAY_LEN(families); i++) {
        const struct recipe *recipe =
            any_named && !is_named(task, families[i]) ? NULL : find_recipe(task, families[i]);
        if (recipe && follow_recipe(task, recipe, plan, err) < 0)
            return error_code(err);
    }
    if (plan->shown.len || !names_any(task->command, LIST("pytest", "py.test")))
        return 0;
    plan->needless = "command -v pytest || ! command -v python3";
    return follow_recipe(task, &only_pytest, plan, err);
}

/* ---- With one given */

/* Whether a word may name some of the source: a path, other than a manifest's or a new venv's. */
static bool may_be_source(const struct task *task, const char *word)
{
    char below[WORD_MAX + 2];
    text_format(below, sizeof(below), "%s/*", word);
    if (files_find(&task->files, word))
        return !matches_any(manifest_patterns, word);
    if (streq(word, ".venv") || text_after(word, "https://") || text_after(word, "http://"))
        return false;
    return *word == '.' || strchr(word, '/') || text_after(word, "-e") ||
           text_after(word, "--editable") || has_sign(task, &(struct sign){ below, "" });
}

static bool is_installer(const struct task *task, const char *step, size_t len)
{
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < ARRAY_LEN(installers); i++)
        rest = text_after(step, installers[i]);
    if (!rest || (rest < step + len && *rest != ' ') || strcspn(step, ";|&<>$`()*?\\\"'#\n") < len)
        return false;
    if (strstr(step, "pip") && has_any_sign(task, SIGNS(LOCAL_REQUIREMENTS)))
        return false;
    if (names_any(step, LIST("npm", "pnpm", "yarn")) && has_any_sign(task, node.uses_source))
        return false;
    while ((rest += strspn(rest, " ")) < step + len) {
        char word[WORD_MAX];
        size_t word_len = strcspn(rest, " &");
        if (!text_format(word, sizeof(word), "%.*s", (int)word_len, rest) ||
            may_be_source(task, word))
            return false;
        rest += word_len;
    }
    return true;
}

/* The installers that open a chain of && go early. */
static void split(const struct task *task, struct setup_plan *plan)
{
    const char *rest = task->setup;
    bool is_chain = !strstr(rest, "||");
    while (is_chain && *(rest += strspn(rest, " \n"))) {
        const char *end = strstr(rest, "&&");
        size_t len = end ? (size_t)(end - rest) : strlen(rest);
        while (len > 0 && isspace((unsigned char)rest[len - 1]))
            len--;
        if (!is_installer(task, rest, len))
            break;
        buf_addf(&plan->early, "%s%.*s", plan->early.len ? " && " : "", (int)len, rest);
        rest = end ? end + strlen("&&") : "";
    }
    if (*rest)
        buf_addf(&plan->late, "( %s\n) && " STEP "relink", rest);
    buf_adds(&plan->shown, task->setup);
    buf_adds(&plan->path, SANDBOX_WORKSPACE "/.venv/bin:" SANDBOX_WORKSPACE "/venv/bin:");
    buf_adds(&plan->path, node.path);
}

int setup_plan(const struct task *task, struct setup_plan *ret, struct error *err)
{
    struct buf *texts[] = { &ret->early, &ret->late, &ret->shown, &ret->path };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        texts[i]->limit = SCRIPT_MAX;
    if (!(ret->env = json_object()) || !(ret->offline_env = json_object()))
        return error_memory(err);
    if (task->setup && task->setup[strspn(task->setup, " \n")] && !streq(task->setup, "true")) {
        split(task, ret);
        if (add_variables(ret->env, node.env, err) < 0)
            return error_code(err);
        for (size_t i = 0; i < ARRAY_LEN(families); i++)
            if (add_variables(ret->offline_env, families[i]->offline_env, err) < 0)
                return error_code(err);
    } else if (!task->setup && task->oracle != ORACLE_FUNCTION && infer(task, ret, err) < 0) {
        return error_code(err);
    }
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        if (buf_check(texts[i], err) < 0)
            return error_wrap(err, "the set-up");
    return 0;
}

void setup_plan_done(struct setup_plan *plan)
{
    buf_done(&plan->early);
    buf_done(&plan->late);
    buf_done(&plan->shown);
    buf_done(&plan->path);
    json_done(&plan->env);
    json_done(&plan->offline_env);
}
