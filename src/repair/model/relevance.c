#include "repair/model/relevance.h"

#include "base/text.h"
#include "repair/model/names.h"

#include <ctype.h>

#define SPOT_SIZE_MAX (6 * KIB)
#define LINES_BEFORE 12
#define LINES_AFTER 6
#define HEAD_LINES 20
#define NAMESAKES_MAX 12 /* a name that more share says nothing */
#define NAMES_SEARCHED_MAX 1000
#define WORKSPACE_PREFIX "/workspace/"

/* Weights, and what is left of one after a step. */
#define AT_LINE 100.0
#define NAMED 60.0
#define BY_CALL 0.6
#define BY_IMPORT 0.4
#define FAINTEST 0.5

struct seeker {
    struct name_index names;
    struct relevance *found;
    size_t followed; /* so many spots are done with, and in their final order */
};

static void add_spot(struct seeker *s, const struct file *file, const char *start, const char *end,
                     double weight)
{
    struct relevance *r = s->found;
    struct spot spot = { file, (size_t)(start - file->data), (size_t)(end - file->data), weight };
    spot.end = MIN(spot.end, spot.start + SPOT_SIZE_MAX);
    if (weight < FAINTEST)
        return;
    struct spot *weakest = NULL;
    for (struct spot *old = r->spots; old < r->spots + r->count; old++) {
        if (old->file == file && old->start == spot.start && old->end == spot.end) {
            old->weight = MAX(old->weight, weight);
            return;
        }
        if (old >= r->spots + s->followed && (!weakest || old->weight < weakest->weight))
            weakest = old;
    }
    if (r->count < SPOTS_MAX)
        r->spots[r->count++] = spot;
    else if (weakest && weakest->weight < weight)
        *weakest = spot;
}

static const char *lines_on(const char *at, size_t count)
{
    for (; count && *at; count--) {
        at = strchrnul(at, '\n');
        at += *at == '\n';
    }
    return at;
}

static void add_head(struct seeker *s, const struct file *file, double weight)
{
    add_spot(s, file, file->data, lines_on(file->data, HEAD_LINES), weight);
}

/* The block is all that is indented further, with the brackets that open and close it. */
static void add_definition(struct seeker *s, const struct name *name, double weight)
{
    const char *start = name->word.text;
    while (start > name->file->data && start[-1] != '\n')
        start--;
    size_t depth = strspn(start, " \t");
    const char *end = lines_on(start, 1);
    for (; *end && (size_t)(end - start) < SPOT_SIZE_MAX; end = lines_on(end, 1)) {
        size_t indent = strspn(end, " \t");
        if (indent <= depth && !strchr("\r\n{})]#", end[indent]))
            break;
    }
    add_spot(s, name->file, start, end, weight);
}

/* A name that `home` defines itself means no other file's. */
static void follow_names(struct seeker *s, const char *text, const char *end,
                         const struct file *home, double weight)
{
    for (struct word word = { text }; word_next(&word, end);) {
        const struct name *all;
        size_t count = name_index_find(&s->names.definitions, word, &all), own = 0;
        for (size_t i = 0; count <= NAMES_SEARCHED_MAX && i < count; i++)
            own += all[i].file == home;
        size_t meant = own ? own : count;
        for (size_t i = 0; meant <= NAMESAKES_MAX && i < count; i++)
            if (!own || all[i].file == home)
                add_definition(s, &all[i], weight / (double)meant);
    }
}

/* Words that may be modules: of an import, or of a test's dotted name. */
static void follow_modules(struct seeker *s, const char *text, const char *end, double weight)
{
    for (struct word word = { text }; word_next(&word, end);) {
        word.len += word.text[word.len] == '-' ? strcspn(word.text + word.len, "./\"' \n") : 0;
        const struct name *all;
        size_t count = name_index_find(&s->names.stems, word, &all);
        for (size_t i = 0; count <= NAMESAKES_MAX && i < count; i++)
            if (is_source(all[i].file))
                add_head(s, all[i].file, weight / (double)count);
    }
}

