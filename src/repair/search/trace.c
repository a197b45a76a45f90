#include "repair/search/trace.h"

#include "base/text.h"
#include "repair/search/instrument.h"
#include "repair/search/rig.h"

#define PROBES_MAX (1 << 21)
#define CASES_TRACED_MAX 16 /* that fail, and as many that pass */
#define TEST_MACROS "TEST, TEST_F, TEST_CASE, START_TEST, Test, CTEST, UTEST"

/* A statement of a test. */
struct context {
    uint32_t test; /* the context that stands for the whole test */
    bool failing;  /* in that one */
    bool cited;
    bool counted;
};

struct sighting {
    uint32_t probe, context, test;
};

struct tracing {
    const struct task *task;
    const struct clues *clues;
    struct files probed;
    json_t *uses; /* how often C's test files have each name */
    struct context *contexts;
    uint32_t probe_count, context_count; /* neither uses 0 */
    size_t bytes;
    struct buf sightings;
};

static void tracing_done(struct tracing *t)
{
    files_done(&t->probed);
    json_done(&t->uses);
    free(t->contexts);
    buf_done(&t->sightings);
}

void trace_done(struct trace *trace)
{
    free(trace->first);
    free(trace->tallies);
    *trace = (struct trace){ 0 };
}

const struct dialect *editable_dialect(const struct file *file)
{
    return file->len <= EDITED_FILE_MAX && !file->link ? dialect_of(file->path) : NULL;
}

static const struct dialect *traced_dialect(const struct tracing *t, const struct file *file)
{
    const struct dialect *dialect = editable_dialect(file);
    return dialect && dialect->tracer && t->bytes < TRACED_BYTES_MAX &&
                   MAX(t->probe_count, t->context_count) + file->len < PROBES_MAX
               ? dialect
               : NULL;
}

static bool is_test_file(const struct tracing *t, const struct file *file)
{
    return t->task->oracle == ORACLE_TESTS && traced_dialect(t, file) &&
           (strcasestr(file->path, "test") || strcasestr(file->path, "spec")) &&
           !strstr(file->path, "node_modules/") && !task_patchable(t->task, file->path);
}

int function_label(const struct source *source, int statement)
{
    const struct statement *s = &source->statements[statement];
    if (s->kind != STATEMENT_FUNCTION)
        return NONE;
    for (int at = s->first; at < s->last; at = token_skip(source, at)) {
        if (token_is(source, at, "def, function") && token_at(source, at + 1)->kind == TOKEN_NAME)
            return at + 1;
        if (source->dialect->indented || !token_is(source, at, "("))
            continue;
        enum token_kind argument = token_at(source, at + 1)->kind;
        if (argument == TOKEN_STRING || argument == TOKEN_TEXT)
            return at + 1;
        if (token_at(source, at - 1)->kind == TOKEN_NAME)
            return at - 1;
    }
    return NONE;
}

/* The function around a statement that is a test: the innermost with a title, or the outermost. */
static int test_around(const struct source *source, int statement)
{
    int test = NONE;
    while ((statement = source->statements[statement].parent) != NONE) {
        if (source->statements[statement].kind != STATEMENT_FUNCTION)
            continue;
        test = statement;
        enum token_kind label = token_at(source, function_label(source, test))->kind;
        if (label == TOKEN_STRING || label == TOKEN_TEXT)
            break;
    }
    return test;
}

static json_int_t uses_of(const struct tracing *t, struct span name)
{
    return json_integer_value(json_object_getn(t->uses, name.text, name.len));
}

static int count_uses(struct tracing *t, const struct file *file, struct error *err)
{
    cleanup(source_done) struct source source = { 0 };
    if (source_outline(dialect_of(file->path), (struct span){ file->data, file->len }, &source,
                       err) < 0)
        return error_code(err);
    for (int at = 0; at < source.token_count; at++) {
        struct span name = token_text(&source, at);
        if (source.tokens[at].kind == TOKEN_NAME &&
            json_object_setn_new_nocheck(t->uses, name.text, name.len,
                                         json_integer(uses_of(t, name) + 1)) < 0)
            return error_memory(err);
    }
    return 0;
}

