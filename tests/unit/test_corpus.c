/* Replays tests/fuzz/corpus: each target's seeds, and every input that ever found a bug. */
#include "unit.h"

#include "base/fs.h"
#include "fuzz.h"

#include <glob.h>

#define TARGETS_MAX 128

static void replay(void **state)
{
    const struct fuzz_target *target = *state;
    char pattern[PATH_MAX];
    text_format(pattern, sizeof(pattern), CORPUS "/%s/*", target->name);
    cleanup(globfree) glob_t found = { 0 };
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    int accepted = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        BUF(input);
        assert_int_equal(file_read(AT_FDCWD, found.gl_pathv[i], &input, ERR), 0);
        if (getenv("FUZZ_VERBOSE"))
            print_message("%s\n", found.gl_pathv[i]);
        bool taken = fuzz_run(target, buf_str(&input), input.len);
        if (getenv("FUZZ_VERBOSE") && !taken)
            print_message("    not accepted: %s\n", ERR->message);
        accepted += taken;
    }
    assert_true(accepted > 0); /* or the format has left its seeds behind */
}

int main(void)
{
    static struct CMUnitTest tests[TARGETS_MAX];
    size_t count = 0;
    for (struct fuzz_target *target = fuzz_targets; target; target = target->next) {
        REQUIRE(count < TARGETS_MAX);
        tests[count++] = (struct CMUnitTest){ target->name, replay, .initial_state = target };
    }
    return _cmocka_run_group_tests("corpus", tests, count, NULL, NULL);
}
