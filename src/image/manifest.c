#include "image/manifest.h"

#include "base/text.h"
#include "image/decompress.h"

#include <sodium.h>

#define DOCUMENT_MAX (4 * MIB)
#define DOCUMENTS_MAX 256 /* indexes may name each other, many times over */
#define INDEX_DEPTH_MAX 4
#define HEX_LEN (2 * (size_t)crypto_hash_sha256_BYTES)

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#else
#error "this machine's name in OCI images is not known"
#endif

struct reader {
    const struct spool *spool;
    const char *tag;
    uint64_t bytes_left; /* of hashing, since a manifest may name one layer many times */
    int documents;
    char elsewhere[128]; /* the last platform that was passed over */
    json_t *chosen;      /* a manifest, in either format */
    struct error *err;
};

static void reader_done(struct reader *reader)
{
    json_done(&reader->chosen);
}

/* `plain` means that the digest is of the decompressed bytes. */
static int verify(struct reader *r, const struct member *member, const char *hex, bool plain)
{
    struct range range;
    range_of_data(&range, r->spool, member);
    cleanup(decompressor_done) struct decompressor inflated = { range_read, &range, UINT64_MAX };
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    const char *piece = NULL;
    ssize_t len;
    while ((len = plain ? decompressor_read(&inflated, &piece, r->err)
                        : range_read(&range, &piece, r->err)) > 0) {
        if ((uint64_t)len > r->bytes_left)
            return error_set(r->err, EFBIG, "the image's layers are over the limit on its size");
        r->bytes_left -= (uint64_t)len;
        crypto_hash_sha256_update(&state, (const uint8_t *)piece, (size_t)len);
    }
    if (len < 0)
        return error_wrap(r->err, "%s", member->name);
    uint8_t hash[crypto_hash_sha256_BYTES];
    char found[HEX_LEN + 1];
    crypto_hash_sha256_final(&state, hash);
    if (strncmp(sodium_bin2hex(found, sizeof(found), hash, sizeof(hash)), hex, HEX_LEN) != 0)
        return error_set(r->err, EINVAL, "%s is damaged: its digest is sha256:%s, not sha256:%.64s",
                         member->name, found, hex);
    return 0;
}

static const char *hex_at(const char *text)
{
    return text && strspn(text, HEX_DIGITS) == HEX_LEN ? text : NULL;
}

static int find_file(struct reader *r, const char *name, const struct member **ret)
{
    *ret = spool_find(r->spool, name);
    if (!*ret || !S_ISREG((*ret)->mode))
        return error_set(r->err, EINVAL, "the archive lacks the file %.200s", name);
    if ((*ret)->sparse)
        return error_set(r->err, EINVAL, "%s is stored with holes: pack it without", (*ret)->name);
    return 0;
}

/* NULL after filling the error. */
static const char *digest_of(struct reader *r, const char *digest)
{
    const char *hex = digest ? hex_at(text_after(digest, "sha256:")) : NULL;
    if (!hex)
        error_format(r->err, EINVAL, "\"%.200s\" is not a sha256 digest", digest ? digest : "");
    return hex;
}

static int find_blob(struct reader *r, const json_t *descriptor, const struct member **ret)
{
    const char *hex = digest_of(r, json_text(descriptor, "digest"));
    if (!hex)
        return error_code(r->err);
    char name[HEX_LEN + 16];
    text_format(name, sizeof(name), "blobs/sha256/%s", hex);
    return find_file(r, name, ret) < 0 ? error_code(r->err) : verify(r, *ret, hex, false);
}

/* Docker names a blob "HEX.json", "HEX.tar", "sha256:HEX" or "blobs/sha256/HEX". */
static const char *hex_in_name(const char *name)
{
    const char *leaf = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    return hex_at(text_after(leaf, "sha256:") ? leaf + strlen("sha256:") : leaf);
}

