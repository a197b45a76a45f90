#include "api/handlers/typed_command.h"
#include "unit.h"

#include <string.h>

TEST(only_a_programs_line_is_a_command)
{
    static const struct {
        const char *input;
        bool want;
    } cases[] = {
        { "sh -lc 'echo hi'\n", true },
        { "sh -lc ls\n", true },
        { "/bin/sh -c 'cd /workspace\nls'\n", true },
        { "sudo -u root -- bash -lc 'id'\n", true },
        { "sh -lc 'echo '\"'\"'a'\"'\"''\n", true },
        { "sh -c 'echo '\\''a'\\'''\n", true },
        { "", false },
        { "\n", false },
        { "ls -l\n", false },
        { "sh -lc 'echo hi'", false },
        { "sh -lc 'echo hi'\r", false },
        { "sh -lc 'echo hi\n", false },
        { "sh -lc 'a'; ls\n", false },
        { "sh -lc 'a'\nsh -lc 'b'\n", false },
        { "sh -lc \"$A\"\n", false },
        { "sh -c\n", false },
        { "python3 -c 'pass'\n", false },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (is_typed_command(cases[i].input, strlen(cases[i].input)) != cases[i].want)
            fail_msg("case %zu: %s", i, cases[i].input);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(only_a_programs_line_is_a_command) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
