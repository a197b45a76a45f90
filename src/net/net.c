#include "net/net.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/text.h"
#include "http/server.h"

#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>

struct net {
    struct recorder *recorder;
    const struct net_hooks *hooks;
    struct station *station;
    struct sandbox_observer observer;
};

struct visit {
    struct net *net;
    const struct caller *caller;
};

static void handle_request(struct http_request *request, void *context)
{
    const struct visit *visit = context;
    const struct net_hooks *hooks = visit->net->hooks;
    if (hooks->serve)
        hooks->serve(hooks->context, visit->caller, request);
    else
        http_respond_error(request, 404, "not_found", "nothing is served here");
}

static void on_local(void *context, const struct caller *caller, int fd)
{
    struct visit visit = { context, caller };
    http_serve_connection(&(struct http_server){ handle_request, &visit, http_default_limits }, fd);
}

static void on_outbound(maybe_unused void *context, maybe_unused const struct caller *caller,
                        maybe_unused const struct destination *to, int fd)
{
    close(fd);
}

static enum name_verdict on_name(maybe_unused void *context,
                                 maybe_unused const struct caller *caller, const char *name,
                                 struct error *why)
{
    error_format(why, EACCES, "%s is not allowed", name);
    return NAME_REFUSED;
}

static void on_wired(void *context, struct sandbox *sandbox, struct packet_fds *wires)
{
    const struct net *net = context;
    station_attach(net->station, sandbox, wires);
}

static void on_stopped(void *context, const char *id)
{
    const struct net *net = context;
    station_detach(net->station, id);
}

int net_start(struct engine *engine, struct recorder *recorder, const struct net_hooks *hooks,
              struct net **ret, struct error *err)
{
    static struct net net;
    net = (struct net){ recorder, hooks,
                        .observer = { &net, .wired = on_wired, .stopped = on_stopped } };
    const struct station_handlers handlers = { &net, on_outbound, on_local, on_name };
    if (station_start(&handlers, &net.station, err) < 0)
        return error_code(err);
    engine_observe(engine, &net.observer);
    *ret = &net;
    return 0;
}

int net_dial(maybe_unused struct net *net, struct chooser chooser, const char *host, uint16_t port,
             struct error *err)
{
    if (chooser.tenant)
        return error_set(err, EACCES, "%s is not allowed", host);
    char service[sizeof("65535")];
    text_format(service, sizeof(service), "%u", port);
    struct addrinfo *found;
    if (getaddrinfo(host, service, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) != 0)
        return error_set(err, EHOSTUNREACH, "%s cannot be resolved", host);
    cleanup(fd_done) int fd =
        socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool connected = fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) < 0 &&
                     errno == EINPROGRESS && fd_wait(fd, POLLOUT, clock_ms() + 15000, err) >= 0 &&
                     send(fd, "", 0, MSG_NOSIGNAL) == 0 && fcntl(fd, F_SETFL, 0) == 0;
    freeaddrinfo(found);
    return connected ? take_fd(&fd) : error_set(err, EHOSTUNREACH, "%s cannot be reached", host);
}

void net_audit(struct net *net, const struct caller *caller, const char *operation,
               const char *result, const char *detail, ...)
{
    char text[AUDIT_DETAIL_SIZE];
    va_list args;
    va_start(args, detail);
    vsnprintf(text, sizeof(text), detail, args);
    va_end(args);
    recorder_add(net->recorder, &(struct audit_entry){ .tenant = caller->tenant,
                                                       .key_id = "",
                                                       .operation = operation,
                                                       .sandbox = caller->sandbox,
                                                       .runtime = "none",
                                                       .result = result,
                                                       .exit_code = -1,
                                                       .detail = text });
}

const char *net_authorities(maybe_unused const struct net *net)
{
    return "";
}