static int parse(struct reader *r, const struct member *member, json_t **ret)
{
    if (++r->documents > DOCUMENTS_MAX)
        return error_set(r->err, EFBIG, "the archive has over %d manifests", DOCUMENTS_MAX);
    cleanup(buf_done) struct buf text = { .limit = DOCUMENT_MAX };
    if (spool_read(r->spool, member, &text, r->err) < 0)
        return error_code(r->err);
    if (json_is_crowded(buf_str(&text), text.len))
        return error_set(r->err, EINVAL, "%s has more than %d JSON values", member->name,
                         JSON_VALUES_MAX);
    json_error_t where;
    *ret = json_loadb(buf_str(&text), text.len, 0, &where); /* which refuses NULs in strings */
    return *ret ? 0 : error_set(r->err, EINVAL, "%s is not JSON: %s", member->name, where.text);
}

static int parse_blob(struct reader *r, const json_t *descriptor, json_t **ret)
{
    const struct member *member = NULL;
    if (find_blob(r, descriptor, &member) < 0 || !member)
        return error_code(r->err);
    return parse(r, member, ret);
}

/* What does not say is taken to fit. amd64's variants above v1 need processors that we may lack. */
static bool fits(struct reader *r, const json_t *platform)
{
    const char *os = json_text(platform, "os"), *arch = json_text(platform, "architecture");
    const char *variant = json_text(platform, "variant");
    if ((!*os || streq(os, "linux")) && (!*arch || streq(arch, ARCHITECTURE)) &&
        (!*variant || streq(variant, "v1") || streq(variant, "v8")))
        return true;
    if (!streq(os, "unknown")) /* an attestation */
        text_format(r->elsewhere, sizeof(r->elsewhere), "%s/%s%s%s", os, arch, *variant ? "/" : "",
                    variant);
    return false;
}

static int none_fits(struct reader *r)
{
    if (*r->elsewhere)
        return error_set(r->err, EINVAL, "the image is for %s, and this is linux/" ARCHITECTURE,
                         r->elsewhere);
    return error_set(r->err, EINVAL, "the archive holds no image%s%.200s", r->tag ? " tagged " : "",
                     r->tag ? r->tag : "");
}

static int choose(struct reader *r, json_t *manifest)
{
    if (r->chosen && !json_equal(r->chosen, manifest))
        return error_set(r->err, EINVAL, "the archive holds several images: pick one by its tag");
    json_decref(r->chosen);
    r->chosen = json_incref(manifest);
    return 0;
}

