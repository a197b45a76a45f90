#include "api/openapi.h"
#include "base/text.h"
#include "unit.h"

#define ROUTES_MAX 512

static size_t copy_routes(struct route ret[static ROUTES_MAX])
{
    size_t count = 0;
    for (; api_routes[count].method; count++) {
        assert_true(count + 2 < ROUTES_MAX);
        ret[count] = api_routes[count];
    }
    return count;
}

TEST(the_document_matches_the_route_table)
{
    cleanup(json_done) json_t *document = NULL;
    struct error err;
    if (openapi_document(api_routes, &document, &err) < 0)
        fail_msg("%s", err.message);
}

TEST(a_difference_either_way_is_named)
{
    struct route routes[ROUTES_MAX] = { 0 };
    size_t count = copy_routes(routes);
    json_t *document = NULL;
    struct error err;
    assert_int_equal(openapi_document(routes + 1, &document, &err), -EIO);
    assert_string_equal(err.message, "openapi/ has get /health, which is no route");
    routes[count] = (struct route){ "PUT", "/v1/new/:thing", "new" };
    assert_int_equal(openapi_document(routes, &document, &err), -EIO);
    assert_string_equal(err.message, "openapi/ has no entry for put /v1/new/{thing}");
}

TEST(text_stays_text_on_the_page)
{
    const char *markup = "#\"><i>&";
    cleanup(json_done) json_t *document =
        json_pack("{s:{s:s}, s:{s:{s:{s:s, s:[s, {s:s}]}}}}", "info", "title", markup, "paths",
                  markup, "get", "summary", markup, markup, markup, "$ref", markup);
    cleanup(buf_done) struct buf page = { .limit = MIB };
    openapi_page(&page, document);
    assert_null(strstr(buf_str(&page), "<i>"));
    assert_non_null(strstr(buf_str(&page), "<h1>#&#34;&#62;&#60;i&#62;&#38;</h1>"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_document_matches_the_route_table),
        cmocka_unit_test(a_difference_either_way_is_named),
        cmocka_unit_test(text_stays_text_on_the_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
