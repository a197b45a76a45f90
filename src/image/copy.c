/* COPY and ADD. The chosen members of the context go to the guest as they came, headers and all. */
#include "base/clock.h"
#include "base/text.h"
#include "image/build.h"
#include "image/decompress.h"
#include "image/words.h"

#include <fnmatch.h>
#include <sodium.h>

#define SOURCES_MAX 10000
#define MATCHING_MAX_S 10 /* each pattern may have to be tried on each member */
#define BLOCK_SIZE 512
#define TAR_MAGIC_AT 257

struct copy {
    struct build *build;
    json_t *sources; /* an object whose keys are names in the context; "" is all of it */
    json_t *owner, *mode;
    char destination[PATH_MAX + 1];
    const struct member *link; /* the only source, if that is to stay a link */
};

static void copy_done(struct copy *copy)
{
    json_done(&copy->sources);
    json_done(&copy->owner);
    json_done(&copy->mode);
}

/* A file, or what is below a directory, as a tar_source. */
struct selection {
    const struct copy *copy;
    const struct member *file;
    const char *directory;
    struct stretch left;
    void **followers; /* optional: the next of the sources. Files like `file` are taken from it */
    bool ended;
    struct range range;
};

static bool is_hidden(const struct member *member)
{
    return streq(member->name, DOCKERFILE_MEMBER);
}

static void select_source(struct selection *selection, const struct copy *copy, const char *name)
{
    const struct spool *spool = &copy->build->context;
    const struct member *member = copy->link ? copy->link : spool_find(spool, name);
    *selection = (struct selection){ copy, .range.spool = spool };
    if (member && !S_ISDIR(member->mode)) {
        selection->file = member;
        selection->left = (struct stretch){ member, member + 1 };
    } else {
        selection->directory = member ? member->name : name;
        selection->left = spool_narrow(spool, selection->directory, strlen(selection->directory));
    }
}

/* The member for a source that is no link or directory, and has that many components; or NULL. */
static const struct member *plain_file(const struct copy *copy, void *source, size_t depth)
{
    const char *name = json_object_iter_key(source);
    const struct member *member = name ? spool_find(&copy->build->context, name) : NULL;
    bool plain = member && S_ISREG(member->mode) && streq(member->name, name);
    return plain && path_depth(name) == depth ? member : NULL;
}

static const struct member *next_follower(struct selection *selection)
{
    const struct member *member =
        plain_file(selection->copy, *selection->followers, path_depth(selection->file->name));
    if (member)
        *selection->followers =
            json_object_iter_next(selection->copy->sources, *selection->followers);
    return member;
}

static bool is_below(const char *name, const char *directory)
{
    const char *rest = text_after(name, directory);
    return rest && (*rest == '/' || !*directory);
}

/* A hard link to a file outside the selected directory, which has to be copied by itself. */
static bool is_stray(const struct selection *selection, const struct member *member)
{
    char path[PATH_MAX];
    struct error ignored;
    return selection->directory && member->link && !S_ISLNK(member->mode) &&
           path_resolve("/", member->link, path, &ignored) == 0 &&
           !is_below(path + 1, selection->directory);
}

static const struct member *next_member(struct selection *selection)
{
    while (selection->left.at != selection->left.end) {
        const struct member *member = selection->left.at++;
        if (selection->file || (is_below(member->name, selection->directory) && !is_hidden(member)))
            return member;
    }
    return selection->file && selection->followers ? next_follower(selection) : NULL;
}

static ssize_t read_selection(void *context, const char **ret, struct error *err)
{
    struct selection *selection = context;
    struct range *range = &selection->range;
    if (range->at < range->end || selection->ended)
        return range_read(range, ret, err);
    const struct member *member;
    while ((member = next_member(selection)) && is_stray(selection, member))
        continue;
    if (member) {
        range->at = member->header_at;
        range->end = member->end_at;
        return range_read(range, ret, err);
    }
    selection->ended = true;
    *ret = tar_end_marker;
    return sizeof(tar_end_marker);
}

/* The start of `name` that has as many components as `pattern`; false if it has fewer. A directory
 * need not have a member of its own. */
static bool cut_like(const char *name, const char *pattern, char ret[static PATH_MAX])
{
    const char *end = strchrnul(name, '/');
    for (; (pattern = strchr(pattern, '/')); pattern++) {
        if (!*end)
            return false;
        end = strchrnul(end + 1, '/');
    }
    text_copy(ret, (size_t)(end - name) + 1, name);
    return true;
}

