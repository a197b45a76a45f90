#include "repair/task/protect.h"

#include "base/text.h"

#include <fnmatch.h>

/* clang-format off */
static const char *const directories[] = {
    "[Tt]est", "[Tt]ests", "t", "testing", "test[-_]*", "testsuite", "*[-_]test", "*[-_]tests",
    "*Test", "*Tests", "spec", "specs", "e2e", "cypress", "__tests__", "__mocks__",
    "testdata", "fixtures", "__fixtures__", "snapshots", "__snapshots__", "golden", "expected",
    "node_modules", "vendor", "third_party", "site-packages", "*.egg-info", "*.dist-info",
    "gradle", "buildSrc", "ci", ".*", NULL,
};

static const char *const names[] = {
    /* Tests */
    "test.*", "tests.*", "test[-_]*", "tests[-_]*", "*[-_.]test.*", "*[-_.]tests.*", "*_unittest.*",
    "*[-_.]spec.*", "*.cy.*", "Test[A-Z]*", "*Test.*", "*Tests.*", "*Spec.*", "*IT.java", "*.t",
    "*.bats", "*.feature", "*.phpt", "runtests*", "run[-_]tests*", "*.snap", "*.golden",
    "*.expected", "*.approved.*",
    /* Any language's settings, builds, CI and locks */
    ".*", "[Mm]akefile", "[Mm]akefile.*", "GNUmakefile", "*.mk", "[Jj]ustfile", "Taskfile.*",
    "BUILD", "WORKSPACE", "*.bazel", "*.bzl", "Dockerfile*", "*compose.y*ml", "Jenkinsfile",
    "azure-pipelines.yml", "*.nix", "*.lock", "*.lockb", "*.lockfile", "*[-.]lock.json",
    "*-lock.yaml",
    /* Python */
    "conftest.py", "pytest.ini", "pytest.toml", "tox.ini", "noxfile.py", "setup.py", "setup.cfg",
    "pyproject.toml", "manage.py", "requirements*.txt", "constraints*.txt", "Pipfile",
    "environment.y*ml", "sitecustomize.py", "usercustomize.py", "*.pth",
    /* JavaScript */
    "package.json", "npm-shrinkwrap.json", "pnpm-workspace.yaml", "[jt]sconfig*.json",
    "*.config.*[jt]s", "*.config.json", "*.conf.js", "jest.*", "vitest.*", "setupTests.*",
    "deno.json*", "bunfig.toml", "[Gg]ulpfile.*", "Gruntfile.*",
    /* C and C++ */
    "CMakeLists.txt", "*.cmake", "CMakePresets.json", "meson.build", "meson_options.txt",
    "meson.options", "configure", "configure.ac", "SConstruct", "conanfile.*", "vcpkg.json",
    /* Go, Rust, Zig, Swift */
    "go.mod", "go.sum", "go.work*", "Cargo.toml", "build.rs", "rust-toolchain*", "build.zig*",
    "Package.swift", "Package.resolved",
    /* The JVM and .NET */
    "pom.xml", "build.xml", "*.gradle", "*.gradle.kts", "gradle.properties", "gradlew*", "mvnw*",
    "*.sbt", "project.clj", "deps.edn", "*.??proj", "*.sln", "*.props", "*.targets", "*.runsettings",
    /* Ruby, PHP, Perl, Elixir, Erlang, Haskell, OCaml, Dart */
    "Gemfile", "Rakefile", "*.gemspec", "*_helper.rb", "composer.json", "phpunit.xml*", "cpanfile",
    "Build.PL", "mix.exs", "rebar.config", "*.cabal", "stack.yaml", "dune", "dune-project",
    "pubspec.yaml", NULL,
};

static const char *const data_names[] = {
    "*.json", "*.json[lc5]", "*.ndjson", "*.yaml", "*.yml", "*.toml", "*.ini", "*.cfg", "*.conf",
    "*.properties", "*.xml", "*.[ct]sv", "*.txt", "*.md", "*.rst", "*.adoc", "*.log", "*.dat",
    "*.in", "*.out", "*.ans", "*.ok", "*.exp", "*.ref", "*.diff", "*.patch", "*.svg", "*.map",
    "*.min.js", "*.pem", "*.key", "*.env", "*.bak", "*.orig", "*~", "expected*", "LICEN[CS]E*",
    "COPYING*", "README*", "CHANGE*", "AUTHORS*", "NOTICE*", NULL,
};

static const char *const compilers[] = {
    "cc", "c++", "$CC", "$CXX", "*gcc*", "*g++*", "clang*", "tcc", "gfortran", "javac", "kotlinc",
    "rustc", "swiftc", "ghc", "tsc", NULL,
};

static const char *const package_managers[] = { "npm", "yarn", "pnpm", "bun", NULL };
/* clang-format on */

static bool is_among(const char *name, const char *const *globs)
{
    /* The first test spares most calls of fnmatch(), which large repositories would feel. */
    for (; *globs; globs++)
        if ((**globs == *name || **globs == '*' || **globs == '[') && !fnmatch(*globs, name, 0))
            return true;
    return false;
}

bool path_is_protected(const char *path)
{
    char copy[PATH_MAX], *name = copy;
    text_copy(copy, sizeof(copy), path);
    while (strchr(name, '/'))
        if (is_among(strsep(&name, "/"), directories))
            return true;
    return is_among(name, names);
}

bool path_is_data(const char *path)
{
    return is_among(basename(path), data_names);
}

/* A command is read well enough to find names in it; nothing here has to be exact. */
struct scan {
    const struct files *files;
    bool *guarded;
    char dir[PATH_MAX];         /* after any `cd` */
    char program[NAME_MAX + 1]; /* of the simple command being read; "" before its first word */
    const struct file *package; /* the package.json whose scripts it runs */
    char package_dir[PATH_MAX];
    const struct file *makefile; /* likewise */
    char make_dir[PATH_MAX];
    bool in_recipe;
};

