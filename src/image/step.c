#include "image/step.h"

#include "base/text.h"
#include "image/config.h"

#include <sodium.h>

#define CACHE_FORMAT 1 /* raise it when the same step would now make another layer */
#define CACHE_KEY_SIZE (2 * crypto_generichash_BYTES + 1)
#define IDENTITY_MAX (8 * MIB)

int stack_open(struct stack *stack, const struct image_order *order, const char *base,
               struct error *err)
{
    if (sodium_init() < 0 || !(stack->directories = json_array()))
        return error_memory(err);
    return image_hold(order->engine, order->tenant, base, &stack->top, &stack->config, err);
}

void stack_push(struct stack *stack, struct layer *layer)
{
    layer_done(&stack->top);
    stack->top = *layer;
    *layer = (struct layer){ 0 };
}

int stack_want_workdir(struct stack *stack, struct error *err)
{
    const char *path = json_text(stack->config, "workdir");
    if (*path &&
        json_array_append_new(stack->directories,
                              json_pack("[ss]", path, json_text(stack->config, "user"))) < 0)
        return error_memory(err);
    return 0;
}

static int cache_key(const struct stack *stack, const struct step *step,
                     char ret[static CACHE_KEY_SIZE], struct error *err)
{
    cleanup(json_done) json_t *all =
        json_pack("[isbOO]", CACHE_FORMAT, stack->top.row.id, stack->top.row.on_host,
                  stack->directories, step->identity);
    cleanup(buf_done) struct buf text = { .limit = IDENTITY_MAX };
    json_write(&text, all, JSON_SORT_KEYS);
    if (buf_check(&text, err) < 0)
        return error_wrap(err, "the step's description");
    uint8_t hash[crypto_generichash_BYTES];
    crypto_generichash(hash, sizeof(hash), (const uint8_t *)text.data, text.len, NULL, 0);
    sodium_bin2hex(ret, CACHE_KEY_SIZE, hash, sizeof(hash));
    return 0;
}

static ssize_t read_empty_archive(void *sent, const char **ret, maybe_unused struct error *err)
{
    *ret = tar_end_marker;
    return (*(int *)sent)++ ? 0 : sizeof(tar_end_marker);
}

static int make_directories(const struct stack *stack, struct sandbox *sandbox, struct error *err)
{
    size_t i;
    const json_t *wanted;
    json_array_foreach(stack->directories, i, wanted) {
        struct installation how = {
            .path = json_string_value(json_array_get(wanted, 0)),
            .owner = json_string_value(json_array_get(wanted, 1)),
        };
        if (sandbox_install(sandbox, &how, read_empty_archive, &(int){ 0 }, err) < 0)
            return error_wrap(err, "WORKDIR %s", how.path);
    }
    return 0;
}

static int perform(const struct stack *stack, const struct step *step, const struct layer *draft,
                   struct error *err)
{
    struct sandbox_spec spec = {
        .tenant = stack->top.row.tenant,
        .layer = &stack->top,
        .instance_type = stack->instance_type,
        .ephemeral = true, /* the commit syncs */
    };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (sandbox_create(stack->top.engine, &spec, &sandbox, err) < 0 ||
        make_directories(stack, sandbox, err) < 0 || step->perform(step->context, sandbox, err) < 0)
        return error_code(err);
    return layer_seal(draft, sandbox, err);
}

static int take_step(struct stack *stack, const struct step *step, const json_t *config,
                     struct error *err)
{
    char key[CACHE_KEY_SIZE];
    if (cache_key(stack, step, key, err) < 0)
        return error_code(err);
    cleanup(layer_done) struct layer layer = { 0 };
    int r = stack->no_cache ? -ENOENT : layer_find(&stack->top, key, &layer, err);
    if ((r < 0 && r != -ENOENT) ||
        (step->announce && step->announce(step->context, r == 0, err) < 0))
        return error_code(err);
    if (r < 0 &&
        (layer_begin(&stack->top, &layer, err) < 0 || perform(stack, step, &layer, err) < 0 ||
         layer_commit(&layer, key, config, err) < 0))
        return error_code(err);
    stack_push(stack, &layer);
    json_array_clear(stack->directories);
    return 0;
}

int stack_step(struct stack *stack, const struct step *step, struct error *err)
{
    return take_step(stack, step, NULL, err);
}

static int furnish(void *config, struct sandbox *sandbox, struct error *err)
{
    if (sandbox_furnish(sandbox, json_text(config, "user"), err) < 0)
        return error_wrap(err, "prepare the image for its user");
    return 0;
}

int stack_furnish(struct stack *stack, struct error *err)
{
    struct step step = { stack->config, stack->config, .perform = furnish };
    return take_step(stack, &step, stack->config, err);
}

int stack_finish(struct stack *stack, const struct image_order *order, struct error *err)
{
    if (config_apply_order(stack->config, order, err) < 0 || stack_furnish(stack, err) < 0)
        return error_code(err);
    return image_put(&stack->top, order->name, err);
}

void stack_done(struct stack *stack)
{
    layer_done(&stack->top);
    json_done(&stack->config);
    json_done(&stack->directories);
}
