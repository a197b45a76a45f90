#include "base/text.h"
#include "repair/search/edits.h"
#include "repair/search/instrument.h"
#include "repair/search/switches.h"
#include "unit.h"

#define JS (&dialect_javascript)
#define PY (&dialect_python)
#define C (&dialect_c)

static struct source parse(const struct dialect *dialect, struct span text)
{
    struct source source;
    struct error err;
    assert_int_equal(source_parse(dialect, text, &source, &err), 0);
    return source;
}

static struct edits generate(const struct source *source, const char *contract, int above,
                             int up_to)
{
    struct edit_request request = { source, 0, contract, NULL, above, up_to };
    struct edits edits = { 0 };
    struct error err;
    assert_int_equal(edits_generate(&request, &edits, &err), 0);
    return edits;
}

/* The cost of the cheapest edit that turns one text into the other, or NONE. */
static int cost_of(const struct dialect *dialect, const char *contract, const char *from,
                   const char *to)
{
    cleanup(source_done) struct source source = parse(dialect, span_of(from));
    cleanup(edits_done) struct edits edits = generate(&source, contract, 0, 56);
    cleanup(buf_done) struct buf text = { .limit = SOURCE_MAX };
    for (const struct edit *edit = edits.items; edit < edits.items + edits.count; edit++) {
        buf_clear(&text);
        buf_addf(&text, "%.*s%s%s", (int)edit->start, from, edit->text, from + edit->end);
        if (streq(text.data, to))
            return edit->cost;
    }
    return NONE;
}

