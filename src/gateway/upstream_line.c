#include "gateway/upstream_line.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/text.h"

#include <sys/mman.h>

#define HANDSHAKE_MS 60000L
#define BUNDLE_MAX (16 * MIB)

static struct {
    pthread_mutex_t lock;
    struct line *idle[LINES_IDLE_MAX];
    bool ready;
    char authorities[32]; /* a path, or "" if the system's are all */
} lines = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void line_free(struct line **line)
{
    if (*line) {
        curl_easy_cleanup((*line)->easy);
        curl_slist_free_all((*line)->connect_to);
    }
    mem_done(line);
}

/* The system's authorities are looked up in its directory where it has one: to parse its whole
 * bundle would take longer than the handshake. */
static int gather_authorities(const char *extra, struct error *err)
{
    const curl_version_info_data *built = curl_version_info(CURLVERSION_NOW);
    cleanup(buf_done) struct buf all = { .limit = BUNDLE_MAX };
    buf_addf(&all, "%s\n", extra);
    if (!built->capath && built->cainfo && file_read(AT_FDCWD, built->cainfo, &all, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = memfd_create("authorities", MFD_CLOEXEC);
    if (fd < 0)
        return error_sys(err, "memfd_create");
    if (buf_check(&all, err) < 0 || fd_write_all(fd, all.data, all.len, err) < 0)
        return error_code(err);
    text_format(lines.authorities, sizeof(lines.authorities), "/proc/self/fd/%d", take_fd(&fd));
    return 0;
}

static int prepare(const struct net *net, struct error *err)
{
    HOLD(&lines.lock);
    if (lines.ready)
        return 0;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, EIO, "libcurl could not be started");
    if (*net_authorities(net) && gather_authorities(net_authorities(net), err) < 0)
        return error_wrap(err, "gather the certificate authorities");
    lines.ready = true;
    return 0;
}

static bool set_authorities(CURL *easy)
{
    if (*lines.authorities)
        return !curl_easy_setopt(easy, CURLOPT_CAINFO, lines.authorities);
    return !curl_version_info(CURLVERSION_NOW)->capath ||
           !curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
}

static curl_socket_t on_open(void *context, maybe_unused curlsocktype purpose,
                             maybe_unused struct curl_sockaddr *address)
{
    struct line *line = context;
    struct error err;
    int fd = net_dial(line->net, line->chooser, line->host, line->port, &err);
    if (fd < 0)
        line->dial_error = err;
    return fd < 0 ? CURL_SOCKET_BAD : fd;
}

/* libcurl 7.88 calls connect() all the same. See net_dial() for why that does no harm. */
static int on_opened(maybe_unused void *context, maybe_unused curl_socket_t fd,
                     maybe_unused curlsocktype purpose)
{
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static bool aim(struct line *line, const char *url)
{
    CURL *easy = line->easy;
    return !curl_easy_setopt(easy, CURLOPT_URL, url) &&
           !curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY, "") &&
           !curl_easy_setopt(easy, CURLOPT_CONNECT_TO, line->connect_to) &&
           !curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open) &&
           !curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, line) &&
           !curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_opened) &&
           !curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, HANDSHAKE_MS) &&
           !curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) && set_authorities(easy);
}

static bool read_origin(const char *url, struct line *line)
{
    CURLU *parsed = curl_url();
    char *host = NULL, *port = NULL;
    uint64_t number = 0;
    bool valid = parsed && (text_after(url, "http://") || text_after(url, "https://")) &&
                 !curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER) &&
                 !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                 !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
                 text_to_u64(port, UINT16_MAX, &number);
    if (valid) {
        const char *bare = host + (host[0] == '[');
        valid = text_format(line->host, sizeof(line->host), "%.*s", (int)strcspn(bare, "]"), bare);
    }
    line->port = (uint16_t)number;
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return valid;
}

bool line_url_valid(const char *url)
{
    return read_origin(url, &(struct line){ 0 });
}

/* Takes out the line of that key that was used last, or else any whose time is up. */
static struct line *take_idle(const char *key)
{
    HOLD(&lines.lock);
    struct line **best = NULL;
    int64_t now = clock_ms();
    for (struct line **slot = lines.idle; slot < lines.idle + LINES_IDLE_MAX; slot++)
        if (*slot && (key ? streq((*slot)->key, key) : (*slot)->expires < now) &&
            (!best || (*slot)->expires > (*best)->expires))
            best = slot;
    return best ? take_ptr(best) : NULL;
}

int line_take(struct net *net, struct chooser chooser, const char *url, struct line **ret,
              struct error *err)
{
    if (prepare(net, err) < 0)
        return error_code(err);
    cleanup(line_free) struct line *line = calloc(1, sizeof(*line));
    if (!line)
        return error_memory(err);
    if (!read_origin(url, line))
        return error_set(err, EINVAL, "the upstream's address is not an http or https URL");
    text_format(line->key, sizeof(line->key), "%s %s %s %u", chooser.tenant ? chooser.tenant : "",
                chooser.sandbox ? chooser.sandbox : "", line->host, line->port);

    for (struct line *stale; (stale = take_idle(NULL));)
        line_free(&stale);
    struct line *idle = take_idle(line->key);
    if (idle) {
        line_free(&line);
        line = idle;
    } else {
        line->easy = curl_easy_init();
        /* An address that is never dialled, so that libcurl looks up no name. */
        line->connect_to = curl_slist_append(NULL, "::127.0.0.1:");
    }
    line->net = net;
    line->chooser = chooser;
    line->dial_error.code = 0;
    if (!line->easy || !line->connect_to || !aim(line, url))
        return error_memory(err);
    *ret = take_ptr(&line);
    return 0;
}

/* Returns the line that has had to make room, if any. */
static struct line *put_idle(struct line *line)
{
    HOLD(&lines.lock);
    struct line **slot = lines.idle;
    for (struct line **other = slot; *slot && other < lines.idle + LINES_IDLE_MAX; other++)
        if (!*other || (*other)->expires < (*slot)->expires)
            slot = other;
    struct line *oldest = *slot;
    *slot = line;
    return oldest;
}

void line_done(struct line **line)
{
    if (!*line)
        return;
    curl_easy_reset((*line)->easy);
    (*line)->expires = clock_ms() + LINE_IDLE_MS;
    *line = put_idle(*line);
    line_free(line);
}
