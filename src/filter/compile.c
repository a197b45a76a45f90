/* A step of the build: prints the policies as C, for program.h.
 *
 * The kernel compiles a filter anew at each start, so its length counts. libseccomp would test for
 * each call in turn, but most are allowed outright, and lie in runs. So a search among those runs
 * comes first, and whatever it does not allow falls through to libseccomp's program. */
#include "filter/policy.h"
#include "filter/program.h"

#include <err.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API_KILL_PROCESS 3 /* said, so that the kernel of the build is not asked */
#define BINARY_TREE 2
#define CALLS_MAX 1024
#define EDGES_MAX 250 /* a jump reaches 255 steps */

/* The calls from edges[0] up to edges[1] are allowed, those from there to edges[2] not, and so on.
 */
struct runs {
    uint32_t edges[EDGES_MAX];
    int count;
};

static void add_rule(scmp_filter_ctx context, const struct rule *rule, bool *outright)
{
    char *names = strdup(rule->calls);
    if (!names)
        err(EXIT_FAILURE, "copy a rule");
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        int number = seccomp_syscall_resolve_name(name);
        if (number < 0)
            continue;
        if (number < CALLS_MAX && rule->action == ALLOW && !rule->conditions)
            outright[number] = true;
        else if (seccomp_rule_add_array(context, rule->action, number, rule->conditions,
                                        rule->when))
            errx(EXIT_FAILURE, "the seccomp rule for %s was refused", name);
    }
    free(names);
}

static struct runs find_runs(const bool *outright)
{
    struct runs runs = { 0 };
    for (uint32_t number = 0; number <= CALLS_MAX; number++) {
        if (outright[number] == runs.count % 2)
            continue;
        if (runs.count == EDGES_MAX)
            errx(EXIT_FAILURE, "the allowed calls lie in too many runs");
        runs.edges[runs.count++] = number;
    }
    return runs;
}

static void print_step(struct sock_filter step)
{
    printf("{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
}

/* Prints a step for each of the edges from `low` up to `high`, the first as step `at` of the
 * search. The step after the search allows the call, and the one after that is libseccomp's. */
/* NOLINTNEXTLINE(misc-no-recursion): it halves EDGES_MAX */
static void print_search(const struct runs *runs, int low, int high, int at)
{
    if (low == high)
        return;
    int middle = (low + high) / 2, to_allow = runs->count - at - 1;
    int above = middle + 1 < high ? middle - low : to_allow + middle % 2;
    int below = low < middle ? 0 : to_allow + !(middle % 2);
    print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE, runs->edges[middle], above, below));
    print_search(runs, low, middle, at + 1);
    print_search(runs, middle + 1, high, at + 1 + middle - low);
}

static void print_outright(const bool *outright)
{
    struct runs runs = find_runs(outright);
    const struct sock_filter start[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, seccomp_arch_native(), 0, runs.count + 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    if (runs.count == 0)
        return;
    for (size_t i = 0; i < sizeof(start) / sizeof(*start); i++)
        print_step(start[i]);
    print_search(&runs, 0, runs.count, 0);
    print_step((struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
}

static void print_program(const char *name, const struct rule *policy)
{
    scmp_filter_ctx context = seccomp_init(REFUSE(ENOSYS));
    if (!context || seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0)
        errx(EXIT_FAILURE, "libseccomp 2.5 or later is needed");
    bool outright[CALLS_MAX + 1] = { 0 };
    for (const struct rule *rule = policy; rule->calls; rule++)
        add_rule(context, rule, outright);
    FILE *bpf = tmpfile();
    if (!bpf || seccomp_export_bpf(context, fileno(bpf)) < 0 || fseek(bpf, 0, SEEK_SET) < 0)
        err(EXIT_FAILURE, "compile the filter of the %s", name);

    printf("static const struct sock_filter %s_steps[] = {\n", name);
    print_outright(outright);
    for (struct sock_filter step; fread(&step, sizeof(step), 1, bpf) == 1;)
        print_step(step);
    printf("};\nconst struct sock_fprog %s_program =\n", name);
    printf("{ sizeof(%s_steps) / sizeof(struct sock_filter), (void *)%s_steps };\n", name, name);
    if (ferror(bpf) || fclose(bpf) != 0 || fflush(stdout) != 0)
        err(EXIT_FAILURE, "print the filter of the %s", name);
    seccomp_release(context);
}

int main(void)
{
    seccomp_api_set(API_KILL_PROCESS);
    puts("#include \"filter/program.h\"");
    print_program("sandbox", sandbox_policy);
    print_program("daemon", daemon_policy);
    return EXIT_SUCCESS;
}
