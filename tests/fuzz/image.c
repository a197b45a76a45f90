/* Archives, images and Dockerfiles. */
#include "fuzz.h"

#include "base/fs.h"
#include "image/config.h"
#include "image/decompress.h"
#include "image/dockerfile.h"
#include "image/manifest.h"
#include "image/recipe.h"
#include "image/words.h"

#include <linux/openat2.h>
#include <sodium.h>

/* Layers are unpacked by a process that is confined to their root. This one is not, so no path may
 * leave the directory that it starts from. These copies take the place of the library's. */
#undef RESOLVE_NO_MAGICLINKS
#define RESOLVE_NO_MAGICLINKS RESOLVE_IN_ROOT
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "archive/target.c"
#include "archive/unpack.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define FILES_MAX 10

/* Of a tar header. */
enum {
    BLOCK = 512,
    NAME_SIZE = 100,
    MODE_AT = 100,
    SUM_AT = 148,
    SUM_LEN = 8,
    TYPE_AT = 156,
    LINK_AT = 157,
    MAGIC_AT = 257,
};

FUZZ(dockerfile, "image/dockerfile.c image/words.c")
{
    cleanup(dockerfile_done) struct dockerfile file = { 0 };
    int r = dockerfile_parse(in.data, in.len, &file, ERR);
    if (r < 0) {
        REQUIRE(r == -EINVAL && text_after(ERR->message, "Dockerfile"));
        return false;
    }
    JSON(variables) = json_pack("{s:s, s:s}", "A", "x y", "E", "");
    size_t stages = 0;
    for (size_t i = 0; i < file.count; i++) {
        const struct instruction *step = &file.instructions[i];
        stages += step->keyword == KEYWORD_FROM;
        REQUIRE(stages == 1 || step->keyword == KEYWORD_ARG);
        json_decref(words_from_json(step->arguments));
        for (unsigned how = 0; how <= (EXPAND_WORDS | EXPAND_LITERAL); how++) {
            JSON(words) = NULL;
            r = words_expand(step->arguments, how, variables, &words, ERR);
            REQUIRE(r != -ENOMEM && (r < 0 || how & EXPAND_WORDS || json_array_size(words) == 1));
        }
    }
    REQUIRE(stages == 1);
    return true;
}

/* A template's steps, or an image's configuration. */
FUZZ(recipe, "image/recipe.c image/config.c")
{
    const json_t *value = json_of(in);
    JSON(config) = NULL;
    REQUIRE(config_from_oci(value, &config, ERR) != -ENOMEM);
    return value && recipe_check(value, ERR) == 0;
}

static bool inflate(struct input in, struct buf *notes)
{
    cleanup(decompressor_done) struct decompressor plain = { next_piece, &in, MIB };
    const char *piece;
    ssize_t len;
    while ((len = decompressor_read(&plain, &piece, ERR)) > 0)
        buf_add(notes, piece, (size_t)len);
    REQUIRE(notes->len <= MIB);
    if (len < 0)
        buf_clear(notes);
    return len == 0;
}

FUZZ(decompress, "image/decompress.c")
{
    return however_cut(inflate, in);
}

/* Puts in the digest of the file N for each "@N". A fuzzer would never guess one. */
static char *with_digests(const char *text, char digests[][2 * crypto_hash_sha256_BYTES + 1])
{
    BUF(out);
    for (; *text; text++)
        if (text[0] == '@' && text[1] >= '0' && text[1] <= '9')
            buf_adds(&out, digests[*++text - '0']);
        else
            buf_addc(&out, *text);
    return text_of(input_of(&out));
}

static bool read_image(struct input archive, const char *tag)
{
    cleanup(fd_done) int back = open(".", O_PATH | O_CLOEXEC);
    cleanup(spool_done) struct spool spool = SPOOL_NONE;
    cleanup(manifest_done) struct manifest manifest = { 0 };
    REQUIRE(chdir(scratch_dir()) == 0);
    int r = spool_fill(&spool, next_piece, &archive, MIB, MANIFEST_DEPTH, ERR);
    REQUIRE(fchdir(back) == 0);
    if (r < 0 || manifest_read(&spool, *tag ? tag : NULL, MIB, &manifest, ERR) <= 0)
        return false;
    for (size_t i = 0; i < manifest.count; i++)
        REQUIRE(manifest.layers[i]->data_at + manifest.layers[i]->size <= spool.size);
    JSON(config) = NULL;
    return config_from_oci(json_object_get(manifest.configuration, "config"), &config, ERR) == 0;
}

