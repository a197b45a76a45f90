/* A call's part in a drain: whether it is waited for, and whether it is let in meanwhile. */
#pragma once
#include "api/route.h"

struct shift {
    bool counted, late, refused;
};

/* -EAGAIN for new work during a drain. `shift` starts zeroed. */
must_check int shift_begin(struct shift *shift, const struct route *route, struct error *err);
void shift_done(struct shift *shift);

/* For a call that another node is to answer: this one refuses none, and waits for it as usual. */
void shift_pass_on(struct shift *shift, const struct route *route);

/* The same refusal, for a route that is welcome until its body shows it to be new work. */
must_check int shift_claim_work(struct shift *shift, struct error *err);

extern const struct failure drain_failure;
