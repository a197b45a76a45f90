#include "agent/changes_patch.h"

#include "base/diff.h"
#include "base/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <zlib.h>

#define LINE_BYTES 52
#define LINES_MAX (4 * MIB) /* comparing them takes memory for each, however short */

static bool is_text(const struct buf *content)
{
    const char *text = buf_str(content);
    size_t lines = 0;
    for (size_t i = 0; i < content->len; i++)
        lines += text[i] == '\n';
    return lines <= LINES_MAX && strlen(text) == content->len && utf8_valid(text, content->len);
}

/* Git applies a binary patch only to the very blob that it names. */
static void write_blob_id(struct buf *out, struct patch_side side)
{
    uint8_t id[SHA_DIGEST_LENGTH] = { 0 };
    char header[32];
    text_format(header, sizeof(header), "blob %zu", side.content->len);
    EVP_MD_CTX *sha = EVP_MD_CTX_new();
    if (side.mode && !(sha && EVP_DigestInit(sha, EVP_sha1()) &&
                       EVP_DigestUpdate(sha, header, strlen(header) + 1) &&
                       EVP_DigestUpdate(sha, buf_str(side.content), side.content->len) &&
                       EVP_DigestFinal(sha, id, NULL)))
        out->error = ENOMEM;
    EVP_MD_CTX_free(sha);
    for (size_t i = 0; i < sizeof(id); i++)
        buf_addf(out, "%02x", id[i]);
}

/* A letter for the length, and then five digits of base 85 for each four bytes. */
static void write_line(struct buf *out, const uint8_t *bytes, size_t len)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    buf_addc(out, digits[9 + len]);
    for (size_t at = 0; at < len; at += 4) {
        uint32_t value = 0;
        for (size_t i = at; i < at + 4; i++)
            value = value << 8 | (i < len ? bytes[i] : 0);
        char group[5];
        for (size_t i = sizeof(group); i > 0; value /= 85)
            group[--i] = digits[value % 85];
        buf_add(out, group, sizeof(group));
    }
    buf_addc(out, '\n');
}

static void write_binary(struct buf *out, const char *path, struct patch_side old,
                         struct patch_side new)
{
    uLongf len = compressBound(new.content->len);
    cleanup(mem_done) uint8_t *packed = malloc(len);
    if (!packed ||
        compress(packed, &len, (const Bytef *)buf_str(new.content), new.content->len) != Z_OK) {
        out->error = ENOMEM;
        return;
    }
    diff_write_git_header(out, path, old.mode, new.mode);
    buf_adds(out, "index ");
    write_blob_id(out, old);
    buf_adds(out, "..");
    write_blob_id(out, new);
    buf_addf(out, "\nGIT binary patch\nliteral %zu\n", new.content->len);
    for (size_t at = 0; at < len && !out->error; at += LINE_BYTES)
        write_line(out, packed + at, MIN(LINE_BYTES, len - at));
    buf_addc(out, '\n');
}

bool patch_write(struct buf *out, const char *path, struct patch_side old, struct patch_side new)
{
    if (is_text(old.content) && is_text(new.content)) {
        diff_write_git(out, path, (struct diff_side){ old.mode, buf_str(old.content) },
                       (struct diff_side){ new.mode, buf_str(new.content) });
        return false;
    }
    const struct patch_side none = { 0, &(struct buf){ 0 } };
    if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode)) { /* one goes, one comes */
        write_binary(out, path, old, none);
        old = none;
    }
    write_binary(out, path, old, new);
    return true;
}
