/* What a seccomp filter is compiled from. Whatever a policy does not name fails with ENOSYS, which
 * makes libraries fall back: clone3 (whose flags a filter cannot read) to clone, io_uring to epoll,
 * and calls newer than the policy to older ones. A call of a foreign ABI is fatal. */
#pragma once
#include <sched.h>
#include <seccomp.h>

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

#define ALLOW SCMP_ACT_ALLOW
#define REFUSE SCMP_ACT_ERRNO
/* clang-format off */
#define IS(arg, value) { arg, SCMP_CMP_EQ, value }
#define BITS(arg, mask, value) { arg, SCMP_CMP_MASKED_EQ, mask, value }
/* clang-format on */

struct rule {
    uint32_t action;
    const char *calls; /* with spaces between. Names that this machine lacks are skipped */
    unsigned conditions;
    struct scmp_arg_cmp when[2];
};

/* Each ends with a rule that has no calls. */
extern const struct rule sandbox_policy[], daemon_policy[];
