#include "agent/delegate/provider.h"

#include "base/text.h"
#include "gateway/model_call.h"
#include "model/model.h"

#define MODEL_CHARACTERS ALPHANUMERIC "._-:/@[]+"

static const struct {
    const struct service_kind *kind;
    enum dialect dialect;
    const char *prefix; /* as in the ids of the server's own models */
} kinds[] = {
    { &service_kind_anthropic, DIALECT_ANTHROPIC, "anthropic/" },
    { &service_kind_openai, DIALECT_OPENAI, "openai/" },
};

/* It becomes an argument, or a string in a file of settings. */
static bool model_valid(const char *name)
{
    size_t len = strspn(name, MODEL_CHARACTERS);
    return len > 0 && len <= MODEL_ID_MAX && !name[len] && *name != '-';
}

static const char *first_named(json_t *models)
{
    const char *name;
    const json_t *bound;
    json_object_foreach(models, name, bound)
        if (model_valid(name))
            return name;
    return NULL;
}

static bool allows(json_t *models, const char *name)
{
    const char *pattern;
    const json_t *bound;
    json_object_foreach(models, pattern, bound)
        if (model_name_matches(pattern, name))
            return true;
    return false;
}

static bool suits(const struct service *service, const struct program *program, const char *model,
                  struct provider *ret)
{
    json_t *models = json_object_get(service->rules, "models");
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (kinds[i].kind != service->kind || !(kinds[i].dialect & program->dialects))
            continue;
        const char *bare = text_after(model, kinds[i].prefix);
        *ret = (struct provider){ service, kinds[i].dialect, model };
        if (!*model)
            ret->model = first_named(models);
        else if (bare && model_valid(bare) && allows(models, bare))
            ret->model = bare;
        return ret->model ? allows(models, ret->model) : !program->needs_model;
    }
    return false;
}

int provider_choose(const struct service *all, const char *tenant, const json_t *spec,
                    struct provider *ret, struct error *err)
{
    const struct program *program = program_named(json_text(spec, "program"));
    const char *model = json_text(spec, "model"), *named = json_text(spec, "service");
    if (*model && !model_valid(model))
        return error_set(err, EINVAL, "\"%.64s\" cannot be the name of a model", model);
    if (*named && !service_find(all, tenant, named))
        return error_set(err, EINVAL, "there is no service \"%.64s\" for this tenant", named);
    for (const struct service *service = all; service; service = service->next)
        if (service_is_for(service, tenant) && (!*named || streq(service->name, named)) &&
            suits(service, program, model, ret))
            return 0;
    return error_set(err, EINVAL,
                     "%s needs a service of the kind %s%s%s, and %s%s: see `services` in the "
                     "server's settings",
                     program->name,
                     program->dialects == DIALECT_ANTHROPIC ? "anthropic"
                     : program->dialects == DIALECT_OPENAI  ? "openai"
                                                            : "anthropic or openai",
                     *model                 ? " that allows the model "
                     : program->needs_model ? " that names a model"
                                            : "",
                     model, named, *named ? " is not one" : "this tenant has none");
}

bool provider_is_openai(const struct provider *provider)
{
    const struct service *service = provider->service;
    return json_flag(service->rules, "subscription") ||
           text_after(service->upstream, "https://api.openai.com");
}