static const struct file *find_in(const struct scan *s, const char *name, const char *suffix)
{
    char joined[PATH_MAX], path[PATH_MAX];
    const char *rooted = text_after(name, "/workspace/");
    bool fits = text_format(joined, sizeof(joined), "./%s/%s%s", rooted ? "" : s->dir,
                            rooted ?: name, suffix);
    return fits && path_tidy(joined, path) ? files_find(s->files, path) : NULL;
}

/* A recipe runs the program as readily as its tests, so there a name alone is not enough. */
static bool looks_like_test(const struct file *file)
{
    static const char *const signs[] = { "assert", "ASSERT", "CHECK(", "EXPECT", "FAIL", "not ok" };
    for (size_t i = 0; i < ARRAY_LEN(signs); i++)
        if (strstr(file->data, signs[i]))
            return true;
    return is_among(basename(file->path),
                    (const char *[]){ "*.sh", "*check*", "*verify*", "*test*", NULL });
}

static void guard(struct scan *s, const struct file *file)
{
    if (file && s->in_recipe && !looks_like_test(file))
        return;
    /* A compiler is given the program as well as its tests, which are what has the entry point. */
    if (file && (!is_among(s->program, compilers) || strstr(file->data, "main(") ||
                 strstr(file->data, "main (")))
        s->guarded[file - s->files->items] = true;
}

static void scan_word(struct scan *s, char *word)
{
    char *value = strchr(word, '=');
    if (!*s->program && !value)
        text_copy(s->program, sizeof(s->program), basename(word));
    else if (streq(s->program, "cd"))
        text_format(s->dir + strlen(s->dir), sizeof(s->dir) - strlen(s->dir), "/%s", word);
    if (is_among(word, package_managers)) {
        s->package = find_in(s, "package.json", "");
        text_copy(s->package_dir, sizeof(s->package_dir), s->dir);
    }
    if (streq(word, "make") && !s->in_recipe) {
        s->makefile = find_in(s, "Makefile", "") ?: find_in(s, "makefile", "");
        text_copy(s->make_dir, sizeof(s->make_dir), s->dir);
    }
    if (s->in_recipe && text_after(word, "./")) {
        guard(s, find_in(s, word, ".c"));
        guard(s, find_in(s, word, ".cc") ?: find_in(s, word, ".cpp"));
    }
    word = value ? value + 1 : word;
    word[strcspn(word, ":")] = '\0'; /* file.py::test */
    guard(s, find_in(s, word, ""));
    if (text_after(s->program, "node"))
        guard(s, find_in(s, word, ".js"));
    if (text_after(s->program, "python") && !value) {
        for (char *dot = word; (dot = strchr(dot, '.'));)
            *dot = '/';
        guard(s, find_in(s, word, ".py"));
    }
}

static void scan_command(struct scan *s, const char *at)
{
    *s->program = '\0';
    while (*at) {
        char word[PATH_MAX];
        bool quoted = *at == '"' || *at == '\'';
        if (quoted) { /* one name with spaces, or else more words */
            text_format(word, sizeof(word), "%.*s", (int)(strchrnul(at + 1, *at) - at - 1), at + 1);
            guard(s, find_in(s, word, ""));
        }
        size_t len = strcspn(at, " \t\n;&|()<>`\"'");
        if (len && text_format(word, sizeof(word), "%.*s", (int)len, at))
            scan_word(s, word);
        else if (strchr("\n;&|(`", *at))
            *s->program = '\0';
        at += MAX(len, 1);
    }
}

/* The recipes of the rules for tests. Lines that open with a variable, or go on from another, are
 * taken for builds. */
static void scan_makefile(struct scan *s)
{
    bool for_tests = false, goes_on = false;
    s->in_recipe = true;
    for (const char *at = s->makefile->data; *at; at += *at == '\n') {
        char line[PATH_MAX];
        size_t len = strcspn(at, "\n");
        text_format(line, sizeof(line), "%.*s", (int)MIN(len, sizeof(line) - 1), at);
        at += len;
        bool is_rest = goes_on;
        goes_on = text_ends_with(line, "\\");
        if (is_rest)
            continue;
        const char *command = line + strspn(line, "\t @+-");
        if (*line != '\t' && strchr(line, ':')) {
            *strchr(line, ':') = '\0';
            for_tests = strstr(line, "test") || strstr(line, "check");
        } else if (*line == '\t' && for_tests && *command != '$') {
            text_copy(s->dir, sizeof(s->dir), s->make_dir);
            scan_command(s, command);
        }
    }
}

int protect_named(const struct files *files, const char *command, bool *guarded, struct error *err)
{
    struct scan scan = { files, guarded };
    scan_command(&scan, command);
    if (scan.makefile) {
        struct scan recipes = scan;
        scan_makefile(&recipes);
    }
    const struct file *package = scan.package;
    cleanup(json_done) json_t *manifest = NULL;
    if (!package || package->len > PATCHABLE_SIZE_MAX)
        return 0;
    size_t mark = text_after(package->data, "\xef\xbb\xbf") ? 3 : 0;
    if (json_parse(package->data + mark, package->len - mark, &manifest, err) < 0)
        return error_wrap(err, "%s", package->path);
    const char *name;
    json_t *script;
    json_object_foreach(json_object_get(manifest, "scripts"), name, script) {
        text_copy(scan.dir, sizeof(scan.dir), scan.package_dir);
        if (json_is_string(script) && (strstr(name, "test") || strstr(command, name)))
            scan_command(&scan, json_string_value(script));
    }
    return 0;
}
