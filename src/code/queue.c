/* First come, first served, for each context. A waiter sleeps on a descriptor rather than a
 * condition, so that it can watch its client too. */
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"
#include "code/internal.h"

#include <sys/eventfd.h>

struct ticket {
    struct ticket *next;
    char key[ID_SIZE + CONTEXT_ID_SIZE];
    int bell; /* -1 for one who never had to wait */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ticket *tickets; /* the earliest first */

int listener_wait(const struct code_listener *listener, int fd, int64_t deadline, struct error *err)
{
    return listener && listener->wait ? listener->wait(listener->context, fd, deadline, err)
                                      : fd_wait(fd, POLLIN, deadline, err);
}

static int join(struct ticket *ticket, struct error *err)
{
    HOLD(&lock);
    size_t ahead = 0;
    struct ticket **link = &tickets;
    for (; *link; link = &(*link)->next)
        ahead += streq((*link)->key, ticket->key);
    if (ahead >= CODE_QUEUE_MAX)
        return error_set(err, EMLINK, "the context has its limit of %d executions waiting",
                         CODE_QUEUE_MAX);
    if (ahead && (ticket->bell = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_sys(err, "join the context's queue");
    *link = ticket;
    return 0;
}

int ticket_take(struct sandbox *sandbox, const char *name, const struct code_listener *listener,
                struct ticket **ret, struct error *err)
{
    cleanup(ticket_done) struct ticket *ticket = malloc(sizeof(*ticket));
    if (!ticket)
        return error_memory(err);
    *ticket = (struct ticket){ .bell = -1 };
    text_format(ticket->key, sizeof(ticket->key), "%s%s", sandbox_id(sandbox), name);
    if (join(ticket, err) < 0 ||
        (ticket->bell >= 0 && listener_wait(listener, ticket->bell, NEVER, err) < 0))
        return error_code(err);
    *ret = take_ptr(&ticket);
    return 0;
}

void ticket_done(struct ticket **ticket)
{
    struct ticket *leaving = take_ptr(ticket);
    if (!leaving)
        return;
    HOLD(&lock);
    struct ticket **link = &tickets, *first;
    while (*link && *link != leaving)
        link = &(*link)->next;
    if (*link)
        *link = leaving->next;
    for (first = tickets; first && !streq(first->key, leaving->key);)
        first = first->next;
    if (first && first->bell >= 0)
        eventfd_write(first->bell, 1);
    fd_done(&leaving->bell);
    free(leaving);
}
