#include "gateway/authority.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "catalog/vault.h"
#include "gateway/secret.h"
#include "net/station.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#define FILE_NAME VAULT_AUTHORITY
#define FILE_HEAD "bothy authority 1\n" /* then the key, and the certificate */
#define FILE_MAX (16 * KIB)

#define DAY_S (24L * 60 * 60)
#define AUTHORITY_DAYS (30 * 365)
#define LEAF_DAYS 30
#define LEAF_KEPT_MS (DAY_S * 1000)
#define LEAVES 256

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

struct extension {
    int nid; /* 0 ends a list */
    const char *value;
};

static struct {
    pthread_mutex_t lock;
    struct identity own;
    char *pem; /* set last */
    SSL_CTX *context;
    EVP_PKEY *leaf_key; /* one for all, never stored */
    struct leaf {
        char *host;
        X509 *certificate;
        int64_t made_ms;
    } leaves[LEAVES]; /* by hash: a newcomer takes the place */
} authority = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void identity_done(struct identity *identity)
{
    EVP_PKEY_free(take_ptr(&identity->key));
    X509_free(take_ptr(&identity->certificate));
}

static void certificate_done(X509 **certificate)
{
    X509_free(*certificate);
}

static void bio_done(BIO **bio)
{
    BIO_free(*bio);
}

static int failure(const char *what, struct error *err)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return error_set(err, EIO, "%s: %s", what, reason ? reason : "OpenSSL failed");
}

static bool add_name(X509 *certificate, const char *part, const char *text)
{
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), part, MBSTRING_ASC,
                                      (const unsigned char *)text, -1, -1, 0);
}

static bool extend(X509 *certificate, X509 *issuer, const struct extension *extension)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extension->nid; extension++) {
        X509_EXTENSION *made =
            X509V3_EXT_conf_nid(NULL, &context, extension->nid, extension->value);
        bool added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!added)
            return false;
    }
    return true;
}

