#include "api/shift.h"

#include "base/text.h"
#include "metrics/drain.h"

enum {
    WELCOME = 1, /* during a drain: it reads, or helps work to its end */
    ENDLESS = 2, /* it follows what outlives the server, so a drain does not wait for it */
};

/* Any other is waited for, and is welcome if it is a GET or a DELETE. */
static const struct {
    const char *operation;
    unsigned manner;
} exceptions[] = {
    { "drain", WELCOME | ENDLESS },
    { "node.drain", WELCOME | ENDLESS },
    { "process.logs", WELCOME | ENDLESS },
    { "process.wait", WELCOME | ENDLESS },
    { "agent.events", WELCOME | ENDLESS },
    { "repair.events", WELCOME | ENDLESS }, /* the repair itself is waited for */
    { "e2b.process.connect", WELCOME | ENDLESS },
    { "e2b.process.stream_input", WELCOME | ENDLESS },

    { "terminal", ENDLESS },
    { "port.connect", ENDLESS },
    { "tool.watch", ENDLESS },
    { "e2b.file.watch", ENDLESS },
    { "agent.create", ENDLESS },
    { "agent.send", ENDLESS },
    { "build.create", ENDLESS },
    { "build.send", ENDLESS },
    { "delegation.create", ENDLESS },
    { "improve.create", ENDLESS },

    { "mcp.send", WELCOME }, /* its handler refuses all but cancellations and the like */
    { "signin", WELCOME },
    { "signin.link", WELCOME },
    { "process.stdin", WELCOME },
    { "process.signal", WELCOME },
    { "repair.stop", WELCOME },
    { "agent.stop", WELCOME },
    { "agent.decide", WELCOME },
    { "app.stop", WELCOME },
    { "lab.stop", WELCOME },
    { "tool.read", WELCOME },
    { "tool.ls", WELCOME },
    { "tool.stat", WELCOME },
    { "remote.fetch", WELCOME },
    { "e2b.process.list", WELCOME },
    { "e2b.process.input", WELCOME },
    { "e2b.process.close_stdin", WELCOME },
    { "e2b.process.signal", WELCOME },
    { "e2b.process.update", WELCOME },
    { "e2b.watcher.events", WELCOME },
    { "e2b.watcher.remove", WELCOME },
    { "e2b.file.stat", WELCOME },
    { "e2b.file.list", WELCOME },
};

const struct failure drain_failure = { EAGAIN, 503, "draining" };

static unsigned manner_of(const struct route *route)
{
    for (size_t i = 0; i < ARRAY_LEN(exceptions); i++)
        if (streq(route->operation, exceptions[i].operation))
            return exceptions[i].manner;
    return streq(route->method, "GET") || streq(route->method, "DELETE") ? WELCOME : 0;
}

/* What is let in during a drain is not counted, or steady polling would keep it from ending. */
int shift_begin(struct shift *shift, const struct route *route, struct error *err)
{
    unsigned manner = manner_of(route);
    shift->counted = work_admit();
    shift->late = !shift->counted;
    if (manner & ENDLESS)
        shift_done(shift);
    return manner & WELCOME ? 0 : shift_claim_work(shift, err);
}

void shift_pass_on(struct shift *shift, const struct route *route)
{
    shift->refused = false;
    if (!shift->counted && !(manner_of(route) & ENDLESS))
        shift->counted = work_admit();
}

int shift_claim_work(struct shift *shift, struct error *err)
{
    shift->refused = shift->late;
    return shift->late ? error_set(err, EAGAIN, "the server is draining, and takes no new work")
                       : 0;
}

void shift_done(struct shift *shift)
{
    if (shift->counted)
        work_end();
    shift->counted = false;
}
