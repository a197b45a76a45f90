/* Requests to bothy-jail. */
#pragma once
#include "sandbox/engine.h"
#include "wire/jail.h"
#include "wire/packet.h"

/* Returns the control socket, once the jail is ready. With `ret_curfew` it is a node's jail, and
 * that is the file of wire/curfew.h. */
must_check int jail_launch(int data_fd, const struct engine_config *config, int *ret_curfew,
                           struct error *err);

struct jail_request jail_request_for(enum jail_op op, const char *id);

/* `fd` is the request's second descriptor, or -1. */
must_check int jail_call(struct engine *engine, const struct jail_request *request, int fd,
                         struct error *err);

/* For a request that is no more than that. */
must_check int jail_ask(struct engine *engine, enum jail_op op, const char *id, struct error *err);

/* jail_call() in two steps: the first returns the socket for the second. `ret` may be NULL. */
must_check int jail_send(struct engine *engine, const struct jail_request *request, int fd,
                         struct error *err);
must_check int jail_await(int socket, struct jail_amount *ret, struct error *err);
must_check int jail_await_reply(int socket, struct jail_reply *ret, struct error *err);

/* For a reply that carries descriptors. */
must_check int jail_await_fds(int socket, struct packet_fds *ret, struct error *err);
must_check int jail_await_all(int socket, struct jail_reply *ret, struct packet_fds *ret_fds,
                              struct error *err);

/* If a worker has died without a reply, thaws what it may have left frozen. */
void jail_mend(struct engine *engine);