/* What a helper executes belongs to the test that called it. */
static bool is_helper(const struct tracing *t, const struct source *source, int function)
{
    int label = function_label(source, function), first = source->statements[function].first;
    struct span name = token_text(source, label);
    bool named_as_test = name.len > 4 && strncasecmp(name.text, "test", 4) == 0;
    if (source->dialect->typed) /* a test is named where it is declared, defined and run */
        return !token_is(source, label, TEST_MACROS) && uses_of(t, name) > 2 + named_as_test;
    if (token_is(source, label - 1, "def, function"))
        return !named_as_test;
    return token_is(source, first, source->dialect->declarators);
}

static bool is_mentioned(const struct tracing *t, const struct source *source, int function)
{
    int label = function_label(source, function);
    struct span text = token_text(source, label);
    if (token_at(source, label)->kind == TOKEN_STRING && text.len > 2)
        text = (struct span){ text.text + 1, text.len - 2 };
    return clues_mention(t->clues, text);
}

static void number_tests(struct tracing *t, const struct file *file, const struct source *source,
                         int32_t *numbers)
{
    struct context *contexts = t->contexts + t->context_count;
    for (int i = 0; i < source->statement_count; i++) {
        int test = test_around(source, i);
        contexts[i].failing = is_mentioned(t, source, i);
        if (test == NONE || is_helper(t, source, test))
            continue;
        contexts[i].test = t->context_count + (uint32_t)test;
        numbers[i] = -(int32_t)t->context_count - i;
    }
    for (size_t i = 0; i < t->clues->count; i++) {
        const struct citation *citation = &t->clues->citations[i];
        int cited = !*citation->path || citation_names(citation, file->path)
                        ? statement_at_line(source, citation->line)
                        : NONE;
        if (cited != NONE && contexts[cited].test)
            contexts[cited].cited = t->contexts[contexts[cited].test].failing = true;
    }
    t->context_count += (uint32_t)source->statement_count;
}

static int add_file(struct tracing *t, const struct file *file, bool is_test, struct error *err)
{
    cleanup(source_done) struct source source = { 0 };
    if (source_outline(dialect_of(file->path), (struct span){ file->data, file->len }, &source,
                       err) < 0)
        return error_code(err);
    cleanup(mem_done) int32_t *numbers =
        calloc((size_t)source.statement_count + 1, sizeof(*numbers));
    if (!numbers)
        return error_memory(err);
    if (is_test)
        number_tests(t, file, &source, numbers);
    for (int i = 0; !is_test && i < source.statement_count; i++)
        numbers[i] = (int32_t)t->probe_count++;

    cleanup(buf_done) struct buf text = { .limit = INSTRUMENTED_MAX };
    instrument_traced(&source, numbers, RUNNERS_DIR, &text);
    t->bytes += file->len;
    return text.error ? 0 : files_put(&t->probed, file->path, buf_str(&text), text.len, err);
}

static int add_tests(struct tracing *t, struct error *err)
{
    const struct files *files = &t->task->files;
    size_t bytes = 0;
    for (const struct file *file = files->items; file < files->items + files->count; file++)
        if (is_test_file(t, file) && dialect_of(file->path)->typed &&
            (bytes += file->len) < TRACED_BYTES_MAX && count_uses(t, file, err) < 0)
            return error_code(err);
    for (const struct file *file = files->items; file < files->items + files->count; file++)
        if (is_test_file(t, file) && add_file(t, file, true, err) < 0)
            return error_code(err);
    return 0;
}