static int add_source(struct copy *copy, const char *name, struct error *err)
{
    if (json_object_set_new_nocheck(copy->sources, name, json_null()) < 0)
        return error_memory(err);
    if (json_object_size(copy->sources) > SOURCES_MAX)
        return error_set(err, E2BIG, "more than %d sources: copy their directory", SOURCES_MAX);
    return 0;
}

static int match_sources(struct copy *copy, const char *word, int64_t deadline, struct error *err)
{
    const struct spool *spool = &copy->build->context;
    char path[PATH_MAX], name[PATH_MAX];
    if (path_resolve("/", word, path, err) < 0)
        return error_code(err);
    const char *pattern = path + 1;
    if (!*pattern)
        return add_source(copy, "", err);
    bool found = false;
    struct stretch likely = spool_narrow(spool, pattern, strcspn(pattern, "*?[\\"));
    for (const struct member *each = likely.at; each != likely.end; each++) {
        if (clock_ms() > deadline)
            return error_set(err, E2BIG, "matching the sources took over %d s: give fewer patterns",
                             MATCHING_MAX_S);
        if (is_hidden(each) || !cut_like(each->name, pattern, name) ||
            (!streq(name, pattern) && fnmatch(pattern, name, FNM_PATHNAME) != 0))
            continue;
        if (each->link && streq(name, each->name) && !spool_find(spool, name))
            return error_set(err, EINVAL, "%s is a link to nothing in the context", name);
        if (add_source(copy, name, err) < 0)
            return error_code(err);
        found = true;
    }
    if (found || strpbrk(pattern, "*?["))
        return 0;
    return error_set(err, EINVAL, "%s is not in the context, or .dockerignore leaves it out", word);
}

static int expand_one(const struct copy *copy, const char *text, unsigned how, json_t **ret,
                      struct error *err)
{
    cleanup(json_done) json_t *words = NULL;
    if (!text)
        return 0;
    if (words_expand(text, how, copy->build->variables, &words, err) < 0)
        return error_code(err);
    *ret = json_incref(json_array_get(words, 0));
    return 0;
}

static int read_words(const struct copy *copy, json_t **ret, struct error *err)
{
    const char *text = copy->build->current->arguments;
    if (!(*ret = words_from_json(text)))
        return words_expand(text, EXPAND_WORDS, copy->build->variables, ret, err);
    for (size_t i = 0; i < json_array_size(*ret); i++) {
        json_t *word = NULL;
        text = json_string_value(json_array_get(*ret, i));
        if (expand_one(copy, text, EXPAND_LITERAL, &word, err) < 0)
            return error_code(err);
        json_array_set_new(*ret, i, word);
    }
    return 0;
}

static int check_mode(const struct copy *copy, struct error *err)
{
    const char *mode = json_string_value(copy->mode);
    if (mode && (!*mode || mode[strspn(mode, "01234567")] || strtoul(mode, NULL, 8) > 07777))
        return error_set(err, EINVAL, "--chmod takes an octal mode, such as 755");
    return 0;
}

static int read_arguments(struct copy *copy, struct error *err)
{
    const struct instruction *in = copy->build->current;
    cleanup(json_done) json_t *words = NULL;
    if (expand_one(copy, in->owner, 0, &copy->owner, err) < 0 ||
        expand_one(copy, in->mode, 0, &copy->mode, err) < 0 || check_mode(copy, err) < 0 ||
        read_words(copy, &words, err) < 0)
        return error_code(err);
    size_t count = json_array_size(words);
    if (count < 2)
        return error_set(err, EINVAL, "it takes sources, and then a destination");
    int64_t deadline = clock_ms() + MATCHING_MAX_S * INT64_C(1000);
    for (size_t i = 0; i < count - 1; i++)
        if (match_sources(copy, json_string_value(json_array_get(words, i)), deadline, err) < 0)
            return error_code(err);
    if (json_object_size(copy->sources) == 0)
        return error_set(err, EINVAL,
                         "no source is in the context, or .dockerignore leaves all out");

    const char *to = json_string_value(json_array_get(words, count - 1));
    bool is_directory = text_ends_with(to, "/") || streq(to, ".") || text_ends_with(to, "/.");
    if (json_object_size(copy->sources) > 1 && !is_directory)
        return error_set(err, EINVAL, "with several sources, the destination must end in /");
    char path[PATH_MAX];
    if (path_resolve(build_workdir(copy->build), to, path, err) < 0)
        return error_code(err);
    text_format(copy->destination, sizeof(copy->destination), "%s%s", path,
                is_directory ? "/" : "");
    return 0;
}