TEST(text_splits_into_tokens)
{
    static const struct {
        const struct dialect *dialect;
        const char *text, *tokens;
    } cases[] = {
        { JS, "a>>>=1e-3 // b < c", "a|>>>=|1e-3|" },
        { JS, "a / b /* < */ / c", "a|/|b|/|c|" },
        { JS, "f(/[/<]\\//g, '\\'<')", "f|(|/[/<]\\//g|,|'\\'<'|)|" },
        { JS, "`a${b + `${c}`}<`", "`a${|b|+|`${|c|}`|}<`|" },
        { JS, "'open\nx", "'open|x|" },
        { PY, "a not in b is not c # d", "a|not in|b|is not|c|" },
        { PY, "'''a\n'<''' // rb'\\''", "'''a\n'<'''|//|rb'\\''|" },
        { PY, "f'{{a}} {b + 1:02d}'", "f'{{a}} {|b|+|1|:02d}'|" },
        { PY, "\xef\xbb\xbfna\xc3\xafve \\\n= .5", "na\xc3\xafve|=|.5|" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(source_done) struct source source = parse(cases[i].dialect, span_of(cases[i].text));
        cleanup(buf_done) struct buf got = { .limit = KIB };
        for (int token = 0; token < source.token_count; token++)
            buf_addf(&got, "%.*s|", SPAN_ARGS(token_text(&source, token)));
        assert_string_equal(buf_str(&got), cases[i].tokens);
    }
}

TEST(probes_go_where_a_program_can_repeat)
{
    static const struct {
        const struct dialect *dialect;
        const char *text, *probed;
    } cases[] = {
        { JS, "function f() { 'use strict'; while (a) b++; }",
          "function f() { 'use strict'; _bothy_step(128);while (a) if (_bothy_step(192)); else "
          "b++; }" },
        { JS, "do { a() } while (b)\nc()", "do { _bothy_step(64);a() } while (b)\nc()" },
        { JS, "do await a(); while (b)", "do if (_bothy_step(64)); else await a(); while (b)" },
        { JS, "class A { m() { return { a: 1 }; } }",
          "class A { m() { _bothy_step(64);return { a: 1 }; } }" },
        { JS, "function f(a: T): P<T[]> { return a; }",
          "function f(a: T): P<T[]> { _bothy_step(64);return a; }" },
        { C, "#define A { \\\n(\nint\nf(void)\n{ p = (T){ 1 }; each(a, b) { c(); } }",
          "#define A { \\\n(\nint\nf(void)\n{ _bothy_step(64);p = (T){ 1 }; "
          "each(a, b) { _bothy_step(192);c(); } }" },
        { PY, "@cache\ndef f():\n\t'doc'\n\twhile a: b()\n",
          "@cache\ndef f():\n\t'doc'\n\t_bothy_step(128)\n\twhile a: _bothy_step(192); b()\n" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(source_done) struct source source = parse(cases[i].dialect, span_of(cases[i].text));
        cleanup(buf_done) struct buf got = { .limit = KIB };
        instrument(&source, 0, false, &got);
        assert_string_equal(buf_str(&got), cases[i].probed);
    }
}

TEST(one_edit_mends_each_kind_of_slip)
{
    static const struct {
        const struct dialect *dialect;
        const char *from, *to; /* the body of f(a, b, xs) */
    } cases[] = {
        { JS, "return a > b;", "return a >= b;" },
        { JS, "return a in xs;", "return xs.includes(a);" },
        { PY, "return xs[a]", "return xs.get(a, 0)" },
        { JS, "return a && b;", "return a || b;" },
        { JS, "return a + b;", "return a * b;" },
        { JS, "return xs[xs.length];", "return xs[xs.length - 1];" },
        { JS, "return a * 2;", "return (a + 1) * 2;" },
        { JS, "return a + b / 2;", "return (a + b) / 2;" },
        { JS, "return Math.floor(a) / b;", "return Math.floor(a / b);" },
        { JS, "return a >= 500;", "return a >= 5000;" },
        { JS, "return a * 0.5;", "return a * 0.85;" },
        { JS, "return 'cheap';", "return 'free';" },
        { JS, "return Math.ceil(a);", "return Math.floor(a);" },
        { JS, "return xs.sort();", "return xs.sort((a, b) => a - b);" },
        { JS, "return xs.replace(/a/, '');", "return xs.replace(/a/g, '');" },
        { JS, "return a ? 1 : b;", "return a ? b : 1;" },
        { JS, "return `${a} of ${a}`;", "return `${a} of ${b}`;" },
        { JS, "return xs.map((x) => a * 2);", "return xs.map((x) => x * 2);" },
        { JS, "return xs[0];", "if (xs.length === 0) {\n    return null;\n  }\n  return xs[0];" },
        { JS, "while (a) {\n    a--;\n    b++;\n  }", "while (a) {\n    a--;\n  }\n  b++;" },
        { JS, "if (a) {\n  }\n  if (b) {\n  }", "if (a) {\n  } else if (b) {\n  }" },
        { PY, "return a - b", "return b - a" },
        { PY, "return xs[a + 1]", "return xs[a]" },
        { PY, "return xs[a][b]", "return xs[b][a]" },
        { PY, "return xs[a:]", "return xs[:a]" },
        { PY, "return g(a, b)", "return g(b, a)" },
        { PY, "return a, b", "return b, a" },
        { PY, "return a in xs", "return a not in xs" },
        { PY, "return a - b", "return abs(a - b)" },
        { PY, "return a", "return a - b" },
        { PY, "return a / 2 + b / 2", "return a // 2 + b // 2" },
        { PY, "return [x for x in xs if x]", "return [x for x in xs if not x]" },
        { PY, "best = 0", "best = xs[0]" },
        { PY, "xs.strip()", "xs = xs.strip()" },
        { PY, "while xs[a]:\n    a += 1", "while a < len(xs) and xs[a]:\n    a += 1" },
        { PY, "while a < b:\n    g(a)  # note", "while a < b:\n    g(a)  # note\n    a += 1" },
        { PY, "for x in xs:\n    a += x\n    return a", "for x in xs:\n    a += x\n  return a" },
        { PY, "a -= 1\n  return a", "if a > 0:\n    a -= 1\n  return a" },
        { PY, "a = 0\n  return a", "return a" },
    };
    const char *contract = "It is \"free\" from 5,000 cents, and otherwise 15% off.";
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *head = cases[i].dialect == JS ? "function f(a, b, xs) {" : "def f(a, b, xs):";
        const char *tail = cases[i].dialect == JS ? "}\n" : "";
        char from[256], to[256];
        text_format(from, sizeof(from), "%s\n  %s\n%s", head, cases[i].from, tail);
        text_format(to, sizeof(to), "%s\n  %s\n%s", head, cases[i].to, tail);
        if (cost_of(cases[i].dialect, contract, from, to) == NONE)
            fail_msg("no edit gives\n%s", to);
    }
}

TEST(new_lines_follow_the_habits_of_the_file)
{
    assert_int_not_equal(
        cost_of(
            JS, "", "function f(n) {\r\n\treturn 1 / n\r\n}",
            "function f(n) {\r\n\tif (n === 0) {\r\n\t\treturn 0\r\n\t}\r\n\treturn 1 / n\r\n}"),
        NONE);
}

TEST(smaller_edits_come_first)
{
    const char *from = "def f(a, b):\n  return a < b\n";
    int boundary = cost_of(PY, "", from, "def f(a, b):\n  return a <= b\n");
    int addition = cost_of(PY, "", from, "def f(a, b):\n  return a < b + 1\n");
    assert_in_range(boundary, 1, addition - 1);
}

TEST(no_edit_singles_out_a_number)
{
    const char *text = "def f(a):\n  if a > 3:\n    return a\n";
    cleanup(source_done) struct source source = parse(PY, span_of(text));
    cleanup(edits_done) struct edits edits = generate(&source, "42", 0, EDIT_COST_MAX);
    assert_true(edits.count > 100);
    for (size_t i = 0; i < edits.count; i++)
        assert_null(strstr(edits.items[i].text, "== 42"));
}

TEST(a_spared_statement_is_left_alone)
{
    cleanup(source_done) struct source source = parse(PY, span_of("a = 1 < 2\nb = 3 < 4\n"));
    struct edit_request request = { &source, 0, "", (const int[]){ NONE, 5 }, 0, 30 };
    cleanup(edits_done) struct edits edits = { 0 };
    struct error err;
    assert_int_equal(edits_generate(&request, &edits, &err), 0);
    assert_int_equal(edits.items[0].cost, 15);
    for (size_t i = 0; i < edits.count; i++)
        assert_true(edits.items[i].start >= 10);
}

static void assert_safe(const struct dialect *dialect, const struct buf *bytes, int up_to)
{
    /* An exact copy, so that a sanitizer sees any read past the end. */
    cleanup(mem_done) char *copy = malloc(bytes->len + !bytes->len);
    memcpy(copy, buf_str(bytes), bytes->len);
    cleanup(source_done) struct source source = parse(dialect, (struct span){ copy, bytes->len });
    assert_true(source.node_count <= source.token_count);
    assert_true(source.statement_count <= source.token_count);

    cleanup(buf_done) struct buf probed = { .limit = INSTRUMENTED_MAX };
    if (dialect->probe) {
        instrument(&source, 0, true, &probed);
        assert_true(probed.len >= bytes->len);
    }

    cleanup(edits_done) struct edits edits = generate(&source, buf_str(bytes), 0, up_to);
    for (size_t i = 0; i < edits.count; i++) {
        assert_true(edits.items[i].start <= edits.items[i].end && edits.items[i].end <= bytes->len);
        assert_true(i == 0 || edits.items[i - 1].cost <= edits.items[i].cost);
        const struct edit *edit = &edits.items[i];
        if (i < 8 && switch_size(&source, edit))
            switches_write(&source, &edit, 1, "/", &probed);
    }
}

TEST(any_bytes_are_safe)
{
    static const char pieces[] =
        "def f(a):|function f(a) {|if |else|for |while |do |return |in |"
        "int f(int a) {|int *|->|not |const |case |a|b|1|5,000|\n|\n  |\r\n    |(|)|[|]|{|}|,|;|:|"
        "?|.|=|=>|+|-|++|<|/|/*|'|\"|'''|f'|r'|`|${|\\|#|@|lambda |";
    const char *starts[sizeof(pieces)];
    uint32_t count = 0;
    for (const char *at = pieces; *at; at = strchr(at, '|') + 1)
        starts[count++] = at;

    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        cleanup(buf_done) struct buf text = { .limit = SOURCE_MAX };
        for (uint32_t left = seeded_below(&seed, 60); left > 0; left--) {
            const char *piece = starts[seeded_below(&seed, count)];
            if (seeded_below(&seed, 30) == 0)
                buf_addc(&text, (char)seeded_below(&seed, 256));
            else
                buf_add(&text, piece, strcspn(piece, "|"));
        }
        assert_safe((const struct dialect *[]){ JS, PY, C, &dialect_braces }[round % 4], &text, 44);
    }
}

TEST(deep_and_long_code_is_safe)
{
    static const char *const units[] = { "(", "if (a) ", "-", "`${", "a.b", "a = ", "a ? ", "a+" };
    for (size_t i = 0; i < 2 * ARRAY_LEN(units); i++) {
        cleanup(buf_done) struct buf text = { .limit = SOURCE_MAX };
        while (text.len < 8 * KIB)
            buf_adds(&text, units[i / 2]);
        assert_safe(i % 2 ? JS : PY, &text, 20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_splits_into_tokens),
        cmocka_unit_test(probes_go_where_a_program_can_repeat),
        cmocka_unit_test(one_edit_mends_each_kind_of_slip),
        cmocka_unit_test(new_lines_follow_the_habits_of_the_file),
        cmocka_unit_test(smaller_edits_come_first),
        cmocka_unit_test(no_edit_singles_out_a_number),
        cmocka_unit_test(a_spared_statement_is_left_alone),
        cmocka_unit_test(any_bytes_are_safe),
        cmocka_unit_test(deep_and_long_code_is_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