static int add_program(struct tracing *t, const struct files *changes, struct trace *trace,
                       struct error *err)
{
    if (files_copy(changes, &t->probed, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < t->task->patchable_count; i++) {
        const struct file *file = t->task->patchable[i];
        file = files_find(changes, file->path) ?: file;
        if (!traced_dialect(t, file))
            continue;
        trace->first[i] = t->probe_count;
        if (add_file(t, file, false, err) < 0)
            return error_code(err);
    }
    t->bytes = 0; /* the tests have as much again */
    return 0;
}

/* `whose` is the context of all that is there, or 0 to take the log's word. */
static int read_log(struct tracing *t, struct rig *rig, uint32_t whose, struct error *err)
{
    cleanup(buf_done) struct buf log = { .limit = TRACE_MAX };
    if (rig_take_trace(rig, &log, err) < 0)
        return error_code(err);
    struct span rest = { log.data, log.len };
    for (struct span line; lines_next(&rest, &line);) {
        char *end;
        unsigned long logged = strtoul(line.text, &end, 10), probe = strtoul(end, NULL, 10);
        if (logged >= t->context_count || probe == 0 || probe >= t->probe_count)
            continue;
        uint32_t context = whose ?: (uint32_t)logged;
        struct sighting sighting = { (uint32_t)probe, context, t->contexts[context].test };
        buf_add(&t->sightings, &sighting, sizeof(sighting));
    }
    return 0;
}

static int run_cases(struct tracing *t, struct rig *rig, const struct evaluation *evaluation,
                     int64_t limit_ms, struct error *err)
{
    const struct task *task = t->task;
    size_t counts[2] = { 0 };
    if (rig_run(rig, task->build, NULL, deadline_left(rig->run->deadline) / 2 + 1, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < evaluation->total; i++) {
        const struct check *check = &task->public.items[i];
        const struct outcome *outcome = &evaluation->outcomes[i];
        bool failing = !check_passes(check, outcome, task->tolerance);
        bool hangs = outcome->kind == OUTCOME_TIMED_OUT;
        if (counts[failing]++ >= (hangs ? 2 : CASES_TRACED_MAX))
            continue;
        uint32_t context = t->context_count++;
        t->contexts[context] = (struct context){ .test = context, .failing = failing };
        if (rig_run(rig, task->command, check->args, hangs ? limit_ms / 4 : limit_ms, err) < 0 ||
            read_log(t, rig, context, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int by_probe_and_test(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;
    uint64_t x = (uint64_t)a->probe << 32 | a->test, y = (uint64_t)b->probe << 32 | b->test;
    return (x > y) - (x < y);
}

static void tally_up(struct tracing *t, struct trace *trace)
{
    struct sighting *all = (void *)t->sightings.data;
    size_t count = t->sightings.len / sizeof(*all);
    trace->ran = count > 0;
    if (!trace->ran)
        return;

    /* A crash or an endless loop names no test, and ends the run. */
    trace->guessed = true;
    for (size_t i = 0; i < count; i++)
        trace->guessed &= !t->contexts[all[i].test].failing;
    t->contexts[all[count - 1].test].failing |= trace->guessed;

    qsort(all, count, sizeof(*all), by_probe_and_test);
    for (size_t i = 0; i < count; i++) {
        struct tally *tally = &trace->tallies[all[i].probe];
        struct context *test = &t->contexts[all[i].test];
        tally->executed = true;
        tally->at_failure |= t->contexts[all[i].context].cited;
        trace->has_failure |= tally->at_failure;
        if (i > 0 && by_probe_and_test(&all[i - 1], &all[i]) == 0)
            continue;
        ++*(test->failing ? &tally->failing : &tally->passing);
        trace->failing += test->failing && !test->counted;
        test->counted = true;
    }
}

int trace_take(const struct run *run, const struct task *task, const struct version *version,
               const struct clues *clues, int64_t limit_ms, struct trace *ret, struct error *err)
{
    cleanup(tracing_done) struct tracing t = {
        .task = task,
        .clues = clues,
        .uses = json_object(),
        .contexts = calloc(PROBES_MAX, sizeof(*t.contexts)),
        .probe_count = 1,
        .context_count = 1,
        .sightings.limit = 2 * TRACE_MAX,
    };
    *ret = (struct trace){ .first = calloc(task->patchable_count + 1, sizeof(*ret->first)) };
    if (!t.uses || !t.contexts || !ret->first)
        return error_memory(err);
    if (add_program(&t, &version->changes, ret, err) < 0 || add_tests(&t, err) < 0)
        return error_code(err);
    if (t.probe_count == 1)
        return 0;
    if (!(ret->tallies = calloc(t.probe_count, sizeof(*ret->tallies))))
        return error_memory(err);

    cleanup(rig_done) struct rig rig = { 0 };
    int r = rig_open(run, task, &t.probed, &rig, err);
    if (r >= 0 && task->oracle == ORACLE_COMMAND)
        r = run_cases(&t, &rig, version->evaluation, limit_ms, err);
    else if (r >= 0 && (r = rig_run(&rig, task->command, NULL, limit_ms, err)) >= 0)
        r = read_log(&t, &rig, 0, err);
    tally_up(&t, ret);
    return r;
}
