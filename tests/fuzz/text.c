/* Text and documents: src/base, and the settings. */
#include "fuzz.h"

#include "agent/changes_filter.h"
#include "agent/changes_patch.h"
#include "app/errors.h"
#include "base/base64.h"
#include "base/decode.h"
#include "base/diff.h"
#include "base/glob.h"
#include "base/yaml.h"
#include "daemon/settings_file.h"
#include "guest/tools/glob.h"

#include <fnmatch.h>
#include <sanitizer/lsan_interface.h>
#include <sys/stat.h>

#pragma weak __lsan_disable
#pragma weak __lsan_enable

FUZZ(encodings, "base/base64.c base/decode.c base/text.c base/clock.c")
{
    BUF(coded);
    BUF(plain);
    base64_encode(&coded, in.data, in.len);
    REQUIRE(base64_decode(&plain, buf_str(&coded), coded.len, ERR) == 0);
    REQUIRE(same_bytes(in, input_of(&plain)));
    if (base64_decode(&plain, in.data, in.len, ERR) == 0)
        REQUIRE(plain.len - in.len <= in.len);

    BUF(lossy);
    utf8_add_lossy(&lossy, in.data, in.len);
    JSON(by_jansson) = json_stringn(in.data, in.len);
    REQUIRE(utf8_valid(in.data, in.len) == (by_jansson != NULL));
    REQUIRE(utf8_valid(buf_str(&lossy), lossy.len) && utf8_unfinished(in.data, in.len) <= in.len);

    int64_t ms, again;
    char stamp[TIMESTAMP_SIZE];
    if (timestamp_parse(text_of(in), &ms) && ms >= 0) {
        timestamp_format(ms, stamp);
        REQUIRE(timestamp_parse(stamp, &again) && again == ms);
    }

    BUF(text);
    if (text_decode("f", in.data, in.len, &text, ERR) < 0)
        return false;
    REQUIRE(text.len <= DECODED_MAX(in.len) && utf8_valid(buf_str(&text), text.len));
    REQUIRE(strcspn(buf_str(&text), "\r") == text.len);
    return true;
}

FUZZ(yaml, "base/yaml.c")
{
    cleanup(yaml_done) struct yaml *document = NULL;
    int r = yaml_parse("f", in.data, in.len, &document, ERR);
    if (r < 0) {
        REQUIRE(r == -EINVAL && text_after(ERR->message, "f:"));
        return false;
    }
    BUF(notes);
    JSON(value) = yaml_to_json(document);
    note_json(&notes, value);
    return true;
}

/* The settings, and what any file that they name holds. */
FUZZ(settings, "daemon/settings_file.c gateway/service_settings.c gateway/budget_settings.c "
               "gateway/secret.c gateway/service_git.c gateway/service_http.c "
               "gateway/model_service.c gateway/subscription.c net/settings.c preview/settings.c "
               "bucket/bindings.c monitor/prices.c cluster/settings.c")
{
    struct input document = next_part(&in);
    struct settings *settings = scrap(sizeof(*settings));
    settings_default(settings);
    every_file_is(in);
    if (__lsan_disable) /* what they hold lasts for the process's life */
        __lsan_disable();
    int r = settings_parse("f", document.data, document.len, settings, ERR);
    if (__lsan_enable)
        __lsan_enable();
    REQUIRE(r == 0 || text_after(ERR->message, "f:"));
    return r == 0;
}

/* A pattern, and a path. */
FUZZ(globs, "base/glob.c base/glob_git.c guest/tools/glob.c")
{
    const char *pattern = next_text(&in), *path = next_text(&in);
    bool matches = glob_matches(pattern, path);
    if (!strpbrk(pattern, "[\\") && !strstr(pattern, "**"))
        REQUIRE(matches == (fnmatch(pattern, path, FNM_PATHNAME) == 0));
    REQUIRE(!glob_covers(pattern, path) || glob_reaches_into(pattern, path));

    cleanup(globs_done) struct globs globs = { 0 };
    JSON(list) = json_pack("[s]", pattern);
    return globs_read(list, &globs, ERR) == 0 && globs_match(&globs, path);
}

static struct input git_ignore, git_index;

