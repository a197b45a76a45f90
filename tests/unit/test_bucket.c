#include "unit.h"

#include "base/text.h"
#include "bucket/scope.h"

#define EMPTY "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define BUFFER cleanup(buf_done) struct buf

/* The examples in Amazon's "Signature Calculations for the Authorization Header". */
TEST(published_signatures)
{
    static const struct {
        const char *method, *path, *payload;
        struct sigv4_pairs query, headers;
        const char *want;
    } cases[] = {
        { "GET", "/test.txt", EMPTY, .headers = { { { "Range", " bytes=0-9 " } }, 1 },
          "host;range;x-amz-content-sha256;x-amz-date,Signature="
          "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41" },
        { "PUT", "/test$file.text",
          "44ce7dd67c959e0d3524ffac1771dfbba87d2b6b4b4e99e42034a8b803f8b072",
          .headers = { { { "x-amz-storage-class", "REDUCED_REDUNDANCY" },
                         { "Date", "Fri, 24  May 2013 00:00:00 GMT" } },
                       2 },
          "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class,Signature="
          "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd" },
        { "GET",
          "/",
          EMPTY,
          { { { "lifecycle", "" } }, 1 },
          .want = "host;x-amz-content-sha256;x-amz-date,Signature="
                  "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543" },
        { "GET",
          "/",
          EMPTY,
          { { { "prefix", "J" }, { "max-keys", "2" } }, 2 },
          .want = "host;x-amz-content-sha256;x-amz-date,Signature="
                  "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7" },
    };
    const struct sigv4_keys keys = { "AKIAIOSFODNN7EXAMPLE",
                                     "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY" };
    char date[SIGV4_DATE_SIZE];
    sigv4_date(INT64_C(1369353600000), date);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        BUFFER path = { .limit = KIB };
        BUFFER query = { .limit = KIB };
        BUFFER got = { .limit = KIB };
        struct sigv4_pairs headers = cases[i].headers;
        assert_true(sigv4_add(&headers, "x-amz-date", date) &&
                    sigv4_add(&headers, "Host", "examplebucket.s3.amazonaws.com") &&
                    sigv4_add(&headers, "x-amz-content-sha256", cases[i].payload));
        sigv4_write_path(&path, cases[i].path);
        sigv4_write_query(&query, &cases[i].query);
        struct sigv4_request request = { cases[i].method, "us-east-1", path.data, buf_str(&query),
                                         &headers };
        struct error err;
        assert_int_equal(sigv4_sign(&request, &keys, &got, &err), 0);
        char want[KIB];
        text_format(want, sizeof(want),
                    "AWS4-HMAC-SHA256 Credential=%s/20130524/us-east-1/s3/aws4_request,"
                    "SignedHeaders=%s",
                    keys.id, cases[i].want);
        assert_string_equal(got.data, want);
    }
}

TEST(regions_come_from_amazons_hosts)
{
    static const char *const cases[][2] = {
        { "https://s3.eu-west-1.amazonaws.com/", "eu-west-1" },
        { "https://s3.dualstack.ap-south-1.amazonaws.com", "ap-south-1" },
        { "https://s3.amazonaws.com", "us-east-1" },
        { "http://[::1]:9000/s3", "us-east-1" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct bucket bucket = { 0 };
        struct error err;
        assert_int_equal(bucket_locate(&bucket, cases[i][0], "b", NULL, &err), 0);
        assert_string_equal(bucket.region, cases[i][1]);
    }
}

TEST(a_driver_stays_within_its_prefix_and_mode)
{
    static const struct {
        const char *method, *path, *query, *want;
        bool read_only;
    } cases[] = {
        { "GET", "/bucket/a/x%20y+~", "", "/real/a/x%20y%2B~?", true },
        { "GET", "/bucket/", "max-keys=2&delimiter=/",
          "/real?delimiter=%2F&max-keys=2&prefix=a%2F" },
        { "POST", "/bucket/a/x", "uploads", "/real/a/x?uploads=" },
        { "DELETE", "/bucket/a/d/", "", "/real/a/d/?" },
        { "PUT", "/bucket/a/x", "", NULL, true },
        { "DELETE", "/bucket/a/x", "", NULL, true },
        { "GET", "/bucket/ab", "" },
        { "GET", "/other/a/x", "" },
        { "GET", "/buckets/a/x", "" },
        { "GET", "/bucket/a/%2e%2e/b", "" },
        { "GET", "/bucket/a/..%5Cb", "" },
        { "GET", "/bucket", "prefix=" },
        { "GET", "/bucket", "prefix=a/../" },
        { "GET", "/bucket", "prefix=a/&prefix=b/" },
        { "GET", "/bucket", "policy" },
        { "PUT", "/bucket/a/x", "acl" },
        { "POST", "/bucket", "" },
        { "DELETE", "/bucket/", "" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct bucket bucket = { .name = "real", .prefix = "a/", .read_only = cases[i].read_only };
        BUFFER path = { .limit = KIB };
        BUFFER query = { .limit = KIB };
        struct error err;
        int r = scope_target(&bucket, cases[i].method, cases[i].path, cases[i].query, &path, &query,
                             &err);
        buf_addf(&path, "?%s", buf_str(&query));
        assert_string_equal(r < 0 ? "refused" : path.data,
                            cases[i].want ? cases[i].want : "refused");
    }
    assert_true(scope_passes_header("X-Amz-Meta-Mode"));
    assert_false(scope_passes_header("x-amz-acl") || scope_passes_header("x-amz-copy-source"));
}

TEST(whatever_source_passes_is_plain_and_inside)
{
    static const char *const pieces[] = {
        "a/", "a", "/", ".", "..", "%2e", "%2F", "%5c", "?", "%"
    };
    const struct bucket bucket = { .name = "real", .prefix = "a/" };
    uint64_t seed = 1;
    unsigned passed = 0;
    for (int round = 0; round < 20000; round++) {
        BUFFER source = { .limit = KIB };
        BUFFER got = { .limit = KIB };
        buf_adds(&source, "/bucket/");
        for (uint32_t count = seeded_below(&seed, 7); count > 0; count--)
            buf_adds(&source, pieces[seeded_below(&seed, ARRAY_LEN(pieces))]);
        struct error err;
        if (scope_source(&bucket, source.data, &got, &err) < 0)
            continue;
        passed++;
        buf_addc(&got, '/');
        assert_non_null(text_after(got.data, "/real/a/"));
        assert_false(strstr(got.data, "/../") || strstr(got.data, "/..%5C") ||
                     strchr(got.data, '?'));
    }
    assert_in_range(passed, 500, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(published_signatures),
        cmocka_unit_test(regions_come_from_amazons_hosts),
        cmocka_unit_test(a_driver_stays_within_its_prefix_and_mode),
        cmocka_unit_test(whatever_source_passes_is_plain_and_inside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