static void follow_imports(struct seeker *s, const struct file *file, double weight)
{
    static const char *const verbs[] = { "import",  "from", "require", "require_relative",
                                         "include", "use",  "mod",     "source",
                                         NULL };
    for (const char *line = file->data, *end; *line; line = end) {
        end = lines_on(line, 1);
        struct word word = { line };
        for (int n = 0; word_next(&word, end); n++) {
            if (word_is(word, verbs) && (n == 0 || word.text[word.len] == '(')) {
                follow_modules(s, word.text + word.len, end, weight);
                break;
            }
        }
    }
}

/* Whether the longer ends in the shorter, from a slash on: tools print paths from many places. */
static bool same_place(struct word given, const char *path)
{
    size_t len = strlen(path), shared = MIN(len, given.len);
    const char *a = given.text + given.len - shared, *b = path + len - shared;
    return !memcmp(a, b, shared) && (a == given.text || a[-1] == '/') &&
           (b == path || b[-1] == '/');
}

static size_t line_number_after(const char *text)
{
    const char *digits = text_after(text, "\", line ");
    digits = digits ? digits : text + (*text == ':' || *text == '(');
    return isdigit((unsigned char)*digits) ? strtoul(digits, NULL, 10) : 0;
}

static void follow_path(struct seeker *s, struct word path)
{
    const char *end = path.text + path.len, *slash = memrchr(path.text, '/', path.len);
    if (*path.text == '/' &&
        !memmem(path.text, path.len, WORKSPACE_PREFIX, strlen(WORKSPACE_PREFIX)))
        return;
    path.text += *path.text == '.' && slash ? strspn(path.text, "./") : 0;
    path.len = path.text < end ? (size_t)(end - path.text) : 0;
    const char *base = slash ? slash + 1 : path.text,
               *dot = memchr(base, '.', (size_t)(end - base));
    const struct name *all;
    size_t line = line_number_after(end);
    size_t count =
        dot ? name_index_find(&s->names.stems, (struct word){ base, (size_t)(dot - base) }, &all)
            : 0;
    for (size_t i = 0; i < count; i++) {
        const struct file *file = all[i].file;
        if (!same_place(path, file->path))
            continue;
        add_head(s, file, NAMED);
        const char *start = lines_on(file->data, line - MIN(line, LINES_BEFORE + 1));
        if (line && *start)
            add_spot(s, file, start, lines_on(start, LINES_BEFORE + 1 + LINES_AFTER), AT_LINE);
        else /* all of it is suspect, as is a script that only tells its exit status */
            add_spot(s, file, file->data, file->data + file->len, NAMED * BY_IMPORT);
    }
}

static void follow_clues(struct seeker *s, const char *clues)
{
    static const char breaks[] = " \t\r\n\"'`:;,()[]<>=";
    for (const char *at = clues; *(at += strspn(at, breaks));) {
        struct word token = { at, strcspn(at, breaks) };
        at += token.len;
        follow_path(s, token);
        if (memchr(token.text, '.', token.len) && !memchr(token.text, '/', token.len))
            follow_modules(s, token.text, at, NAMED * BY_IMPORT);
    }
    follow_names(s, clues, clues + strlen(clues), NULL, NAMED);
}

/* Moves the weightiest spot that is not yet followed to the front of those. */
static struct spot take_next(struct seeker *s)
{
    struct spot *next = &s->found->spots[s->followed++], *best = next;
    for (struct spot *spot = next; spot < s->found->spots + s->found->count; spot++)
        best = spot->weight > best->weight ? spot : best;
    struct spot taken = *best;
    *best = *next;
    return *next = taken;
}

static bool is_first_in_file(const struct seeker *s, const struct file *file)
{
    for (size_t i = 0; i + 1 < s->followed; i++)
        if (s->found->spots[i].file == file)
            return false;
    return true;
}

void relevance_find(const struct task *task, const char *clues, struct relevance *ret)
{
    struct seeker s = { .found = ret };
    ret->count = 0;
    name_index_build(&s.names, task);
    follow_clues(&s, clues);
    while (s.followed < ret->count) {
        struct spot spot = take_next(&s);
        const char *text = spot.file->data;
        follow_names(&s, text + spot.start, text + spot.end, spot.file, spot.weight * BY_CALL);
        if (is_first_in_file(&s, spot.file)) {
            add_head(&s, spot.file, spot.weight * BY_IMPORT);
            follow_imports(&s, spot.file, spot.weight * BY_IMPORT);
        }
    }
    name_index_done(&s.names);
}
