#include "app/errors.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define LINE_SIZE (APP_ERROR_LINE_MAX + 1)
#define MATCH_STEPS_MAX 20000
#define GROUPS 3
#define HEADING_REACH 5 /* Node names the file, shows the line, and then gives the error */

/* Up to KINDS, each begins an error, and the first that matches wins. Group 1 is the message. */
enum pattern {
    BROWSER,
    PYTHON,
    VITE,
    COMPILER,
    NODE,
    PANIC,
    KINDS,
    SUSPECT = KINDS, /* a quick test that all of those pass */
    SEQUEL,
    PYTHON_PLACE,
    PLACE,
    HEADING,
    LIBRARY,
    COLOUR,
    NOISE,
    PATTERNS
};

static const char *const kind_names[KINDS] = { "browser",  "python", "vite",
                                               "compiler", "node",   "panic" };

static const char *const sources[PATTERNS] = {
    [BROWSER] = "^Browser error: (.*)", /* as the servers in starters/ pass one on */
    [PYTHON] = "Traceback \\(most recent call last\\):$|^  File \"[^\"]+\", line \\d+",
    [VITE] = "\\[vite\\] (?:\\(\\w+\\) )?((?:Internal server error|Pre-transform error|Error).*)",
    [COMPILER] =
        ("(?|\\.\\w+(?::\\d+(?::\\d+)?|\\(\\d+,\\d+\\))(?::| -) ((?i:(?:fatal )?error)\\b.*)"
         "|^\\S+\\.go:\\d+:\\d+: (.*)|^(error\\[E\\d+\\]: .*)|^(?:\u2718|X) \\[ERROR\\] (.*))"),
    [NODE] = "(?:^|\\s)((?:[A-Z]\\w*)?(?:Error|Exception)(?: \\[\\w+\\])?: .*|FATAL ERROR: .*)",
    [PANIC] = "^(panic: .*|thread '.*' panicked at .*)",
    [SUSPECT] = "rror|RROR|xception|Traceback|File \"|panic|\\.go:",
    [SEQUEL] = "^(?:\\s|$|- |Require stack:|\\d+ +\\|)",
    [PYTHON_PLACE] = "^  File \"([^\"]+)\", line (\\d+)",
    [PLACE] = "(?:^|[\\s(])(?:file://)?([^\\s():'\"]+\\.[a-z]\\w*)(?:\\?[\\w=]*)?[:(](\\d+)",
    [HEADING] = "^(?:file://)?(/\\S+):(\\d+)$",
    [LIBRARY] = "node_modules/|-packages/|/lib/python|^<",
    [COLOUR] = "\\e\\[[0-?]*[ -/]*[@-~]|\\e\\][^\\a\\e]*(?:\\a|\\e\\\\)|[\\x00-\\x08\\x0b-\\x1f]",
    [NOISE] = ("\\d{4}[-/]\\d\\d[-/]\\d\\dT?|\\d\\d?:\\d\\d:\\d\\d(?:[.,]\\d+)?(?: ?[AP]M)?"
               "|0x[[:xdigit:]]+|[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"
               "|(?:\\d+\\.){3}\\d+(?::\\d+|', \\d+)?|::1\\]?:\\d+|\\b\\d{10,}(?:\\.\\d+)?"
               "|\\b\\d+(?:\\.\\d+)? ?[mn]?s\\b| \\(x\\d+\\)$"),
};

static pcre2_code *patterns[PATTERNS];
static pcre2_match_context *limits; /* NULL unless all is ready */

static void compile_patterns(void)
{
    int code;
    size_t offset;
    for (int i = 0; i < PATTERNS; i++)
        if (!(patterns[i] = pcre2_compile((PCRE2_SPTR)sources[i], PCRE2_ZERO_TERMINATED, 0, &code,
                                          &offset, NULL)))
            return;
    if ((limits = pcre2_match_context_create(NULL)))
        pcre2_set_match_limit(limits, MATCH_STEPS_MAX);
}

struct place {
    char file[LINE_SIZE];
    uint64_t line;
};

struct scan {
    const char *at, *end; /* the current line, and the end of the last */
    const char *next;
    char line[LINE_SIZE]; /* without colours */
    pcre2_match_data *match;
    struct place heading;
    int heading_age;
};

struct finding {
    enum pattern kind;
    char message[LINE_SIZE];
    struct place place;
    struct buf detail;
};

static void scan_done(struct scan *scan)
{
    pcre2_match_data_free(scan->match);
}

static void finding_done(struct finding *finding)
{
    buf_done(&finding->detail);
}

