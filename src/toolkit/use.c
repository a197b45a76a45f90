/* From a call to its runner, and from what that said to an answer. */
#include "toolkit/use.h"

#include "base/base64.h"
#include "base/text.h"
#include "sandbox/path.h"

#include <stdarg.h>
#include <stdio.h>

#define REMARK_SIZE (2 * KIB)
#define REMARKS_MAX (32 * REMARK_SIZE)
#define LOSSY_GROWTH 3 /* U+FFFD for a byte */

const struct offer *offer_named(const char *name)
{
    for (const struct offer *offer = toolkit_offers; offer->name; offer++)
        if (streq(offer->name, name))
            return offer;
    return NULL;
}

static struct tool as_tool(const struct offer *offer)
{
    return (struct tool){ offer->name, offer->about,
                          offer->params ? offer->params : tool_named(offer->name)->params };
}

json_t *offer_schema(const struct offer *offer)
{
    struct tool tool = as_tool(offer);
    json_t *schema = tool_schema(&tool);
    json_t *max_bytes = json_object_get(json_object_get(schema, "properties"), "max_bytes");
    if (max_bytes) {
        json_object_set_new(max_bytes, "default", json_integer(READ_BYTES_MAX));
        json_object_set_new(max_bytes, "maximum", json_integer(READ_BYTES_MAX));
    }
    return schema;
}

const char *use_text(const struct use *use, const char *name)
{
    return json_string_value(json_object_get(use->arguments, name));
}

int64_t use_number(const struct use *use, const char *name)
{
    return json_int(use->arguments, name);
}

bool use_flag(const struct use *use, const char *name)
{
    return json_flag(use->arguments, name);
}

int use_path(const struct use *use, const char *name, char ret[static PATH_MAX], struct error *err)
{
    return path_fold(SANDBOX_WORKSPACE, json_text(use->arguments, name), ret, err);
}

void use_remark(struct use *use, const char *format, ...)
{
    char line[REMARK_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    if (use->remarks.len + sizeof(line) <= REMARKS_MAX)
        buf_addf(&use->remarks, "%s%s", use->remarks.len ? "\n" : "", line);
}

/* A client would refuse the whole answer for one image that is not. */
static bool is_base64(const char *text, size_t len)
{
    cleanup(buf_done) struct buf bytes = { .limit = ANSWER_IMAGE_MAX };
    struct error ignored;
    return len > 0 && base64_decode(&bytes, text, len, &ignored) == 0;
}

void use_add_image(struct use *use, const char *type, const char *base64)
{
    struct answer *answer = use->answer;
    size_t len = strlen(base64);
    if (!answer->images)
        answer->images = json_array();
    if (json_array_size(answer->images) == ANSWER_IMAGES_MAX)
        use_remark(use, "[an image is left out: an answer holds %d]", ANSWER_IMAGES_MAX);
    else if (len > ANSWER_IMAGE_MAX || !is_base64(base64, len) ||
             json_array_append_new(answer->images,
                                   json_pack("{s:s, s:s}", "type", type, "data", base64)) < 0)
        use_remark(use, "[an image is left out: it is too large, or damaged]");
}

int use_wait(const struct use *use, int fd, struct error *err)
{
    return use->caller->wait(use->caller->context, fd, NEVER, err);
}

int use_check(const struct use *use, struct error *err)
{
    int r = use->caller->wait(use->caller->context, -1, 0, err);
    return r == -ETIMEDOUT ? 0 : r;
}

void use_done(struct use *use)
{
    sandbox_done(&use->sandbox);
    json_done(&use->arguments);
    excerpt_done(&use->output);
    buf_done(&use->remarks);
}

static bool must_not_repeat(const struct offer *offer)
{
    return (offer->traits & (TRAIT_DESTRUCTIVE | TRAIT_IDEMPOTENT | TRAIT_COMMAND)) ==
           TRAIT_DESTRUCTIVE;
}

static int run(struct use *use, const json_t *arguments, struct error *err)
{
    struct tool tool = as_tool(use->offer);
    if (tool_check(&tool, arguments, &use->arguments, err) < 0)
        return error_code(err);
    text_copy(use->answer->subject, sizeof(use->answer->subject),
              use_text(use, "source") ?: json_text(use->arguments, "path"));
    if (use->caller->again && must_not_repeat(use->offer)) {
        answer_interrupt(use->answer);
        return 0;
    }
    if (use_check(use, err) < 0 ||
        use->caller->sandbox(use->caller->context, &use->sandbox, err) < 0)
        return error_code(err);
    return use->offer->run(use, err);
}

struct use use_for(struct answer *answer)
{
    return (struct use){ .answer = answer,
                         .output = excerpt_of(ANSWER_TEXT_MAX),
                         .remarks.limit = REMARKS_MAX };
}

void use_conclude(const struct use *use)
{
    struct answer *answer = use->answer;
    struct buf *text = &answer->text;
    excerpt_write(&use->output, text);
    if (use->remarks.len && text->len && text->data[text->len - 1] != '\n')
        buf_addc(text, '\n');
    utf8_add_lossy(text, buf_str(&use->remarks), use->remarks.len);
    if (!text->len && !answer->images)
        buf_adds(text, "[no output]");
    if (text->error || use->remarks.error) {
        answer->error = ENOMEM;
        answer->failed = true;
    }
}

void toolkit_call(const struct toolkit *kit, const struct offer *offer, const json_t *arguments,
                  const struct tool_caller *caller, struct answer *ret)
{
    *ret = answer_new();
    cleanup(use_done) struct use use = use_for(ret);
    use.kit = kit;
    use.offer = offer;
    use.caller = caller;
    struct error err;
    if (run(&use, arguments, &err) < 0) {
        use_remark(&use, "%s", err.message);
        if (caller->again && !(offer->traits & TRAIT_READ_ONLY))
            use_remark(&use,
                       "[the server restarted during this call, which may have taken effect]");
        ret->error = err.code;
        ret->failed = true;
    }
    use_conclude(&use);
}

struct answer answer_new(void)
{
    return (struct answer){ .text.limit = LOSSY_GROWTH * (ANSWER_TEXT_MAX + 2 * REMARKS_MAX),
                            .exit_code = -1 };
}

void answer_interrupt(struct answer *answer)
{
    answer->failed = answer->interrupted = true;
    buf_adds(&answer->text, "[interrupted: the server restarted during this call, and has not "
                            "repeated it. It may have been done, in whole or in part, or not at "
                            "all: check before you try again]");
}

void answer_done(struct answer *answer)
{
    buf_done(&answer->text);
    json_done(&answer->images);
}