/* "3.12" and "python:3.12" both pick "docker.io/library/python:3.12". */
static bool has_tag(const struct reader *r, const char *name)
{
    if (!name || !text_ends_with(name, r->tag))
        return false;
    size_t before = strlen(name) - strlen(r->tag);
    return before == 0 || strchr("/:", name[before - 1]);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by INDEX_DEPTH_MAX */
static int search_index(struct reader *r, const json_t *index, int depth)
{
    if (depth > INDEX_DEPTH_MAX)
        return error_set(r->err, EINVAL, "the indexes nest more than %d deep", INDEX_DEPTH_MAX);
    size_t i;
    const json_t *descriptor;
    json_array_foreach(json_object_get(index, "manifests"), i, descriptor) {
        const json_t *notes = json_object_get(descriptor, "annotations");
        if ((depth == 0 && r->tag &&
             !has_tag(r, json_text(notes, "org.opencontainers.image.ref.name"))) ||
            !fits(r, json_object_get(descriptor, "platform")))
            continue;
        cleanup(json_done) json_t *found = NULL;
        if (parse_blob(r, descriptor, &found) < 0 ||
            (json_object_get(found, "manifests") ? search_index(r, found, depth + 1)
                                                 : choose(r, found)) < 0)
            return error_code(r->err);
    }
    return 0;
}

/* Once the configuration is known. */
static int check_image(struct reader *r, const json_t *layers, struct manifest *manifest)
{
    if (!fits(r, manifest->configuration))
        return none_fits(r);
    manifest->count = json_array_size(layers);
    if (!json_is_array(layers) || !json_is_object(manifest->configuration))
        return error_set(r->err, EINVAL, "the manifest does not describe an image");
    if (manifest->count > MANIFEST_LAYERS_MAX)
        return error_set(r->err, EFBIG, "the image has over %d layers", MANIFEST_LAYERS_MAX);
    return 0;
}

static int read_oci(struct reader *r, struct manifest *manifest)
{
    const struct member *member;
    cleanup(json_done) json_t *index = NULL;
    if (find_file(r, "index.json", &member) < 0 || parse(r, member, &index) < 0 ||
        search_index(r, index, 0) < 0)
        return error_code(r->err);
    if (!r->chosen)
        return none_fits(r);
    const json_t *layers = json_object_get(r->chosen, "layers");
    if (parse_blob(r, json_object_get(r->chosen, "config"), &manifest->configuration) < 0 ||
        check_image(r, layers, manifest) < 0)
        return error_code(r->err);
    for (size_t i = 0; i < manifest->count; i++)
        if (find_blob(r, json_array_get(layers, i), &manifest->layers[i]) < 0)
            return error_code(r->err);
    return 0;
}

static bool is_wanted(const struct reader *r, const json_t *entry)
{
    const json_t *tags = json_object_get(entry, "RepoTags");
    for (size_t i = 0; r->tag && i < json_array_size(tags); i++)
        if (has_tag(r, json_string_value(json_array_get(tags, i))))
            return true;
    return !r->tag;
}

/* Its layers have no digests but those in the configuration, of their plain bytes. */
static int read_docker(struct reader *r, const json_t *entries, struct manifest *manifest)
{
    size_t i;
    json_t *entry;
    json_array_foreach(entries, i, entry)
        if (is_wanted(r, entry) && choose(r, entry) < 0)
            return error_code(r->err);
    if (!r->chosen)
        return none_fits(r);
    const char *name = json_text(r->chosen, "Config"), *hex = hex_in_name(name);
    const json_t *layers = json_object_get(r->chosen, "Layers");
    const struct member *member;
    if (find_file(r, name, &member) < 0 || (hex && verify(r, member, hex, false) < 0) ||
        parse(r, member, &manifest->configuration) < 0 || check_image(r, layers, manifest) < 0)
        return error_code(r->err);

    json_t *digests =
        json_object_get(json_object_get(manifest->configuration, "rootfs"), "diff_ids");
    if (json_array_size(digests) != manifest->count)
        return error_set(r->err, EINVAL, "the manifest and the configuration list other layers");
    for (i = 0; i < manifest->count; i++) {
        name = json_string_value(json_array_get(layers, i));
        hex = digest_of(r, json_string_value(json_array_get(digests, i)));
        if (!hex || find_file(r, name ? name : "", &manifest->layers[i]) < 0 ||
            verify(r, manifest->layers[i], hex, true) < 0)
            return error_code(r->err);
    }
    return 0;
}

int manifest_read(const struct spool *spool, const char *tag, uint64_t bytes_max,
                  struct manifest *ret, struct error *err)
{
    cleanup(reader_done) struct reader reader = { spool, tag, bytes_max, .err = err };
    /* Docker 25 writes both formats, and its index may name platforms whose blobs it left out. A
     * root file system, on the other hand, may have a manifest.json of any kind. */
    const struct member *listing = spool_find(spool, "manifest.json");
    cleanup(json_done) json_t *entries = NULL;
    bool unreadable = listing && parse(&reader, listing, &entries) < 0;
    if (json_object_get(json_array_get(entries, 0), "Layers"))
        return read_docker(&reader, entries, ret) < 0 ? error_code(err) : 1;
    if (spool_find(spool, "oci-layout"))
        return read_oci(&reader, ret) < 0 ? error_code(err) : 1;
    if (spool_find(spool, "repositories") && (unreadable || !listing))
        return error_set(err, EINVAL, "the `docker save` archive has no readable manifest.json");
    return tag ? none_fits(&reader) : 0;
}

void manifest_done(struct manifest *manifest)
{
    json_done(&manifest->configuration);
}
