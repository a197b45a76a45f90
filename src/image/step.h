/* An image in the making. Each step changes a fresh sandbox on the layers so far, and the changes
 * become the next layer. */
#pragma once
#include "image/image.h"

struct stack {
    struct layer top;
    json_t *config;
    json_t *directories;       /* [path, owner] for each WORKDIR, which the next step makes */
    const char *instance_type; /* of the steps' sandboxes; NULL for the default */
    bool no_cache;
};

struct step {
    const json_t *identity; /* all that decides the outcome, besides the layers below */
    void *context;
    int (*announce)(void *context, bool cached, struct error *err); /* optional */
    int (*perform)(void *context, struct sandbox *sandbox, struct error *err);
};

must_check int stack_open(struct stack *stack, const struct image_order *order, const char *base,
                          struct error *err);

/* Takes over the hold on a committed layer that lies on the top one. */
void stack_push(struct stack *stack, struct layer *layer);

must_check int stack_want_workdir(struct stack *stack, struct error *err);
must_check int stack_step(struct stack *stack, const struct step *step, struct error *err);

/* A step that adds what every sandbox needs, and the rest of the config. */
must_check int stack_furnish(struct stack *stack, struct error *err);

/* Furnishes the image, and names it. */
must_check int stack_finish(struct stack *stack, const struct image_order *order,
                            struct error *err);

void stack_done(struct stack *stack);
