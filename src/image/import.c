#include "image/config.h"
#include "image/decompress.h"
#include "image/manifest.h"
#include "image/step.h"

static int unpack_layers(const struct spool *spool, const struct manifest *manifest,
                         const struct layer *draft, struct tar_limits *left, struct error *err)
{
    /* The first is an empty stream, which makes the draft even if there are no layers. */
    struct range range = { spool };
    if (layer_unpack(draft, true, left, range_read, &range, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < manifest->count; i++) {
        range_of_data(&range, spool, manifest->layers[i]);
        cleanup(decompressor_done) struct decompressor plain = { range_read, &range, left->bytes };
        if (layer_unpack(draft, true, left, decompressor_read, &plain, err) < 0)
            return error_wrap(err, "layer %zu of %zu", i + 1, manifest->count);
    }
    return 0;
}

static int unpack_root(const struct spool *spool, const struct layer *draft,
                       struct tar_limits *left, struct error *err)
{
    if (spool->count == 0)
        return error_set(err, EINVAL, "the archive holds no root file system");
    struct range range = { spool, 0, spool->size };
    return layer_unpack(draft, false, left, range_read, &range, err);
}

static int unpack(const struct image_order *order, const char *tag, struct stack *stack,
                  struct error *err)
{
    cleanup(spool_done) struct spool spool = SPOOL_NONE;
    cleanup(manifest_done) struct manifest manifest = { 0 };
    if (spool_fill(&spool, order->source, order->context, order->bytes_max, MANIFEST_DEPTH, err) <
        0)
        return error_code(err);
    int layered = manifest_read(&spool, tag, order->bytes_max, &manifest, err);
    json_done(&stack->config);
    cleanup(layer_done) struct layer draft = { 0 };
    if (layered < 0 ||
        config_from_oci(json_object_get(manifest.configuration, "config"), &stack->config, err) <
            0 ||
        layer_begin(&stack->top, &draft, err) < 0)
        return error_code(err);

    struct tar_limits left = { order->bytes_max, IMAGE_ENTRIES_MAX };
    if ((layered ? unpack_layers(&spool, &manifest, &draft, &left, err)
                 : unpack_root(&spool, &draft, &left, err)) < 0)
        return error_code(err);
    spool_done(&spool); /* or the commit would sync it too */
    if (layer_commit(&draft, NULL, NULL, err) < 0)
        return error_code(err);
    stack_push(stack, &draft);
    return 0;
}

int image_import(const struct image_order *order, const char *tag, struct error *err)
{
    cleanup(stack_done) struct stack stack = { 0 };
    if (stack_open(&stack, order, IMAGE_SCRATCH, err) < 0 || unpack(order, tag, &stack, err) < 0 ||
        stack_want_workdir(&stack, err) < 0)
        return error_code(err);
    return stack_finish(&stack, order, err);
}
