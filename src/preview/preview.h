/* The way in: every name under one domain stands for a port in a sandbox, and is an origin of its
 * own. Whoever knows the name is let through. Everything here is safe from any thread. */
#pragma once
#include "catalog/previews.h"
#include "http/http.h"
#include "preview/settings.h"
#include "sandbox/sandbox.h"

#define PREVIEW_URL_SIZE 288
#define PREVIEW_NOTICE_SIZE 4096

struct previews;

/* Borrows all for the process's life. `address` is the one that the server listens on. Call it
 * between engine_open() and engine_start(). */
must_check int previews_start(struct engine *engine, const struct preview_settings *settings,
                              const char *address, const char *operator_key, struct previews **ret,
                              struct error *err);

/* Answers the request and returns true, if its Host is under the domain. */
bool previews_serve(struct previews *previews, struct http_request *request);

/* Whether a browser says that the request comes from a preview's page, or will not say whose. */
bool previews_sent(const struct previews *previews, const struct http_request *request);

/* ---- Addresses. A label is what comes before the domain. */

/* Whether the request's Host is under the domain. `ret` is then its label, or empty. */
bool preview_label_of(const struct previews *previews, const struct http_request *request,
                      char ret[static PREVIEW_LABEL_SIZE]);

void preview_label(const struct preview_row *row, char ret[static PREVIEW_LABEL_SIZE]);
void preview_hostname(const struct previews *previews, const char *label,
                      char ret[static PREVIEW_URL_SIZE]);
void preview_url(const struct previews *previews, const char *label,
                 char ret[static PREVIEW_URL_SIZE]);

/* The URL of a port's preview. Leaves `ret` alone if it has none, or only a tunnel. */
must_check int preview_find_url(const struct previews *previews, const char *sandbox, uint16_t port,
                                char ret[static PREVIEW_URL_SIZE], struct error *err);

/* ---- Exposed ports. Changes are synced on return. */

struct preview_spec {
    uint16_t port;
    bool tunnel;       /* the bridge's: a port may have one of each kind */
    const char *token; /* NULL for a random one */
    const char *name;  /* optional, for a tunnel: the whole label */
    bool keep_host;    /* see `struct preview_target` */
};

/* -EINVAL says what is wrong with it. preview_expose() checks this too. */
must_check int preview_check(const struct preview_spec *spec, struct error *err);

/* Gives the port's preview, new or as it was. -EEXIST if it has one with another name or chosen
 * token, or if the name is taken. -EMLINK past a limit. Wakes nothing. */
must_check int preview_expose(struct previews *previews, struct sandbox *sandbox,
                              const struct preview_spec *spec, struct preview_row *ret,
                              struct error *err);

/* Removes all the port's previews, or only its tunnel, and cuts their connections. Returns how many
 * there were. */
must_check int preview_revoke(struct previews *previews, struct sandbox *sandbox, uint16_t port,
                              bool only_tunnel, struct error *err);

/* ---- For the layers above. */

/* Reserves a label that resolve() will answer for. Succeeds again for the same tenant. -EINVAL if
 * it is no fit name, -EEXIST if a tunnel or another tenant has it, -EMLINK past the limit. */
must_check int preview_claim_name(struct previews *previews, const char *tenant, const char *name,
                                  struct error *err);

/* Frees it, if it is the tenant's, and cuts its connections. */
must_check int preview_release_name(struct previews *previews, const char *tenant, const char *name,
                                    struct error *err);

struct preview_target {
    struct sandbox *sandbox; /* a handle, which is released when the request ends */
    uint16_t port;
    bool keep_host;   /* the server sees the public Host and Origin, and not localhost's */
    const char *host; /* optional: the Host that it sees in any case */
    bool named;       /* its address can be guessed, so a visitor may be anybody */
    void *tag;        /* the hook's own */
};

/* What a visitor is shown in place of the page. All of it is plain text. */
struct preview_notice {
    int status;
    const char *state; /* one lasting word, for the header Bothy-Preview */
    const char *title; /* lasting too */
    char text[ERROR_MESSAGE_MAX];
    char log[PREVIEW_NOTICE_SIZE]; /* optional; shown as it is laid out */
    bool retry;                    /* the page reloads itself */
};

enum preview_answer {
    PREVIEW_PASS,   /* not this hook's business */
    PREVIEW_GO,     /* connect to the target */
    PREVIEW_NOTICE, /* show the notice */
    PREVIEW_REFER,  /* only from resolve(): pass the request to cluster_referral() */
};

/* The answer for a target that could not be found: a referral, or a notice that is fit for any
 * visitor. It logs what that leaves out. */
enum preview_answer preview_explain(const struct error *err, struct preview_notice *notice);

/* For a caller who has found the target, and keeps its handle. Returns false, with a notice and no
 * response, if the request did not get through. */
must_check bool previews_pass(struct previews *previews, struct http_request *request,
                              const struct preview_target *target, struct preview_notice *notice);

/* Every function is optional, is called on the request's thread with no lock held, and may wait. */
struct preview_hooks {
    void *context;
    /* For each request whose label is not known as a preview's, so be quick. `label` is in lower
     * case. Fills the target for PREVIEW_GO, and the notice for PREVIEW_NOTICE. */
    enum preview_answer (*resolve)(void *context, const char *label,
                                   const struct http_request *request, struct preview_target *ret,
                                   struct preview_notice *notice);
    /* The end of a request for which this hook's resolve() said PREVIEW_GO. */
    void (*finished)(void *context, const struct preview_target *target);
    /* Before a new connection to any target, whose sandbox may be asleep. */
    enum preview_answer (*arriving)(void *context, const struct preview_target *target,
                                    struct preview_notice *notice);
    /* No connection could be had, to any target at all. `why` is sandbox_connect()'s, usually
     * ECONNREFUSED, and the notice says so already. PREVIEW_GO tries again, three times at most. */
    enum preview_answer (*refused)(void *context, const struct preview_target *target,
                                   const struct error *why, struct preview_notice *notice);

    struct preview_hooks *next; /* this layer's */
};

/* Before the first request. `hooks` is borrowed for the process's life. */
void previews_hook(struct previews *previews, struct preview_hooks *hooks);