static bool matches(struct scan *scan, enum pattern pattern, const char *text)
{
    return pcre2_match(patterns[pattern], (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0,
                       scan->match, limits) >= 0;
}

/* Of the latest match. */
static void copy_group(struct scan *scan, uint32_t group, char ret[static LINE_SIZE])
{
    size_t size = LINE_SIZE;
    if (pcre2_substring_copy_bynumber(scan->match, group, (PCRE2_UCHAR *)ret, &size) < 0)
        *ret = '\0';
}

static void strip(struct scan *scan, enum pattern pattern, const char *text, size_t len,
                  char ret[static LINE_SIZE])
{
    size_t size = LINE_SIZE;
    len = MIN(len, APP_ERROR_LINE_MAX);
    if (pcre2_substitute(patterns[pattern], (PCRE2_SPTR)text, len, 0, PCRE2_SUBSTITUTE_GLOBAL,
                         scan->match, limits, (PCRE2_SPTR) "", 0, (PCRE2_UCHAR *)ret, &size) < 0)
        text_format(ret, LINE_SIZE, "%.*s", (int)len, text);
}

/* Moves on to the next line. At the end, `at` is `end`. */
static bool advance(struct scan *scan)
{
    scan->at = scan->next;
    if (scan->at == scan->end)
        return false;
    const char *newline = memchr(scan->at, '\n', (size_t)(scan->end - scan->at));
    scan->next = newline ? newline + 1 : scan->end;
    strip(scan, COLOUR, scan->at, (size_t)(scan->next - scan->at) - !!newline, scan->line);
    scan->heading_age++;
    return true;
}

/* Leaves `ret` alone if the line names no place, or one in a library. */
static bool read_place(struct scan *scan, enum pattern pattern, struct place *ret)
{
    struct place place;
    char number[LINE_SIZE];
    if (!matches(scan, pattern, scan->line))
        return false;
    copy_group(scan, 1, place.file);
    copy_group(scan, 2, number);
    if (!text_to_u64(number, INT32_MAX, &place.line) || matches(scan, LIBRARY, place.file))
        return false;
    *ret = place;
    return true;
}

static void add_detail(struct finding *finding, const char *line)
{
    struct buf *detail = &finding->detail;
    size_t len = strlen(line) + 1;
    if (finding->kind == PYTHON && detail->len + len > detail->limit) /* its end says most */
        buf_drop(detail, detail->len + len - detail->limit);
    if (detail->len + len <= detail->limit && len > 1)
        buf_addf(detail, "%s\n", line);
}

/* Returns whether it came to the line that ends it. */
static bool read_traceback(struct scan *scan, struct finding *finding)
{
    do {
        add_detail(finding, scan->line);
        read_place(scan, PYTHON_PLACE, &finding->place);
        if (!advance(scan))
            return false;
    } while (*scan->line == ' ' || !*scan->line);
    add_detail(finding, scan->line);
    text_copy(finding->message, LINE_SIZE, scan->line);
    advance(scan);
    return true;
}

static bool belongs(struct scan *scan, const struct finding *finding)
{
    if (matches(scan, COMPILER, scan->line)) /* Vite quotes the compiler */
        return finding->kind == VITE;
    return matches(scan, SEQUEL, scan->line) && !matches(scan, PYTHON, scan->line);
}

static void read_report(struct scan *scan, struct finding *finding)
{
    copy_group(scan, 1, finding->message);
    if (finding->kind == NODE && scan->heading_age <= HEADING_REACH)
        finding->place = scan->heading;
    do {
        add_detail(finding, scan->line);
        if (!*finding->place.file)
            read_place(scan, PLACE, &finding->place);
    } while (advance(scan) && belongs(scan, finding));
}

static json_t *lossy(const char *text)
{
    return json_lossy(text, strlen(text));
}

static int count_in(json_t *errors, struct scan *scan, const struct finding *finding,
                    struct error *err)
{
    const struct place *place = &finding->place;
    char gist[LINE_SIZE], id[17];
    strip(scan, NOISE, finding->message, strlen(finding->message), gist);
    uint64_t hash = hash_mix(HASH_START, gist, strlen(gist) + 1);
    hash = hash_mix(hash, place->file, strlen(place->file));
    text_format(id, sizeof(id), "%016llx",
                (unsigned long long)hash_mix(hash, &place->line, sizeof(place->line)));

    size_t at = 0;
    while (at < json_array_size(errors) && !streq(json_text(json_array_get(errors, at), "id"), id))
        at++;
    const json_t *old = json_array_get(errors, at);
    cleanup(json_done) json_t *now = json_timestamp(clock_wall_ms());
    /* clang-format off */
    json_t *entry = json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:I, s:O, s:O}",
        "id", id,
        "kind", kind_names[finding->kind],
        "message", lossy(finding->message),
        "file", *place->file ? lossy(place->file) : json_null(),
        "line", *place->file ? json_integer((json_int_t)place->line) : json_null(),
        "detail", lossy(buf_str(&finding->detail)),
        "count", json_int(old, "count") + 1,
        "first_at", old ? json_object_get(old, "first_at") : now,
        "last_at", now);
    /* clang-format on */
    if (old || at == APP_ERRORS_MAX)
        json_array_remove(errors, old ? at : 0);
    return json_array_append_new(errors, entry) < 0 ? error_memory(err) : 0;
}

static enum pattern kind_of_line(struct scan *scan)
{
    enum pattern kind = matches(scan, SUSPECT, scan->line) ? 0 : KINDS;
    while (kind < KINDS && !matches(scan, kind, scan->line))
        kind++;
    return kind;
}

ssize_t errors_gather(json_t *errors, const char *text, size_t len, bool whole, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile_patterns);
    while (!whole && len > 0 && text[len - 1] != '\n')
        len--;
    cleanup(scan_done) struct scan scan = {
        .next = text,
        .end = text + len,
        .match = pcre2_match_data_create(GROUPS, NULL),
    };
    if (!limits || !scan.match)
        return error_memory(err);
    for (advance(&scan); scan.at < scan.end;) {
        enum pattern kind = kind_of_line(&scan);
        if (kind == KINDS) {
            if (read_place(&scan, HEADING, &scan.heading))
                scan.heading_age = 0;
            advance(&scan);
            continue;
        }
        const char *start = scan.at;
        cleanup(finding_done) struct finding finding = { kind,
                                                         .detail.limit = APP_ERROR_DETAIL_MAX };
        if (kind != PYTHON)
            read_report(&scan, &finding);
        else if (!read_traceback(&scan, &finding))
            return whole ? (ssize_t)len : start - text;
        if (count_in(errors, &scan, &finding, err) < 0)
            return error_code(err);
    }
    return (ssize_t)len;
}
