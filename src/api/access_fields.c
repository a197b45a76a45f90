#include "api/access_fields.h"

#include "gateway/budget.h"
#include "sandbox/access.h"

static const struct access_field {
    const char *name;
    access_reader *read;
    access_shower *show; /* NULL keeps it out of the description */
    bool has_defaults;   /* it is a list, which is not empty just because none is stored */
} fields[] = {
    { "network", read_network_field, show_network_field },
    { ACCESS_BUDGET, budget_field_read, NULL },
    { ACCESS_RUN, run_field_read, run_field_show },
    { "header_rules", header_rules_read, header_rules_show },
    { "services", services_field_read, services_field_show, true },
    { "git_remote", remote_field_read, remote_field_show },
    { 0 },
};

int access_fields_read(struct call *call, const json_t *body, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *access = json_object();
    for (const struct access_field *field = fields; field->name; field++) {
        json_t *given = json_object_get(body, field->name), *stored = NULL;
        if (!given || json_is_null(given))
            continue;
        if (field->read(call, given, &stored, err) < 0)
            return error_code(err);
        if (json_object_set_new(access, field->name, stored) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&access);
    return 0;
}

int access_fields_show(struct call *call, struct sandbox *sandbox, json_t *description,
                       struct error *err)
{
    for (const struct access_field *field = fields; field->name; field++) {
        cleanup(json_done) json_t *stored = sandbox_access(sandbox, field->name);
        if (field->has_defaults && sandbox_is_offline(sandbox))
            stored = json_array();
        if (field->show &&
            json_object_set_new(description, field->name, field->show(call, stored)) < 0)
            return error_memory(err);
    }
    return 0;
}
