#include "guest/trust.h"

#include "base/fs.h"
#include "base/hash.h"
#include "base/text.h"
#include "wire/guest.h"

#define EXTRA GUEST_TRUST_DIR "/extra.pem"
#define BUNDLE GUEST_TRUST_DIR "/bundle.pem" /* the image's authorities, and the extra ones */
#define APT_CONFIG GUEST_TRUST_DIR "/apt.conf"
#define WGET_CONFIG GUEST_TRUST_DIR "/wgetrc"
#define BUNDLE_MAX (8 * MIB)

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static const struct variable {
    const char *item;
    bool displaces; /* authorities that the program ships with, so the bundle must be whole */
} variables[] = {
    { "SSL_CERT_FILE=" BUNDLE },
    { "CURL_CA_BUNDLE=" BUNDLE, true }, /* pip and requests read it too */
    { "GIT_SSL_CAINFO=" BUNDLE },
    { "NODE_EXTRA_CA_CERTS=" EXTRA },
    { "APT_CONFIG=" APT_CONFIG },
    { "SYSTEM_WGETRC=" WGET_CONFIG },
    { "REQUESTS_CA_BUNDLE=" BUNDLE, true },
    { "PIP_CERT=" BUNDLE, true },
    { "npm_config_cafile=" BUNDLE, true },
    { "AWS_CA_BUNDLE=" BUNDLE, true },
    { "CARGO_HTTP_CAINFO=" BUNDLE },
};

static bool is_bundle(const char *path, struct stat *ret)
{
    return stat(path, ret) == 0 && S_ISREG(ret->st_mode) && ret->st_size > 0;
}

/* NULL if the image has none. */
static const char *find_system_bundle(const struct environment *env, struct stat *ret)
{
    const char *item = environment_find(env, "SSL_CERT_FILE");
    const char *chosen = item ? text_after(item, "SSL_CERT_FILE=") : NULL;
    if (chosen && !streq(chosen, BUNDLE) && is_bundle(chosen, ret))
        return chosen;
    for (size_t i = 0; i < ARRAY_LEN(system_bundles); i++)
        if (is_bundle(system_bundles[i], ret))
            return system_bundles[i];
    return NULL;
}

static int put(const char *path, const char *text, struct error *err)
{
    return file_replace(AT_FDCWD, path, text, strlen(text), 0644, err);
}

static int write_files(const char *authorities, const char *system, struct error *err)
{
    cleanup(buf_done) struct buf bundle = { .limit = BUNDLE_MAX };
    if (system && file_read(AT_FDCWD, system, &bundle, err) < 0)
        return error_code(err);
    buf_addf(&bundle, "\n%s", authorities);

    cleanup(buf_done) struct buf lines = { .limit = 4 * KIB };
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (system || !variables[i].displaces)
            buf_addf(&lines, "%s\n", variables[i].item);

    if (buf_check(&bundle, err) < 0 || buf_check(&lines, err) < 0 ||
        dir_make(AT_FDCWD, GUEST_TRUST_DIR, 0755, err) < 0 || put(EXTRA, authorities, err) < 0 ||
        put(APT_CONFIG, "Acquire::https::CaInfo \"" BUNDLE "\";\n", err) < 0 ||
        put(WGET_CONFIG, "ca_certificate = " BUNDLE "\n", err) < 0 ||
        put(BUNDLE, bundle.data, err) < 0)
        return error_code(err);
    return put(GUEST_TRUST_ENV, lines.data, err);
}

void trust_apply(const char *authorities, struct environment *env)
{
    static uint64_t written;
    struct stat st;
    const char *system = find_system_bundle(env, &st);
    uint64_t wanted = hash_mix(HASH_START, authorities, strlen(authorities));
    if (system)
        wanted = hash_mix(wanted, &st.st_ctim, sizeof(st.st_ctim));

    struct error ignored;
    if (wanted != written || access(BUNDLE, F_OK) < 0) {
        if (write_files(authorities, system, &ignored) < 0)
            return;
        written = wanted;
    }
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (system || !variables[i].displaces)
            environment_put(env, variables[i].item);
}
