#include "api/peers.h"

#include "api/bearer.h"

#define SURVEY_MS 5000

static int forgive(const struct survey *survey, const struct error *err)
{
    return survey->lenient || err->code == ENOENT || err->code == EIDRM ? 0 : error_code(err);
}

/* Adds to `elsewhere` an array of ids for each other node. */
static int read_here(const struct survey *survey, const char *tenant, const json_t *ids,
                     json_t *all, json_t *elsewhere, struct error *err)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
        json_t *id = json_array_get(ids, i), *value = NULL;
        int r = sandbox_find(survey->engine, tenant, json_string_value(id), &sandbox, err);
        if (r == -EREMOTE) {
            if (!json_object_get(elsewhere, cluster_referral()))
                json_object_set_new(elsewhere, cluster_referral(), json_array());
            r = json_array_append(json_object_get(elsewhere, cluster_referral()), id);
        } else if (r < 0 || survey->read(sandbox, &value, err) < 0) {
            if (forgive(survey, err) < 0)
                return error_code(err);
            continue;
        }
        if (r < 0 || (value && json_object_set_new(all, json_string_value(id), value) < 0))
            return error_memory(err);
    }
    return 0;
}

/* What has moved on meanwhile has had no time to be read. */
static int answer_survey(void *survey, const json_t *question, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *moved = json_object();
    *ret = json_object();
    return read_here(survey, json_text(question, "tenant"), json_object_get(question, "ids"), *ret,
                     moved, err);
}

int survey_take(const struct survey *survey, const char *tenant, const json_t *ids, json_t *all,
                struct error *err)
{
    cleanup(json_done) json_t *elsewhere = json_object();
    if (read_here(survey, tenant, ids, all, elsewhere, err) < 0)
        return error_code(err);
    const char *node;
    json_t *theirs;
    json_object_foreach(elsewhere, node, theirs) {
        cleanup(json_done) json_t *found = NULL;
        cleanup(json_done) json_t *question =
            json_pack("{s:s, s:O}", "tenant", tenant, "ids", theirs);
        int r = link_ask(node, survey->service.name, question, clock_ms() + SURVEY_MS, &found, err);
        if (r < 0 && forgive(survey, err) < 0)
            return r;
        if (found && json_object_update(all, found) < 0)
            return error_memory(err);
    }
    return 0;
}

int peers_start(struct api *api, struct error *err)
{
    struct survey *surveys[] = { &use_survey, &e2b_metrics_survey };
    for (size_t i = 0; i < ARRAY_LEN(surveys); i++) {
        surveys[i]->engine = api->engine;
        surveys[i]->service.context = surveys[i];
        surveys[i]->service.answer = answer_survey;
        link_offer(&surveys[i]->service);
    }
    struct link_service *services[] = { &audit_service, &bearers_service, &offshoot_service,
                                        &pool_service };
    for (size_t i = 0; i < ARRAY_LEN(services); i++) {
        services[i]->context = api;
        link_offer(services[i]);
    }
    if (!cluster_is_shared())
        return 0;
    return link_start(api->key, err) < 0 ? error_code(err) : bearers_watch(api, err);
}