DECLARE_STAND_IN(checkpoint_read_all);
int STAND_IN(checkpoint_read_all)(maybe_unused struct checkpoint_reader *reader, const char *path,
                                  struct buf *out, struct error *err)
{
    struct input file = text_ends_with(path, "/index") ? git_index : git_ignore;
    return add_piece(out, file.data, file.len, err);
}

/* A path, every directory's .gitignore, and git's index. */
FUZZ(git_files, "base/ignore.c agent/changes_filter.c")
{
    char path[256];
    text_format(path, sizeof(path), SANDBOX_WORKSPACE "/%s", next_text(&in));
    git_ignore = next_part(&in);
    git_index = in;
    cleanup(filter_done) struct filter filter = filter_make(NULL);
    int ignored = filter_ignores(&filter, path, ERR);
    REQUIRE(filter_ignores(&filter, SANDBOX_WORKSPACE "/other/file", ERR) >= 0);
    REQUIRE(filter_ignores(&filter, path, ERR) == ignored);
    return filter_tracks(&filter, path, ERR) > 0 && ignored > 0;
}

static size_t line_len(const char *text)
{
    size_t len = strcspn(text, "\n");
    return len + (text[len] == '\n');
}

/* As `patch` would, with no fuzz. */
static void apply_diff(const char *diff, const char *old, struct buf *out)
{
    size_t line = 1;
    diff += line_len(diff);
    for (diff += line_len(diff); *diff; diff += line_len(diff)) {
        if (*diff == '@') {
            char *rest;
            size_t first = strtoul(diff + strlen("@@ -"), &rest, 10);
            for (first += text_after(rest, ",0 ") != NULL; line < first; line++) {
                buf_add(out, old, line_len(old));
                old += line_len(old);
            }
        } else if (*diff != '\\') {
            size_t len = line_len(diff + 1) - (diff[line_len(diff)] == '\\');
            if (*diff != '-')
                buf_add(out, diff + 1, len);
            if (*diff == '+')
                continue;
            REQUIRE(len == line_len(old) && memcmp(old, diff + 1, len) == 0);
            old += len;
            line++;
        }
    }
    buf_adds(out, old);
}

/* A file before and after, and its name. */
FUZZ(diff, "base/diff.c agent/changes_patch.c")
{
    struct input before = next_part(&in), after = next_part(&in);
    const char *old = text_of(before), *new = text_of(after), *name = text_of(in);
    BUF(diff);
    BUF(result);
    diff_write(&diff, name, old, new);
    apply_diff(buf_str(&diff), old, &result);
    REQUIRE(streq(buf_str(&result), new));

    BUF(hunks);
    diff_hunks(&hunks, old, new);
    buf_clear(&result);
    size_t done = 0;
    for (size_t at = 0; at < hunks.len; at += sizeof(struct diff_hunk)) {
        const struct diff_hunk *hunk = (const void *)(hunks.data + at);
        buf_add(&result, old + done, hunk->old_at - done);
        buf_add(&result, new + hunk->new_at, hunk->new_len);
        done = hunk->old_at + hunk->old_len;
    }
    buf_adds(&result, old + done);
    REQUIRE(streq(buf_str(&result), new));

    BUF(from);
    BUF(to);
    BUF(patch);
    buf_add(&from, before.data, before.len);
    buf_add(&to, after.data, after.len);
    patch_write(&patch, name, (struct patch_side){ before.len ? S_IFREG | 0644 : 0, &from },
                (struct patch_side){ S_IFREG | 0755, &to });
    REQUIRE(!patch.error && utf8_valid(buf_str(&patch), patch.len));
    return diff.len > 0;
}

FUZZ(app_errors, "app/errors.c")
{
    BUF(text);
    BUF(notes);
    utf8_add_lossy(&text, in.data, in.len);
    JSON(errors) = json_array();
    ssize_t done =
        errors_gather(errors, buf_str(&text),
                      text.len / 2 - utf8_unfinished(buf_str(&text), text.len / 2), false, ERR);
    REQUIRE(done >= 0 && (size_t)done <= text.len / 2);
    size_t rest = text.len - (size_t)done;
    REQUIRE(errors_gather(errors, buf_str(&text) + done, rest, true, ERR) == (ssize_t)rest);
    REQUIRE(json_array_size(errors) <= APP_ERRORS_MAX);
    note_json(&notes, errors);
    return json_array_size(errors) > 0;
}
