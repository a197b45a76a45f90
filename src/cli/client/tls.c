#include "cli/client/tls.h"

#include "base/text.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <signal.h>

#define LIBSSL "libssl.so.3"

/* clang-format off */
#define OPENSSL_FUNCTIONS(X)                                                                       \
    X(ERR_get_error) X(ERR_reason_error_string) X(OPENSSL_init_ssl) X(SSL_CTX_ctrl)                \
    X(SSL_CTX_new) X(SSL_CTX_set_default_verify_paths) X(SSL_CTX_set_verify) X(SSL_connect)        \
    X(SSL_ctrl) X(SSL_free) X(SSL_get0_param) X(SSL_get_error) X(SSL_get_verify_result) X(SSL_new) \
    X(SSL_read_ex) X(SSL_set1_host) X(SSL_set_fd) X(SSL_write_ex) X(TLS_client_method)             \
    X(X509_VERIFY_PARAM_set1_ip_asc) X(X509_verify_cert_error_string) X(SSL_shutdown)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    OPENSSL_FUNCTIONS(DECLARE)
    SSL_CTX *context; /* NULL if loading failed */
    char failure[256];
} lib;

static bool resolve_all(void *handle)
{
    bool found = true;
#define RESOLVE(name) found = found && (lib.name = dlsym(handle, #name));
    OPENSSL_FUNCTIONS(RESOLVE)
    return found;
}

static void load(void)
{
    void *handle = dlopen(LIBSSL, RTLD_NOW | RTLD_LOCAL);
    if (!handle || !resolve_all(handle)) {
        text_format(lib.failure, sizeof(lib.failure), "%s", dlerror());
        return;
    }
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes without MSG_NOSIGNAL */
    /* A thread may still be inside OpenSSL when the program exits. */
    lib.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_SSL_STRINGS, NULL);
    text_copy(lib.failure, sizeof(lib.failure), "it could not be set up");
    SSL_CTX *context = lib.SSL_CTX_new(lib.TLS_client_method());
    if (!context || !lib.SSL_CTX_set_default_verify_paths(context) ||
        !lib.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL))
        return;
    lib.SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    lib.context = context;
}

static int tls_error(SSL *tls, int result, struct error *err)
{
    int kind = lib.SSL_get_error(tls, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return error_set(err, ETIMEDOUT, "timed out");
    if (kind == SSL_ERROR_SYSCALL)
        return error_sys(err, "TLS");
    long verdict = lib.SSL_get_verify_result(tls);
    if (verdict != X509_V_OK)
        return error_set(err, EPROTO, "the certificate is not trusted: %s",
                         lib.X509_verify_cert_error_string(verdict));
    const char *reason = lib.ERR_reason_error_string(lib.ERR_get_error());
    return error_set(err, EPROTO, "TLS: %s", reason ? reason : "the connection was closed");
}

static bool expect_host(SSL *tls, const char *host)
{
    if (lib.X509_VERIFY_PARAM_set1_ip_asc(lib.SSL_get0_param(tls), host))
        return true;
    return lib.SSL_set1_host(tls, host) &&
           lib.SSL_ctrl(tls, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, (void *)host);
}

int tls_open(int fd, const char *host, SSL **ret, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!lib.context)
        return error_set(err, ELIBACC, "https needs OpenSSL 3: %s", lib.failure);

    cleanup(tls_done) SSL *tls = lib.SSL_new(lib.context);
    if (!tls || !lib.SSL_set_fd(tls, fd) || !expect_host(tls, host))
        return error_set(err, EPROTO, "TLS could not be set up for %s", host);
    int r = lib.SSL_connect(tls);
    if (r != 1)
        return tls_error(tls, r, err);
    *ret = take_ptr(&tls);
    return 0;
}

/* A socket with a timeout is interrupted even by a stop and a continue. */
static bool was_interrupted(SSL *tls)
{
    int kind = lib.SSL_get_error(tls, 0);
    return errno == EINTR && (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE);
}

ssize_t tls_read(SSL *tls, void *data, size_t size, struct error *err)
{
    size_t len;
    while (!lib.SSL_read_ex(tls, data, size, &len))
        if (!was_interrupted(tls))
            return lib.SSL_get_error(tls, 0) == SSL_ERROR_ZERO_RETURN ? 0 : tls_error(tls, 0, err);
    return (ssize_t)len;
}

int tls_write(SSL *tls, const void *data, size_t len, struct error *err)
{
    size_t written;
    while (len > 0 && !lib.SSL_write_ex(tls, data, len, &written))
        if (!was_interrupted(tls))
            return tls_error(tls, 0, err);
    return 0;
}

bool tls_end_writing(SSL *tls)
{
    int r = lib.SSL_shutdown(tls);
    return r >= 0 || lib.SSL_get_error(tls, r) != SSL_ERROR_WANT_WRITE;
}

void tls_done(SSL **tls)
{
    if (*tls)
        lib.SSL_free(take_ptr(tls));
}
