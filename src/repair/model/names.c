#include "repair/model/names.h"

#include "base/text.h"

#include <ctype.h>

#define SCANNED_MAX (64 * MIB)
#define NAMES_MAX 1000000
#define LINE_READ_MAX 400 /* longer lines are generated */

static bool in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (c & 0x80);
}

bool word_next(struct word *word, const char *end)
{
    const char *at = word->text + word->len;
    while (at < end && !in_word(*at))
        at++;
    *word = (struct word){ at };
    while (at + word->len < end && in_word(at[word->len]))
        word->len++;
    return word->len;
}

static int compare_words(struct word a, struct word b)
{
    return a.len != b.len ? (a.len < b.len ? -1 : 1) : memcmp(a.text, b.text, a.len);
}

bool word_is(struct word word, const char *const *list)
{
    for (; *list; list++)
        if (!compare_words(word, (struct word){ *list, strlen(*list) }))
            return true;
    return false;
}

static struct word ending(const struct file *file)
{
    const char *dot = strrchr(basename(file->path), '.');
    return dot ? (struct word){ dot + 1, strlen(dot + 1) } : (struct word){ "" };
}

bool is_source(const struct file *file)
{
    static const char *const endings[] = {
        "py",     "js",  "mjs",   "cjs", "jsx", "ts",  "mts", "cts",   "tsx", "vue",
        "svelte", "c",   "h",     "cc",  "cpp", "cxx", "hh",  "hpp",   "go",  "rs",
        "java",   "kt",  "scala", "cs",  "rb",  "php", "lua", "swift", "pl",  "pm",
        "sh",     "zig", "dart",  "ex",  "exs", "hs",  NULL,
    };
    return word_is(ending(file), endings);
}

bool fit_to_show(const struct file *file)
{
    static const char *const secret[] = {
        "env", "pem", "key", "p12", "npmrc", "netrc", "pypirc", "tfvars", "git-credentials", NULL
    };
    const char *base = basename(file->path);
    return !file->link && file->len <= PATCHABLE_SIZE_MAX && !word_is(ending(file), secret) &&
           !text_after(base, ".env") && (!text_after(base, "id_") || is_source(file)) &&
           !strstr(file->path, "node_modules/") && !strstr(file->path, "site-packages/") &&
           !memchr(file->data, '\0', file->len);
}

static void add_name(struct buf *list, struct word word, const struct file *file)
{
    buf_add(list, &(struct name){ word, file }, sizeof(struct name));
}

static void add_stems(struct buf *list, const struct file *file)
{
    static const char *const fronts[] = { "__init__", "index", "mod", NULL };
    const char *base = basename(file->path), *folder = base - (base > file->path);
    struct word stem = { base, strcspn(base, ".") };
    add_name(list, stem, file);
    if (base == file->path || !word_is(stem, fronts))
        return;
    while (folder > file->path && folder[-1] != '/')
        folder--;
    add_name(list, (struct word){ folder, (size_t)(base - 1 - folder) }, file);
}

/* What the line defines; it has no length if there is nothing. */
static struct word defined_by(const char *line, const char *end)
{
    static const char *const anywhere[] = { "def", "class", "function", "fn",     "func",
                                            "sub", "trait", "define",   "module", NULL };
    static const char *const at_top[] = { "const", "let", "var", "type", "interface", NULL };
    static const char *const control[] = { "if",    "for",    "while", "switch", "catch",
                                           "match", "return", "else",  "func",   NULL };
    while (end > line && isspace((unsigned char)end[-1]))
        end--;
    bool top = !isspace((unsigned char)*line);
    for (struct word w = { line }, last = { "" }; word_next(&w, end); last = w) {
        const char *after = w.text + w.len + strspn(w.text + w.len, " ");
        bool follows = last.len && w.text == last.text + last.len + 1 && w.text[-1] == ' ';
        if (follows && (word_is(last, anywhere) || (top && word_is(last, at_top))))
            return w;
        if (*after == '=')
            return top && after[1] != '=' ? w : (struct word){ 0 };
        if (*after == '(' && !word_is(w, control))
            return (top ? end[-1] != ';'
                        : end[-1] == '{' && !memchr(line, '.', (size_t)(after - line)))
                       ? w
                       : (struct word){ 0 };
        if (*after == '(' && !top)
            break;
    }
    return (struct word){ 0 };
}

static void add_definitions(struct buf *list, const struct file *file)
{
    for (const char *line = file->data, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        struct word word = end - line <= LINE_READ_MAX ? defined_by(line, end) : (struct word){ 0 };
        if (word.len)
            add_name(list, word, file);
    }
}

static int compare_names(const void *a, const void *b)
{
    const struct name *x = a, *y = b;
    int order = compare_words(x->word, y->word);
    return order ? order : (x->file > y->file) - (x->file < y->file);
}

static void sort(struct buf *list)
{
    if (list->len)
        qsort(list->data, list->len / sizeof(struct name), sizeof(struct name), compare_names);
}

void name_index_build(struct name_index *names, const struct task *task)
{
    names->stems.limit = names->definitions.limit = NAMES_MAX * sizeof(struct name);
    size_t scanned = 0;
    for (size_t i = 0; i < task->files.count; i++) {
        const struct file *file = &task->files.items[i];
        if (!fit_to_show(file))
            continue;
        add_stems(&names->stems, file);
        if (is_source(file) && (scanned += file->len) <= SCANNED_MAX)
            add_definitions(&names->definitions, file);
    }
    sort(&names->stems);
    sort(&names->definitions);
}

void name_index_done(struct name_index *names)
{
    buf_done(&names->stems);
    buf_done(&names->definitions);
}

/* How many entries sort before `word`, or with `inclusive`, not after it. */
static size_t rank(const struct name *items, size_t count, struct word word, bool inclusive)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (compare_words(items[middle].word, word) < inclusive)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

size_t name_index_find(const struct buf *list, struct word word, const struct name **ret)
{
    const struct name *items = (const struct name *)buf_str(list);
    size_t count = list->len / sizeof(*items), first = rank(items, count, word, false);
    *ret = items + first;
    return rank(items, count, word, true) - first;
}
