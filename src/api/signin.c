/* Who a caller is, and how a browser signs in. */
#include "api/fields.h"
#include "api/route.h"

int handle_identity(struct call *call, struct error *err)
{
    (void)err;
    http_respond_json(call->request, 200,
                      json_pack("{s:s, s:b, s:s}", "tenant", call->tenant, "operator",
                                call->is_operator, "key_id", call->key_id));
    return 0;
}