/* A tag, and then files, each with its path on its first line. */
FUZZ(manifest, "image/manifest.c image/spool.c image/config.c")
{
    const char *tag = next_text(&in);
    char digests[FILES_MAX][2 * crypto_hash_sha256_BYTES + 1] = { 0 };
    struct tar_file files[FILES_MAX];
    size_t count = 0;
    for (; in.len > 0 && count < FILES_MAX; count++) {
        char *rest = next_text(&in), *name = strsep(&rest, "\n");
        const char *text = with_digests(rest ?: "", digests);
        uint8_t hash[crypto_hash_sha256_BYTES];
        crypto_hash_sha256(hash, (const uint8_t *)text, strlen(text));
        sodium_bin2hex(digests[count], sizeof(*digests), hash, sizeof(hash));
        files[count] = (struct tar_file){ with_digests(name, digests), text, strlen(text),
                                          text_after(text, "../") ? S_IFLNK | 0777 : 0644 };
    }
    BUF(archive);
    struct tar_options options = { .extras = files, .extra_count = count };
    return tar_pack(-1, &options, add_piece, &archive, ERR) == 0 &&
           read_image(input_of(&archive), tag);
}

/* Sets the sum of each block that looks like a header, so that mutations get past it. */
static struct input with_sums(struct input in)
{
    char *copy = memcpy(scrap(in.len), in.data, in.len);
    for (char *block = copy; block + BLOCK <= copy + in.len; block += BLOCK) {
        if (memcmp(block + MAGIC_AT, "ustar", strlen("ustar")) != 0)
            continue;
        unsigned sum = 0;
        memset(block + SUM_AT, ' ', SUM_LEN);
        for (int i = 0; i < BLOCK; i++)
            sum += (unsigned char)block[i];
        text_format(block + SUM_AT, SUM_LEN, "%06o", sum);
    }
    return (struct input){ copy, in.len };
}

static char *place_member(maybe_unused void *context, const struct tar_file *member,
                          struct error *err)
{
    if (member->len <= MIB)
        return scrap(member->len + 1);
    error_format(err, EFBIG, "too large");
    return NULL;
}

/* An empty directory, alone in another. */
static int room_make(void)
{
    cleanup(fd_done) int scratch = open(scratch_dir(), O_PATH | O_CLOEXEC);
    REQUIRE(mkdirat(scratch, "outer", 0700) == 0 && mkdirat(scratch, "outer/inner", 0700) == 0);
    return openat(scratch, "outer/inner", O_PATH | O_CLOEXEC);
}

static void room_done(int *room)
{
    cleanup(fd_done) int scratch = open(scratch_dir(), O_PATH | O_CLOEXEC);
    cleanup(fd_done) int outer = openat(scratch, "outer", O_PATH | O_CLOEXEC);
    fd_done(room);
    REQUIRE(tree_remove(outer, "inner", ERR) == 0);
    REQUIRE(unlinkat(scratch, "outer", AT_REMOVEDIR) == 0); /* nothing was written beside it */
}

FUZZ(tar, "archive/unpack.c archive/target.c archive/read.c image/spool.c")
{
    in = with_sums(in);
    read_image(in, "");
    struct input rest = in;
    bool read = tar_read(next_piece, place_member, &rest, ERR) == 0;
    cleanup(room_done) int room = room_make();
    return tar_unpack(room, &(struct tar_limits){ MIB, 64 }, next_piece, &in, ERR) == 0 && read;
}

/* Layers, with a line for each member: its type as tar has it, its name, and any link's target. */
FUZZ(layers, "archive/whiteout.c archive/unpack.c archive/target.c")
{
    cleanup(room_done) int room = room_make();
    struct tar_limits left = { MIB, 64 };
    bool whited_out = false;
    while (in.len > 0) {
        BUF(layer);
        char *lines = next_text(&in);
        const char *name = "";
        size_t count = 0;
        for (char *line; (line = strsep(&lines, "\n")); count++) {
            char header[BLOCK] = { [TYPE_AT] = *strsep(&line, " ") };
            text_copy(header, NAME_SIZE, name = strsep(&line, " ") ?: "");
            text_copy(header + LINK_AT, NAME_SIZE, line ?: "");
            text_copy(header + MODE_AT, sizeof("0000755"), "0000755");
            text_copy(header + MAGIC_AT, sizeof("ustar"), "ustar");
            buf_add(&layer, header, sizeof(header));
        }
        struct input rest = with_sums(input_of(&layer));
        if (unpack(room, &(struct tar_root){ .is_layer = true }, &left, next_piece, &rest, ERR) < 0)
            return false;

        /* What a whiteout names is gone, if its layer has nothing else. */
        const char *gone = count == 1 ? text_after(name, WHITEOUT_PREFIX) : NULL;
        if (gone && strlen(name) < NAME_SIZE && !strpbrk(gone, "/.")) {
            REQUIRE(fstatat(room, gone, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) < 0);
            whited_out = true;
        }
    }
    return whited_out;
}
