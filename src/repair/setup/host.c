/* What set-ups take from the host: its programs, and on a private server its owner's toolchains. */
#include "base/text.h"
#include "repair/setup/setup.h"

#include <inttypes.h>

static json_t *offer;

int setup_host_adopt(const char *text, const char *const **ret_dirs, struct error *err)
{
    static const char **dirs;
    if (json_parse(text, strlen(text), &offer, err) < 0)
        return error_code(err);
    if (!(*ret_dirs = dirs = json_texts(json_object_get(offer, "dirs"))))
        return error_memory(err);
    /* A home that cannot be written to must not stop a repair. Storing a set-up says so. */
    struct error unusable;
    const char *cache = json_text(offer, "cache");
    if (setup_cache_open(cache, &unusable) < 0)
        json_object_del(offer, "cache");
    return 0;
}

const json_t *setup_host_offer(void)
{
    return offer;
}

void setup_host_identify(struct buf *out)
{
    static const char *const dirs[] = { "/usr/bin", "/usr/local/bin" };
    static const char *const programs[] = {
        "bundle", "cargo", "cc",   "composer", "go",      "java", "ldd",   "node", "npm",
        "perl",   "php",   "pnpm", "poetry",   "python3", "ruby", "rustc", "uv",   "yarn",
    };
    for (size_t i = 0; i < ARRAY_LEN(dirs) * ARRAY_LEN(programs); i++) {
        char path[64];
        struct stat st;
        text_format(path, sizeof(path), "%s/%s", dirs[i % ARRAY_LEN(dirs)],
                    programs[i / ARRAY_LEN(dirs)]);
        if (stat(path, &st) == 0)
            buf_addf(out, "%s %" PRId64 " %" PRId64 "\n", path, (int64_t)st.st_size,
                     (int64_t)st.st_mtime);
    }
    buf_adds(out, json_text(offer, "stamp"));
}
