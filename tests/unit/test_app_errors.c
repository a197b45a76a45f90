#include "unit.h"

#include "app/errors.h"
#include "base/text.h"

/* `want` has a line for each error: its kind, place, count and message. */
static const struct {
    const char *log, *want;
} cases[] = {
    { "GET /error 200\nFound 0 errors.\nError handling is on\na.c:1:2: warning: unused\n", "" },
    { "Traceback (most recent call last):\n"
      "  File \"/workspace/app.py\", line 9, in <module>\n    main()\n"
      "  File \"/workspace/app.py\", line 5, in main\n    json.loads(x)\n    ^^^^\n"
      "  File \"/usr/lib/python3.11/json/__init__.py\", line 346, in loads\n"
      "json.decoder.JSONDecodeError: Expecting value\n",
      "python /workspace/app.py:5 x1 json.decoder.JSONDecodeError: Expecting value\n" },
    { "  File \"a.py\", line 2\n    def (\n        ^\nSyntaxError: invalid syntax\n",
      "python a.py:2 x1 SyntaxError: invalid syntax\n" },
    { "/workspace/s.js:3\nlet = ;\n      ^\n\nSyntaxError: Unexpected token ';'\n"
      "    at wrapSafe (node:internal/modules/cjs/loader:1178:20)\n\nNode.js v18.19.0\n",
      "node /workspace/s.js:3 x1 SyntaxError: Unexpected token ';'\n" },
    { "TypeError [ERR_X]: no\n    at f (/workspace/node_modules/a/b.js:1:2)\n"
      "    at g (file:///workspace/m.mjs:7:11)\n  [cause]: Error: inner\n",
      "node /workspace/m.mjs:7 x1 TypeError [ERR_X]: no\n" },
    { "\033[2m3:04:05 PM\033[22m \033[31m[vite]\033[39m Internal server error: Transform failed\n"
      "/workspace/src/a.ts:4:2: ERROR: Expected \";\"\n  Plugin: vite:esbuild\n"
      "3:04:09 PM [vite] (client) Pre-transform error: Failed to load url /b.js\n",
      "vite /workspace/src/a.ts:4 x1 Internal server error: Transform failed\n"
      "vite :0 x1 Pre-transform error: Failed to load url /b.js\n" },
    { "a.c:3:5: error: expected ';'\n    3 | int x\nsrc/a.ts(7,1): error TS2304: no name\n"
      "src/b.ts:8:2 - error TS1005: comma\n./main.go:5:2: undefined: x\n"
      "error[E0425]: no value\n --> src/main.rs:2:5\n"
      "\u2718 [ERROR] Could not resolve\n\n    app.js:6:7:\n",
      "compiler a.c:3 x1 error: expected ';'\ncompiler src/a.ts:7 x1 error TS2304: no name\n"
      "compiler src/b.ts:8 x1 error TS1005: comma\ncompiler ./main.go:5 x1 undefined: x\n"
      "compiler src/main.rs:2 x1 error[E0425]: no value\ncompiler app.js:6 x1 Could not "
      "resolve\n" },
    { "Error: at 2026-01-02T03:04:05.678Z, 0x7f01 lost 10.0.0.1:5001 after 12ms\n"
      "Error: no user 1\nError: no user 2\r\n"
      "\033[31mError: at 2026-01-03T11:00:00.001Z, 0x9 lost 10.0.0.22:80 after 3ms\033[0m\n",
      "node :0 x1 Error: no user 1\nnode :0 x1 Error: no user 2\n"
      "node :0 x2 Error: at 2026-01-03T11:00:00.001Z, 0x9 lost 10.0.0.22:80 after 3ms\n" },
};

static void assert_errors(const json_t *errors, const char *want)
{
    cleanup(buf_done) struct buf got = { .limit = MIB };
    size_t i;
    const json_t *each;
    json_array_foreach(errors, i, each)
        buf_addf(&got, "%s %s:%lld x%lld %s\n", json_text(each, "kind"), json_text(each, "file"),
                 json_integer_value(json_object_get(each, "line")),
                 json_integer_value(json_object_get(each, "count")), json_text(each, "message"));
    assert_string_equal(buf_str(&got), want);
}

static size_t gather(json_t *errors, const char *text, size_t len, bool whole)
{
    struct error err;
    ssize_t done = errors_gather(errors, text, len, whole, &err);
    assert_in_range(done, 0, len);
    return (size_t)done;
}

TEST(finds_each_kind)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(json_done) json_t *errors = json_array();
        gather(errors, cases[i].log, strlen(cases[i].log), true);
        assert_errors(errors, cases[i].want);
    }
}

TEST(a_traceback_may_come_in_any_two_pieces)
{
    const char *log = cases[1].log;
    for (size_t cut = 0; cut <= strlen(log); cut++) {
        cleanup(json_done) json_t *errors = json_array();
        size_t done = gather(errors, log, cut, false);
        gather(errors, log + done, strlen(log) - done, false);
        assert_errors(errors, cases[1].want);
    }
}

TEST(any_jumble_stays_within_the_limits)
{
    cleanup(json_done) json_t *errors = json_array();
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        cleanup(buf_done) struct buf log = { .limit = MIB };
        for (int piece = 0; piece < 20; piece++) {
            const char *from = cases[seeded_below(&seed, ARRAY_LEN(cases))].log;
            from += seeded_below(&seed, (uint32_t)strlen(from));
            size_t len = seeded_below(&seed, (uint32_t)strlen(from));
            for (int times = piece == 7 ? 200 : 1; times > 0; times--)
                buf_add(&log, from, len);
        }
        assert_int_equal(gather(errors, buf_str(&log), log.len, true), log.len);
        assert_in_range(json_array_size(errors), 0, APP_ERRORS_MAX);
    }
    assert_int_equal(json_array_size(errors), APP_ERRORS_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_each_kind),
        cmocka_unit_test(a_traceback_may_come_in_any_two_pieces),
        cmocka_unit_test(any_jumble_stays_within_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