static void hash_text(crypto_generichash_state *state, const char *text)
{
    crypto_generichash_update(state, (const uint8_t *)text, strlen(text) + 1);
}

/* Times are left out, so that a fresh checkout finds the cache. */
static int hash_member(crypto_generichash_state *state, struct selection *selection,
                       const struct member *member, struct error *err)
{
    char facts[64];
    text_format(facts, sizeof(facts), "%o %ju", member->mode, (uintmax_t)member->size);
    hash_text(state, member->name);
    hash_text(state, member->link ? member->link : "");
    hash_text(state, facts);
    range_of_data(&selection->range, selection->range.spool, member);
    if (member->sparse) /* its header says where the holes are */
        selection->range.at = member->header_at;
    const char *piece = NULL;
    ssize_t len;
    while ((len = range_read(&selection->range, &piece, err)) > 0)
        crypto_generichash_update(state, (const uint8_t *)piece, (size_t)len);
    return (int)len;
}

/* `left` is in bytes: through links, a source can be named any number of times. */
static int hash_source(crypto_generichash_state *state, const struct copy *copy, const char *name,
                       uint64_t *left, struct error *err)
{
    struct selection selection;
    select_source(&selection, copy, name);
    hash_text(state, name);
    for (const struct member *member; (member = next_member(&selection));) {
        if (is_stray(&selection, member)) {
            const char *link = member->name;
            hash_text(state, link);
            if (!(member = spool_find(&copy->build->context, link)) || S_ISDIR(member->mode))
                return error_set(err, EINVAL, "%s is a link to no file in the context", link);
        }
        if (member->end_at - member->header_at > *left)
            return error_set(err, EFBIG, "the sources come to more than the limit of %ju bytes",
                             (uintmax_t)copy->build->order->bytes_max);
        *left -= member->end_at - member->header_at;
        if (hash_member(state, &selection, member, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int identify(const struct copy *copy, json_t **ret, struct error *err)
{
    crypto_generichash_state state;
    uint8_t hash[crypto_generichash_BYTES];
    crypto_generichash_init(&state, NULL, 0, sizeof(hash));
    const char *name;
    const json_t *unused;
    uint64_t left = copy->build->order->bytes_max;
    json_object_foreach(copy->sources, name, unused)
        if (hash_source(&state, copy, name, &left, err) < 0)
            return error_code(err);
    char hex[2 * sizeof(hash) + 1];
    crypto_generichash_final(&state, hash, sizeof(hash));
    sodium_bin2hex(hex, sizeof(hex), hash, sizeof(hash));
    *ret = json_pack("[sssO?O?]", copy->build->current->keyword == KEYWORD_ADD ? "ADD" : "COPY",
                     hex, copy->destination, copy->owner, copy->mode);
    return *ret ? 0 : error_memory(err);
}

static bool is_archive(struct selection *selection)
{
    range_of_data(&selection->range, selection->range.spool, selection->file);
    cleanup(decompressor_done) struct decompressor plain = { range_read, &selection->range,
                                                             UINT64_MAX };
    const char *piece = NULL;
    struct error ignored;
    bool found = decompressor_read(&plain, &piece, &ignored) >= BLOCK_SIZE &&
                 memcmp(piece + TAR_MAGIC_AT, "ustar", strlen("ustar")) == 0;
    selection->range.at = selection->range.end;
    return found;
}

static int install_strays(const struct copy *copy, struct sandbox *sandbox, const char *name,
                          struct installation how, struct error *err)
{
    struct selection all, one;
    select_source(&all, copy, name);
    for (const struct member *member; (member = next_member(&all));) {
        if (!is_stray(&all, member))
            continue;
        char path[2 * PATH_MAX];
        text_format(path, sizeof(path), "%s/%s", copy->destination,
                    member->name + strlen(all.directory));
        how.path = path;
        how.name = basename(path);
        select_source(&one, copy, member->name);
        if (sandbox_install(sandbox, &how, read_selection, &one, err) < 0)
            return error_code(err);
    }
    return 0;
}

/* Installs the source at `*source`, or a run of plain files from there, and moves past it. */
static int install(const struct copy *copy, struct sandbox *sandbox, void **source,
                   struct error *err)
{
    const char *name = json_object_iter_key(*source);
    size_t depth = path_depth(name);
    bool is_add = copy->build->current->keyword == KEYWORD_ADD;
    bool may_lead = !is_add && plain_file(copy, *source, depth);
    *source = json_object_iter_next(copy->sources, *source);
    struct selection selection;
    select_source(&selection, copy, name);
    struct installation how = {
        .path = copy->destination,
        .owner = json_string_value(copy->owner),
        .mode = json_string_value(copy->mode),
    };
    if (is_add && selection.file && is_archive(&selection)) {
        range_of_data(&selection.range, selection.range.spool, selection.file);
        cleanup(decompressor_done) struct decompressor plain = { range_read, &selection.range,
                                                                 copy->build->order->bytes_max };
        return sandbox_install(sandbox, &how, decompressor_read, &plain, err);
    }
    how.owner = how.owner ? how.owner : "0:0";
    if (may_lead && plain_file(copy, *source, depth)) { /* each archive costs the guest a fork */
        selection.followers = source;
        how.strip = (uint32_t)depth - 1;
    } else if (selection.file) {
        how.name = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    } else {
        how.strip = (uint32_t)path_depth(selection.directory);
    }
    if (sandbox_install(sandbox, &how, read_selection, &selection, err) < 0)
        return error_code(err);
    return install_strays(copy, sandbox, name, how, err);
}

static int perform(void *context, struct sandbox *sandbox, struct error *err)
{
    const struct copy *copy = context;
    for (void *source = json_object_iter(copy->sources); source;) {
        const char *name = json_object_iter_key(source);
        if (install(copy, sandbox, &source, err) < 0)
            return error_wrap(err, "copy %s", *name ? name : ".");
    }
    return 0;
}

static int announce(void *context, bool cached, struct error *err)
{
    return build_announce(((struct copy *)context)->build, cached, err);
}

int build_copy(struct build *build, struct error *err)
{
    cleanup(copy_done) struct copy copy = { build, json_object() };
    cleanup(json_done) json_t *identity = NULL;
    if (read_arguments(&copy, err) < 0 || identify(&copy, &identity, err) < 0)
        return error_code(err);
    return stack_step(&build->stack, &(struct step){ identity, &copy, announce, perform }, err);
}

/* Cuts a pattern down to the directory that holds all its matches. False if `name` is a member, or
 * lies above one, as it stands. */
static bool cut_pattern(struct copy *copy, char *name)
{
    const struct spool *spool = &copy->build->context;
    bool literal = false;
    for (const struct member *each = spool->members; each < spool->members + spool->count; each++) {
        const char *rest = text_after(each->name, name);
        literal |= rest && (!*rest || *rest == '/');
        if (rest && !*rest && S_ISLNK(each->mode))
            copy->link = each;
    }
    char *wild = literal ? NULL : strpbrk(name, "*?[{");
    while (wild && wild > name && *wild != '/')
        wild--;
    if (wild)
        *wild = '\0';
    return wild;
}

int build_place(struct build *build, const char *source, const char *destination, const char *owner,
                const char *mode, struct error *err)
{
    cleanup(copy_done) struct copy copy = {
        build,
        json_object(),
        json_string(owner),
        *mode ? json_string(mode) : NULL,
    };
    cleanup(json_done) json_t *identity = NULL;
    char path[PATH_MAX];
    if (check_mode(&copy, err) < 0 || path_resolve("/", source, path, err) < 0)
        return error_code(err);
    char *name = path + 1;
    bool is_pattern = cut_pattern(&copy, name);
    struct selection selection;
    select_source(&selection, &copy, name);
    if (!selection.file && !spool_find(&build->context, name) && !next_member(&selection))
        return error_set(err, EINVAL, "the uploaded files have no %.200s", source);
    text_format(copy.destination, sizeof(copy.destination), "%s%s", destination,
                is_pattern ? "/" : "");
    if (add_source(&copy, name, err) < 0 || identify(&copy, &identity, err) < 0)
        return error_code(err);
    return stack_step(&build->stack, &(struct step){ identity, &copy, announce, perform }, err);
}
