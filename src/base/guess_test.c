#include "base/guess_test.h"

/* The first row counts that has a file, holding the text if there is one. */
static const struct {
    const char *file, *text, *test;
} signs[] = {
    { "Cargo.toml", NULL, "cargo test" },
    { "go.mod", NULL, "go test ./..." },
    { "pom.xml", NULL, "mvn -q -o test" },
    { "gradlew", NULL, "./gradlew --offline test" },
    { "mix.exs", NULL, "mix test" },
    { "*.sln", NULL, "dotnet test --no-restore" },
    { "phpunit.xml*", NULL, "vendor/bin/phpunit" },
    { ".rspec", NULL, "bundle exec rspec" },
    { "Rakefile", NULL, "bundle exec rake test" },
    { "manage.py", "django", "python3 manage.py test" },
    { "pytest.ini", NULL, "python3 -m pytest" },
    { "pyproject.toml", "pytest", "python3 -m pytest" },
    { "package.json", "no test specified", NULL }, /* npm's placeholder: skips the next row */
    { "package.json", "\"test\"", "npm test" },
    { "meson.build", NULL, "meson setup /tmp/build && meson test -C /tmp/build" },
    { "CMakeLists.txt", NULL,
      "cmake -B /tmp/build && cmake --build /tmp/build && ctest --test-dir /tmp/build" },
    { "[Mm]akefile", "\ntest:", "make test" },
    { "[Mm]akefile", "\ncheck:", "make check" },
    { "test*.py", "import unittest", "python3 -m unittest" },
    { "**/test_*.py", NULL, "python3 -m pytest" },
    { "**/*_test.py", NULL, "python3 -m pytest" },
    { "**/*.*js", "node:test", "node --test" },
};

const char *guess_test(sign_finder *shows_sign, const void *context)
{
    for (size_t i = 0; i < ARRAY_LEN(signs); i++) {
        if (!shows_sign(context, signs[i].file, signs[i].text))
            continue;
        if (signs[i].test)
            return signs[i].test;
        i++;
    }
    return NULL;
}
