#pragma once
#include "api/bearer.h"
#include "template/template.h"

/* For ACCESS_UPLOAD_LINK. */
must_check int e2b_admit_upload(struct call *call, struct bearer *bearer, struct error *err);

/* The template that `:template` names, less any tag. */
must_check int e2b_view_template(struct call *call, struct template_name *ret_name,
                                 struct template_view *ret, struct error *err);

extern const struct failure e2b_build_failures[];

/* template_builds.c */
route_handler handle_e2b_build_request, handle_e2b_build_start, handle_e2b_build_status;
route_handler handle_e2b_upload_link, handle_e2b_upload_files;

/* templates.c */
route_handler handle_e2b_template_list, handle_e2b_template_get, handle_e2b_template_delete;
route_handler handle_e2b_template_alias, handle_e2b_template_builds;
route_handler handle_e2b_tags_list, handle_e2b_tags_assign, handle_e2b_tags_remove;
