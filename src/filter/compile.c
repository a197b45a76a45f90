/* A step of the build: prints the policies as C, for program.h. */
#include "filter/policy.h"
#include "filter/program.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API_KILL_PROCESS 3 /* said, so that the kernel of the build is not asked */
#define BINARY_TREE 2

static void add_rule(scmp_filter_ctx context, const struct rule *rule)
{
    char *names = strdup(rule->calls);
    if (!names)
        err(EXIT_FAILURE, "copy a rule");
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        int number = seccomp_syscall_resolve_name(name);
        if (number >= 0 &&
            seccomp_rule_add_array(context, rule->action, number, rule->conditions, rule->when) < 0)
            errx(EXIT_FAILURE, "the seccomp rule for %s was refused", name);
    }
    free(names);
}

static void print_program(const char *name, const struct rule *policy)
{
    scmp_filter_ctx context = seccomp_init(REFUSE(ENOSYS));
    if (!context || seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0)
        errx(EXIT_FAILURE, "libseccomp 2.5 or later is needed");
    for (const struct rule *rule = policy; rule->calls; rule++)
        add_rule(context, rule);
    FILE *bpf = tmpfile();
    if (!bpf || seccomp_export_bpf(context, fileno(bpf)) < 0 || fseek(bpf, 0, SEEK_SET) < 0)
        err(EXIT_FAILURE, "compile the filter of the %s", name);

    size_t len = 0;
    printf("static const struct sock_filter %s_steps[] = {\n", name);
    for (struct sock_filter step; fread(&step, sizeof(step), 1, bpf) == 1; len++)
        printf("{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
    printf("};\nconst struct sock_fprog %s_program = { %zu, (struct sock_filter *)%s_steps };\n",
           name, len, name);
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
