#include "unit.h"

#include "base/diff.h"
#include "base/fs.h"
#include "base/text.h"

#include <spawn.h>
#include <sys/wait.h>

#define TEXT_MAX MIB
#define RANDOM_FILES 400

static void assert_diff(const char *old, const char *new, const char *want)
{
    cleanup(buf_done) struct buf out = { .limit = TEXT_MAX };
    diff_write(&out, "f", old, new);
    assert_string_equal(buf_str(&out), want);
}

TEST(shows_a_change_with_three_lines_around_it)
{
    assert_diff("same\n", "same\n", "");
    assert_diff("1\n2\n3\n4\n5\n6\n7\n8\n9\n", "1\n2\n3\n4\nfive\n6\n7\n8\n9\n",
                "--- a/f\n+++ b/f\n@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n");
    assert_diff("", "a", "--- a/f\n+++ b/f\n@@ -0,0 +1,1 @@\n+a\n\\ No newline at end of file\n");
}

TEST(keeps_what_lies_between_changes)
{
    assert_diff("a\nb\nc\n", "x\nb\ny\n",
                "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n-a\n+x\n b\n-c\n+y\n");
}

/* The new text begins with lines that would fit at 400 places in the old, if its lines repeat. */
static size_t count_hunks(bool lines_repeat)
{
    cleanup(buf_done) struct buf old = { .limit = TEXT_MAX }, new = old, hunks = old;
    buf_adds(&old, "first\n");
    for (int i = 0; i < 400; i++)
        buf_adds(&new, "0\n");
    for (int i = 0; i < 40000; i++) {
        buf_addf(&old, "%d\n", lines_repeat ? i % 2 : i);
        buf_addf(&new, "%d\n", lines_repeat ? i % 2 : i);
    }
    buf_adds(&old, "last\n");
    diff_hunks(&hunks, old.data, new.data);
    return hunks.len / sizeof(struct diff_hunk);
}

TEST(gives_up_on_a_shortest_edit_that_is_long_to_find)
{
    assert_true(count_hunks(false) > 1);
    assert_int_equal(count_hunks(true), 1);
}

static void random_pair(uint64_t *seed, uint32_t lines, struct buf *old, struct buf *new)
{
    static const char *const words[] = { "", "a", "b", "  c ", "--- a/x", "@@", "\\", "é", "+" };
    const char *end = seeded_below(seed, 3) ? "\n" : "\r\n";
    uint32_t odds = 3 + seeded_below(seed, lines > 100 ? 1 : 20);
    while (lines--) {
        const char *word = words[seeded_below(seed, ARRAY_LEN(words))];
        uint32_t roll = seeded_below(seed, odds);
        if (roll != 0)
            buf_addf(old, "%s%s", word, end);
        if (roll != 1)
            buf_addf(new, "%s%s", word, end);
    }
    if (old->len && seeded_below(seed, 4) == 0)
        buf_truncate(old, old->len - 1);
    if (new->len && seeded_below(seed, 4) == 0)
        buf_truncate(new, new->len - 1);
}

static void git_apply(char *dir)
{
    char *argv[] = { "git", "-C", dir, "apply", "--whitespace=nowarn", "patch", NULL };
    char *env[] = { "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=/tmp", NULL };
    pid_t pid;
    int status;
    assert_int_equal(posix_spawnp(&pid, "git", NULL, NULL, argv, env), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

TEST(git_applies_any_diff)
{
    static const char *const names[] = { "plain", "a b",  "q\"uote", "t\tab", "new\nline",
                                         "é",     "b\\s", "end ",    "-dash" };
    char dir[] = "/tmp/bothy-diff-XXXXXX", paths[RANDOM_FILES][32];
    assert_non_null(mkdtemp(dir));
    cleanup(fd_done) int dir_fd = open(dir, O_DIRECTORY | O_CLOEXEC);
    cleanup(buf_done) struct buf patch = { .limit = 16 * TEXT_MAX };
    struct buf wanted[RANDOM_FILES];
    struct error err;
    uint64_t seed = 1;
    for (size_t i = 0; i < RANDOM_FILES; i++) {
        cleanup(buf_done) struct buf old = { .limit = TEXT_MAX };
        wanted[i] = old;
        /* The first has more edits than the search for a shortest diff allows. */
        random_pair(&seed, i ? seeded_below(&seed, 60) : 9000, &old, &wanted[i]);
        text_format(paths[i], sizeof(paths[i]), "%zu%s", i, names[i % ARRAY_LEN(names)]);
        assert_int_equal(file_write(dir_fd, paths[i], buf_str(&old), old.len, 0644, &err), 0);
        diff_write(&patch, paths[i], buf_str(&old), buf_str(&wanted[i]));
    }
    assert_int_equal(file_write(dir_fd, "patch", patch.data, patch.len, 0644, &err), 0);
    git_apply(dir);
    for (size_t i = 0; i < RANDOM_FILES; i++) {
        cleanup(buf_done) struct buf got = { .limit = TEXT_MAX };
        assert_int_equal(file_read(dir_fd, paths[i], &got, &err), 0);
        assert_string_equal(buf_str(&got), buf_str(&wanted[i]));
        buf_done(&wanted[i]);
    }
    assert_int_equal(tree_remove(AT_FDCWD, dir, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_a_change_with_three_lines_around_it),
        cmocka_unit_test(keeps_what_lies_between_changes),
        cmocka_unit_test(gives_up_on_a_shortest_edit_that_is_long_to_find),
        cmocka_unit_test(git_applies_any_diff),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
