#include "agent/history.h"

#include "agent/digest.h"
#include "base/text.h"

#define NONE SIZE_MAX
#define BYTES_PER_TOKEN 3 /* prose has 4, but code and output have fewer */
#define IMAGE_TOKENS 1600
#define IMAGES_MAX 20 /* past this, Anthropic takes only small ones */
#define IMAGE_BYTES_MAX (24 * MIB)
#define DIGEST_LEAST 512

#define IMAGE_DROPPED "[An earlier image, no longer shown.]"
#define UNANSWERED                                                                                 \
    "The turn ended before this call had a result. It may not have run, or only in part."

enum entry_kind {
    PROMPT,
    REPLY,
    NOTICE, /* which may come between a reply and its results, and is told after them */
    RESULT,
    COMPACTED,
    REWOUND,
    CLEARED,
    ENTRY_KINDS
};

static const char *const event_types[ENTRY_KINDS] = {
    "prompt", "reply", "recovered", "tool_result", "compacted", "rewound", "cleared",
};

/* Entries are a tree, because a rewind may go to what an earlier rewind left behind. The
 * conversation is the path from the newest to its root. */
struct history_entry {
    enum entry_kind kind;
    int64_t number, turn;
    size_t parent;
    json_t *value; /* a message; for COMPACTED, the event's data */
    int64_t tokens;
};

void history_done(struct history *history)
{
    for (size_t i = 0; i < history->count; i++)
        json_decref(history->entries[i].value);
    free(history->entries);
    *history = (struct history){ 0 };
}