/* With no `issuer` it signs itself. NULL on failure. */
static X509 *issue(const struct identity *issuer, EVP_PKEY *key, const char *name, int days,
                   const struct extension *extensions)
{
    cleanup(certificate_done) X509 *made = X509_new();
    X509 *signer = issuer ? issuer->certificate : made;
    uint64_t serial;
    random_bytes(&serial, sizeof(serial));
    bool good = made && X509_set_version(made, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
                X509_gmtime_adj(X509_getm_notBefore(made), -DAY_S) &&
                X509_time_adj_ex(X509_getm_notAfter(made), days, 0, NULL) &&
                add_name(made, "O", "bothy") &&
                (strlen(name) > ub_common_name || add_name(made, "CN", name)) &&
                X509_set_issuer_name(made, X509_get_subject_name(signer)) &&
                X509_set_pubkey(made, key) && extend(made, signer, extensions) &&
                X509_sign(made, issuer ? issuer->key : key, EVP_sha256());
    return good ? take_ptr(&made) : NULL;
}

static int create_file(struct error *err)
{
    static const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
        { 0 },
    };
    char name[64] = "bothy sandboxes "; /* verifiers find an issuer by its name */
    random_hex(name + strlen(name), 16);
    cleanup(identity_done) struct identity made = { EVP_EC_gen("P-256") };
    cleanup(bio_done) BIO *text = BIO_new(BIO_s_secmem());
    if (!made.key || !text ||
        !(made.certificate = issue(NULL, made.key, name, AUTHORITY_DAYS, extensions)) ||
        BIO_puts(text, FILE_HEAD) <= 0 ||
        !PEM_write_bio_PrivateKey(text, made.key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(text, made.certificate) || BIO_write(text, "", 1) != 1)
        return failure("make it", err);
    char *data;
    BIO_get_mem_data(text, &data);
    return vault_is_open() ? vault_put(FILE_NAME, 1, data, err) /* the first node's stays */
                           : file_replace(AT_FDCWD, FILE_NAME, data, strlen(data), 0600, err);
}

static int read_text(struct buf *text, struct error *err)
{
    if (!vault_is_open())
        return file_read(AT_FDCWD, FILE_NAME, text, err);
    return vault_get(FILE_NAME, text, NULL, err) ?: error_set(err, ENOENT, "there is none");
}

static int read_file(struct identity *out, struct error *err)
{
    cleanup(secret_buf_done) struct buf text = { .limit = FILE_MAX };
    if (read_text(&text, err) < 0)
        return error_code(err);
    if (!text_after(buf_str(&text), FILE_HEAD))
        return error_set(err, EIO, "it is damaged, or was written by a newer bothy");
    cleanup(bio_done) BIO *source = BIO_new_mem_buf(text.data, (int)text.len);
    if (!source || !(out->key = PEM_read_bio_PrivateKey(source, NULL, NULL, "")) ||
        !(out->certificate = PEM_read_bio_X509(source, NULL, NULL, "")) ||
        !X509_check_private_key(out->certificate, out->key))
        return failure("it is damaged", err);
    return 0;
}

/* Written anew, so that nothing else of the file can reach a sandbox. */
static char *pem_of(X509 *certificate)
{
    cleanup(bio_done) BIO *text = BIO_new(BIO_s_mem());
    if (!text || !PEM_write_bio_X509(text, certificate))
        return NULL;
    char *data;
    long len = BIO_get_mem_data(text, &data);
    return strndup(data, (size_t)len);
}

static int load(struct error *err)
{
    if (authority.pem)
        return 0;
    identity_done(&authority.own);
    int r = read_file(&authority.own, err);
    if (r == -ENOENT && (r = create_file(err)) == 0)
        r = read_file(&authority.own, err);
    if (r < 0)
        return error_wrap(err, "the server's certificate authority, daemon/" FILE_NAME);
    authority.pem = pem_of(authority.own.certificate);
    return authority.pem ? 0 : error_memory(err);
}

int authority_certificate(const char **ret, struct error *err)
{
    HOLD(&authority.lock);
    if (load(err) < 0)
        return error_code(err);
    *ret = authority.pem;
    return 0;
}

/* Borrowed while the lock is held. NULL on failure. */
static X509 *leaf_for(const char *host)
{
    struct leaf *leaf = &authority.leaves[hash_mix(HASH_START, host, strlen(host)) % LEAVES];
    int64_t now = clock_wall_ms();
    if (leaf->host && streq(leaf->host, host) && llabs(now - leaf->made_ms) < LEAF_KEPT_MS)
        return leaf->certificate;

    char names[sizeof("DNS:") + HOST_NAME_SIZE];
    text_format(names, sizeof(names), "DNS:%s", host);
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { NID_subject_alt_name, names },
        { 0 },
    };
    X509 *made = issue(&authority.own, authority.leaf_key, host, LEAF_DAYS, extensions);
    if (made) {
        free(leaf->host);
        X509_free(leaf->certificate);
        *leaf = (struct leaf){ strdup(host), made, now };
    }
    return made;
}

static int choose_protocol(maybe_unused SSL *ssl, const unsigned char **ret, unsigned char *ret_len,
                           const unsigned char *offered, unsigned len, maybe_unused void *context)
{
    static const unsigned char spoken[] = "\x08http/1.1\x08http/1.0";
    int r = SSL_select_next_proto((unsigned char **)ret, ret_len, spoken, sizeof(spoken) - 1,
                                  offered, len);
    return r == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *new_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* No session is resumed, so none passes between hosts or sandboxes. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

int authority_new_session(const char *host, SSL **ret, struct error *err)
{
    /* OpenSSL reads the names as a list, in a syntax of its own. */
    if (host[strspn(host, LOWERCASE DIGITS "-_.")])
        return error_set(err, EINVAL, "%s is not a host's name", host);
    HOLD(&authority.lock);
    if (load(err) < 0)
        return error_code(err);
    if (!authority.context)
        authority.context = new_context();
    if (!authority.leaf_key)
        authority.leaf_key = EVP_EC_gen("P-256");

    X509 *leaf = authority.context && authority.leaf_key ? leaf_for(host) : NULL;
    SSL *ssl = leaf ? SSL_new(authority.context) : NULL;
    if (!ssl || SSL_use_cert_and_key(ssl, leaf, authority.leaf_key, NULL, 1) != 1) {
        SSL_free(ssl);
        return failure("make a certificate", err);
    }
    SSL_set_accept_state(ssl);
    *ret = ssl;
    return 0;
}
