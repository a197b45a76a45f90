#include "base/text.h"
#include "code/internal.h"

extern const struct embedded_file kernel_files[], parser_files[];

/* Each is given the length of the source, and must read no further. */
#define LOAD_PYTHON                                                                                \
    "import sys; requests = open(7, 'rb'); "                                                       \
    "exec(compile(requests.read(int(sys.argv.pop()) + 1)[:-1], '<kernel>', 'exec'))"
#define LOAD_NODE(language)                                                                        \
    "{ const text = Buffer.alloc(+process.argv.pop() + 1); "                                       \
    "for (let at = 0; at < text.length;) "                                                         \
    "at += fs.readSync(7, text, at, text.length - at) || process.exit(1); "                        \
    "const kernel = {}, source = text.toString().slice(0, -1); "                                   \
    "vm.compileFunction(source, ['exports', 'require'], { filename: '<kernel>' })"                 \
    "(kernel, require); kernel.serve('" language "', (name, options) => import(name, options)) }"
#define LOAD_BASH "read -r -N \"$0\" -u 7 && eval \"$REPLY\""

/* clang-format off */
const struct language languages[] = {
    { "python", "py", "python3", "-c", LOAD_PYTHON,
      { "kernel.py", "bothy_display.py", "bothy_shells.py", "bothy_figures.py", "bothy_charts.py" },
      .always_listed = true },
    { "javascript", "js", "node", "-e", LOAD_NODE("js"), { "kernel.cjs", "parsers.cjs" },
      .always_listed = true },
    { "typescript", "ts", "node", "-e", LOAD_NODE("ts"), { "kernel.cjs", "parsers.cjs" } },
    { "bash", "sh", "bash", "-c", LOAD_BASH, { "kernel.sh" } },
    { 0 },
};
/* clang-format on */

int language_find(const char *name, const struct language **ret, struct error *err)
{
    for (const struct language *each = languages; each->name; each++) {
        if (!name || streq(name, each->name) || streq(name, each->alias)) {
            *ret = each;
            return 0;
        }
    }
    return error_set(err, EINVAL,
                     "language must be python, javascript, typescript or bash, not \"%.40s\"",
                     name);
}

/* Empty for the parsers of a build without npm. */
static size_t add_file(struct buf *out, const char *name)
{
    const struct embedded_file *const tables[] = { kernel_files, parser_files };
    size_t len = 0;
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        for (const struct embedded_file *file = tables[i]; file->name; file++)
            if (streq(file->name, name))
                buf_add(out, file->data, len = file->len);
    buf_addc(out, '\0');
    return len;
}

size_t language_write_files(const struct language *language, struct buf *out)
{
    size_t len = add_file(out, language->files[0]);
    for (const char *const *name = language->files + 1; *name; name++) {
        buf_add(out, *name, strlen(*name) + 1);
        add_file(out, *name);
    }
    buf_addc(out, '\0');
    return len;
}