static bool is_image(const json_t *part)
{
    return streq(json_text(part, "type"), "image") && json_object_get(part, "data");
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth that jansson parses */
static size_t weight_of(const json_t *value)
{
    const char *key;
    const json_t *inner;
    size_t bytes = 4 + json_string_length(value);
    if (is_image(value))
        return (size_t)IMAGE_TOKENS * BYTES_PER_TOKEN;
    json_object_foreach((json_t *)value, key, inner)
        bytes += strlen(key) + weight_of(inner);
    for (size_t i = 0; i < json_array_size(value); i++)
        bytes += weight_of(json_array_get(value, i));
    return bytes;
}

int64_t history_tokens(const json_t *value)
{
    return (int64_t)(weight_of(value) / BYTES_PER_TOKEN);
}

/* ---- Events. */

static enum entry_kind kind_of(const char *type)
{
    enum entry_kind kind = PROMPT;
    while (kind < ENTRY_KINDS && !streq(type, event_types[kind]))
        kind++;
    return kind;
}

bool history_wants(const char *type)
{
    return kind_of(type) != ENTRY_KINDS;
}

static json_t *user_message(const json_t *text)
{
    return json_pack("{ss s[{ss sO}]}", "role", "user", "content", "type", "text", "text", text);
}

static json_t *value_of(enum entry_kind kind, const json_t *data)
{
    json_t *content = json_object_get(data, "content");
    switch (kind) {
    case PROMPT:
        return json_array_size(content) ? json_pack("{sssO}", "role", "user", "content", content)
                                        : user_message(json_object_get(data, "text"));
    case NOTICE:
        return user_message(json_object_get(data, "text"));
    case REPLY:
        return json_incref(json_object_get(data, "message"));
    case RESULT:
        return json_pack("{ss ss ss sO sb}", "role", "tool", "call", json_text(data, "call"),
                         "name", json_text(data, "tool"), "content", content, "failed",
                         json_flag(data, "failed"));
    default:
        return json_incref((json_t *)data);
    }
}

int history_add(struct history *history, int64_t number, const char *type, const json_t *data,
                struct error *err)
{
    enum entry_kind kind = kind_of(type);
    if (kind == ENTRY_KINDS)
        return 0;
    if (history->count == history->capacity) {
        size_t capacity = MAX(64, 2 * history->capacity);
        struct history_entry *entries = reallocarray(history->entries, capacity, sizeof(*entries));
        if (!entries)
            return error_memory(err);
        history->entries = entries;
        history->capacity = capacity;
    }
    json_t *value = value_of(kind, data);
    if (!value)
        return error_set(err, EINVAL, "event %lld, a %s, is incomplete", (long long)number, type);

    size_t before = kind == CLEARED ? 0 : history->count;
    while (kind == REWOUND && before && history->entries[before - 1].number > json_int(data, "to"))
        before--;
    history->entries[history->count++] = (struct history_entry){
        .kind = kind,
        .number = number,
        .turn = json_int(data, "turn"),
        .parent = before ? before - 1 : NONE,
        .value = value,
        .tokens = history_tokens(value),
    };
    return 0;
}

/* ---- The conversation. */

struct path {
    const struct history_entry **at; /* the messages, oldest first, compacted ones too */
    size_t count;
    size_t first; /* that the summary does not stand for */
    const json_t *summary;
    size_t opening, latest; /* the first and the last prompt of the last turn, or NONE */
};

static void path_done(struct path *path)
{
    free(take_ptr(&path->at));
}

/* The task at hand is never compacted. */
static bool is_task(const struct path *path, size_t index)
{
    return index == path->opening || index == path->latest;
}

static void find_task(struct path *path)
{
    path->opening = path->latest = NONE;
    for (size_t i = 0; i < path->count; i++) {
        if (path->at[i]->kind != PROMPT)
            continue;
        if (path->opening == NONE || path->at[path->opening]->turn != path->at[i]->turn)
            path->opening = i;
        path->latest = i;
    }
}

static int path_of(const struct history *history, struct path *ret, struct error *err)
{
    const struct history_entry **at = calloc(history->count + 1, sizeof(struct history_entry *));
    const json_t *compacted = NULL;
    size_t start = history->count;
    if (!at)
        return error_memory(err);
    for (size_t i = start ? start - 1 : NONE; i != NONE; i = history->entries[i].parent) {
        const struct history_entry *entry = &history->entries[i];
        if (entry->kind <= RESULT)
            at[--start] = entry;
        else if (entry->kind == COMPACTED && !compacted)
            compacted = entry->value;
    }
    *ret = (struct path){ .at = at, .count = history->count - start };
    ret->summary = json_object_get(compacted, "summary");
    memmove(at, at + start, ret->count * sizeof(struct history_entry *));
    while (ret->first < ret->count && at[ret->first]->number <= json_int(compacted, "through"))
        ret->first++;
    find_task(ret);
    return 0;
}

static json_t *result_for(const struct path *path, size_t reply, const json_t *call)
{
    const char *id = json_text(call, "id");
    for (size_t i = reply + 1; i < path->count && path->at[i]->kind > REPLY; i++)
        if (streq(json_text(path->at[i]->value, "call"), id))
            return json_incref(path->at[i]->value);
    return json_pack("{ss ss ss s[{ssss}] sb}", "role", "tool", "call", id, "name",
                     json_text(call, "name"), "content", "type", "text", "text", UNANSWERED,
                     "failed", true);
}

/* Those from `from` up to `to`. Results go by their calls: one each, in order, and no others. */
static int add_messages(const struct path *path, size_t from, size_t to, json_t *messages)
{
    for (size_t i = from; i < to; i++) {
        const json_t *calls = json_object_get(path->at[i]->value, "calls");
        if (path->at[i]->kind != RESULT && json_array_append(messages, path->at[i]->value) < 0)
            return -1;
        for (size_t k = 0; k < json_array_size(calls); k++)
            if (json_array_append_new(messages, result_for(path, i, json_array_get(calls, k))) < 0)
                return -1;
    }
    return 0;
}

struct album {
    size_t count, bytes;
};

/* Puts a note for each image of that message that there is no room left for. */
static int thin_images(json_t *messages, size_t index, struct album *album)
{
    json_t *message = json_array_get(messages, index), *parts = json_object_get(message, "content");
    cleanup(json_done) json_t *thinned = NULL;
    for (size_t i = json_array_size(parts); i-- > 0;) {
        const json_t *part = json_array_get(parts, i);
        if (!is_image(part))
            continue;
        album->bytes += json_string_length(json_object_get(part, "data"));
        if (++album->count <= IMAGES_MAX && album->bytes <= IMAGE_BYTES_MAX)
            continue;
        thinned = thinned ? thinned : json_copy(parts);
        json_t *note = json_pack("{ssss}", "type", "text", "text", IMAGE_DROPPED);
        if (json_array_set_new(thinned, i, note) < 0)
            return -1;
    }
    if (!thinned)
        return 0;
    cleanup(json_done) json_t *copy = json_copy(message);
    return json_object_set(copy, "content", thinned) < 0 ? -1
                                                         : json_array_set(messages, index, copy);
}

/* The user's images have first claim, so that screenshots do not push out the mock-up. */
static int keep_newest_images(json_t *messages)
{
    static const char *const roles[] = { "user", "tool" };
    struct album album = { 0 };
    for (size_t r = 0; r < ARRAY_LEN(roles); r++)
        for (size_t i = json_array_size(messages); i-- > 0;)
            if (streq(json_text(json_array_get(messages, i), "role"), roles[r]) &&
                thin_images(messages, i, &album) < 0)
                return -1;
    return 0;
}

/* Those of the task that lie before `end`. */
static int add_task(const struct path *path, size_t end, json_t *messages)
{
    for (size_t i = 0; i < end; i++)
        if (is_task(path, i) && json_array_append(messages, path->at[i]->value) < 0)
            return -1;
    return 0;
}

int history_messages(const struct history *history, json_t **ret, struct error *err)
{
    cleanup(path_done) struct path path = { 0 };
    cleanup(json_done) json_t *messages = json_array();
    if (path_of(history, &path, err) < 0)
        return error_code(err);
    if (!messages ||
        (path.summary && json_array_append_new(messages, user_message(path.summary)) < 0) ||
        add_task(&path, path.first, messages) < 0 ||
        add_messages(&path, path.first, path.count, messages) < 0 ||
        keep_newest_images(messages) < 0)
        return error_memory(err);
    *ret = take_ptr(&messages);
    return 0;
}

/* ---- Compaction. */

/* Of the messages from `first` on, less the task. */
static int64_t tokens_from(const struct path *path, size_t first)
{
    int64_t tokens = 0;
    for (size_t i = first; i < path->count; i++)
        tokens += is_task(path, i) ? 0 : path->at[i]->tokens;
    return tokens;
}

/* The earliest prompt or reply from which the rest takes at most `room`. */
static size_t cut_for(const struct path *path, int64_t room)
{
    size_t cut = path->count;
    for (size_t i = path->count; i-- > path->first;) {
        room -= is_task(path, i) ? 0 : path->at[i]->tokens;
        if (room < 0)
            break;
        if (path->at[i]->kind != RESULT)
            cut = i;
    }
    return cut;
}

int history_compact(const struct history *history, int64_t room, bool refused, json_t **ret,
                    struct error *err)
{
    cleanup(path_done) struct path path = { 0 };
    if (path_of(history, &path, err) < 0)
        return error_code(err);
    int64_t summarised = path.summary ? history_tokens(path.summary) : 0;
    int64_t loose = summarised + tokens_from(&path, path.first);
    for (size_t i = 0; i < path.count; i++)
        room -= is_task(&path, i) ? path.at[i]->tokens : 0;
    if (!refused && loose <= room)
        return 0;

    /* Down to half, so that the provider's cache serves many steps before the next time. */
    int64_t goal = MAX(0, refused ? MIN(room, loose) : room) / 2;
    size_t cut = cut_for(&path, goal * 2 / 3);
    int64_t kept = tokens_from(&path, cut);
    size_t bytes = MAX(DIGEST_LEAST, (size_t)MIN(goal - kept, goal / 2) * BYTES_PER_TOKEN);
    cleanup(json_done) json_t *older = json_array(), *task = json_array();
    if (!older || add_messages(&path, 0, cut, older) < 0 || add_task(&path, cut, task) < 0)
        return error_memory(err);
    cleanup(json_done) json_t *summary = digest_of(older, task, bytes);
    if (!summary)
        return error_memory(err);

    /* An estimate alone is no reason to give up: the provider may yet take it. */
    if (!cut || history_tokens(summary) + kept >= loose)
        return refused ? error_set(err, E2BIG,
                                   "the message, the instructions and the tools are more than the "
                                   "model's context holds")
                       : 0;
    json_t *event =
        json_pack("{sO sI}", "summary", summary, "through", (json_int_t)path.at[cut - 1]->number);
    if (!event)
        return error_memory(err);
    *ret = event;
    return 1;
}
