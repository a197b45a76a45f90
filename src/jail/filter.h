/* The system calls that a sandbox may make. */
#pragma once
#include "base/buf.h"

struct filter {
    struct buf program; /* classic BPF */
};

must_check int filter_compile(struct filter *ret, struct error *err);

/* Needs CAP_SYS_ADMIN. It does not set no_new_privs, which would stop sudo. */
must_check int filter_load(const struct filter *filter, struct error *err);
