/* The lab's credential is a cookie, which a browser sends by itself: so the origin counts too. */
#pragma once
#include "api/route.h"
#include "lab/lab.h"

static inline bool is_lab_access(enum access access)
{
    return access == ACCESS_LAB_DOOR || access == ACCESS_LAB_COOKIE;
}

/* -ENOKEY for another origin. For ACCESS_LAB_COOKIE it fills `visit`, and points the call to it. */
must_check int lab_admit(struct call *call, enum access access, struct lab_visit *visit,
                         struct error *err);

/* Empty if the request has none. */
void lab_cookie_read(const struct http_request *request, char ret[static LAB_SECRET_SIZE]);

/* An empty `value` removes it. */
void lab_cookie_set(struct http_request *request, const char *value);

void lab_name_download(struct http_request *request, const char *name);
