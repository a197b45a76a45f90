/* A libcurl handle, with the connection that it keeps, for one chooser and one origin. */
#pragma once
#include "net/net.h"

#include <curl/curl.h>

#define LINES_IDLE_MAX 64
#define LINE_IDLE_MS 30000
#define LINE_KEY_SIZE (TENANT_SIZE + ID_SIZE + HOST_NAME_SIZE + 32)

struct line {
    CURL *easy;
    struct error dial_error; /* its code is 0 unless net_dial() has failed */

    struct net *net;
    struct chooser chooser;
    char host[HOST_NAME_SIZE], key[LINE_KEY_SIZE];
    uint16_t port;
    struct curl_slist *connect_to;
    int64_t expires;
};

/* Whether it is an http or https URL, with no credentials. */
bool line_url_valid(const char *url);

/* An idle line or a new one, with just the options that take it to `url`. */
must_check int line_take(struct net *net, struct chooser chooser, const char *url,
                         struct line **ret, struct error *err);

/* Keeps it for the next taker. */
void line_done(struct line **line);
