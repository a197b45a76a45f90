/* The compiled filters, stepped through for every call and held against their policies. */
#include "base/base.h"
#include "filter/policy.h"
#include "filter/program.h"
#include "unit.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

static uint32_t verdict(const struct sock_fprog *program, struct seccomp_data call)
{
    uint32_t held = 0;
    for (size_t at = 0; at < program->len; at++) {
        struct sock_filter step = program->filter[at];
        if (step.code == BPF_RET)
            return step.k;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&held, (const char *)&call + step.k, sizeof(held));
        else if (step.code == (BPF_ALU | BPF_AND))
            held &= step.k;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (step.code == (BPF_JMP | BPF_JEQ))
            at += held == step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGE))
            at += held >= step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGT))
            at += held > step.k ? step.jt : step.jf;
        else
            fail_msg("step %zu has the code %#x", at, step.code);
    }
    fail_msg("call %d runs off the end", call.nr);
    return 0;
}

static bool names(const struct rule *rule, const char *name)
{
    for (const char *at = rule->calls; name && (at = strstr(at, name)); at++)
        if ((at == rule->calls || at[-1] == ' ') && strchr(" ", at[strlen(name)]))
            return true;
    return false;
}

/* What the policy says of a call whose arguments are all 0. */
static uint32_t meant(const struct rule *policy, int number)
{
    cleanup(mem_done) char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    for (const struct rule *rule = policy; rule->calls; rule++) {
        bool holds = names(rule, name);
        for (const struct scmp_arg_cmp *c = rule->when; c < rule->when + rule->conditions; c++)
            holds = holds &&
                    (c->op == SCMP_CMP_LE || (c->op == SCMP_CMP_EQ ? c->datum_a : c->datum_b) == 0);
        if (holds)
            return rule->action;
    }
    return REFUSE(ENOSYS);
}

static void compare(const struct sock_fprog *program, const struct rule *policy)
{
    for (int number = 0; number < 2000; number++) {
        struct seccomp_data call = { number, seccomp_arch_native() };
        if (verdict(program, call) != meant(policy, number))
            fail_msg("call %d gets %#x", number, verdict(program, call));
        call.nr |= 0x40000000; /* x32 */
        assert_int_not_equal(verdict(program, call), ALLOW);
        call = (struct seccomp_data){ number, AUDIT_ARCH_I386 };
        assert_int_equal(verdict(program, call), SCMP_ACT_KILL_PROCESS);
    }
}

TEST(a_sandbox_gets_what_its_policy_says)
{
    compare(&sandbox_program, sandbox_policy);
}

TEST(the_daemon_gets_what_its_policy_says)
{
    compare(&daemon_program, daemon_policy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sandbox_gets_what_its_policy_says),
        cmocka_unit_test(the_daemon_gets_what_its_policy_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
