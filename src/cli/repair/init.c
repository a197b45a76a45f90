#include "base/fs.h"
#include "base/glob.h"
#include "base/guess_test.h"
#include "base/io.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/command.h"
#include "cli/repair/dir.h"

/* Each key is written with the flag's value, or else commented out with its example. */
static const struct {
    const char *key, *example, *comment;
} keys[] = {
    { "test", "make test", "The command that fails now and must pass. It has no network." },
    { "setup", "make deps",
      "Runs once, with the network. Without it, set-up follows the lock files." },
    { "image", "my-toolchain", "An image from `bothy image ls`, in place of the server's /usr." },
    { "contract", "Totals are in whole cents.", "What the code must do. The proposer reads it." },
    { "instructions", "Keep the patch small.", "Advice for a model." },
    { "patchable", "[\"src/**\", \"!src/generated\"]",
      "What a patch may change. By default: all code but tests, configuration and lock files." },
    { "hidden_tests", "[tests/hidden]",
      "Tests that only the judge sees, and `test` must pick up." },
    { "candidates", "2", "How many patches to try at once." },
    { "evaluation_timeout_s", "60", "Seconds for one run of the tests." },
    { "setup_timeout_s", "600", "Seconds for set-up." },
    { "run_timeout_s", "1800", "Seconds for the whole repair." },
};

static bool shows_sign(const void *context, const char *glob, const char *text)
{
    const struct task_dir *dir = context;
    for (const struct task_entry *e = dir->entries; e < dir->entries + dir->count; e++) {
        if (!glob_covers(glob, e->path) || glob_covers("**/" PACKAGES, e->path))
            continue;
        cleanup(buf_done) struct buf data = { .limit = PATCHABLE_SIZE_MAX };
        struct error unreadable;
        buf_addc(&data, '\n');
        if (!text ||
            (file_read(dir->fd, e->path, &data, &unreadable) == 0 && strstr(buf_str(&data), text)))
            return true;
    }
    return false;
}

static void compose(const json_t *values, struct buf *out)
{
    buf_adds(out, "# A task for `bothy repair`. Flags override these keys.\n");
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        const json_t *value = json_object_get(values, keys[i].key);
        buf_addf(out, "\n# %s\n%s%s: ", keys[i].comment, value ? "" : "# ", keys[i].key);
        if (value)
            json_write(out, value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        buf_addf(out, "%s\n", value ? "" : keys[i].example);
    }
}

int task_dir_init(struct task_dir *dir, const json_t *options, struct error *err)
{
    if (faccessat(dir->fd, TASK_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return error_set(err, EEXIST, TASK_FILE " is there already, and is left as it is");
    cleanup(json_done) json_t *values = json_deep_copy(options);
    if (!json_object_get(values, "test")) {
        if (list_repository(dir, NULL, err) < 0)
            return error_code(err);
        json_object_set_new(values, "test", json_string(guess_test(shows_sign, dir)));
    }
    cleanup(buf_done) struct buf text = { .limit = YAML_SIZE_MAX };
    compose(values, &text);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd =
        openat(dir->fd, TASK_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_sys(err, "create " TASK_FILE);
    if (fd_write_all(fd, text.data, text.len, err) < 0) {
        unlinkat(dir->fd, TASK_FILE, 0);
        return error_wrap(err, "write " TASK_FILE);
    }
    if (json_object_get(values, "test"))
        complain("wrote " TASK_FILE ", which tests with `%s`", json_text(values, "test"));
    else
        complain("wrote " TASK_FILE "; no tests were recognised, so fill in its `test`");
    return 0;
}
