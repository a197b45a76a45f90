/* Names, addresses, paths, and the first bytes that sandboxes send. */
#include "fuzz.h"

#include "api/e2b/door.h"
#include "api/handlers/typed_command.h"
#include "api/workspace_path.h"
#include "archive/target.h"
#include "bucket/scope.h"
#include "gateway/header_rules.h"
#include "gateway/service_path.h"
#include "http/listen.h"
#include "http/url.h"
#include "net/dns.h"
#include "net/hello.h"
#include "net/policy.h"
#include "preview/internal.h"
#include "sandbox/image.h"
#include "template/template.h"

FUZZ(dns, "net/dns.c")
{
    struct dns_query query;
    if (!dns_parse((const uint8_t *)in.data, MIN(in.len, DNS_MESSAGE_MAX), &query))
        return false;
    char why[ERROR_MESSAGE_MAX] = "";
    memset(why, 'w', in.len % sizeof(why));
    for (enum name_verdict verdict = NAME_ALLOWED; verdict <= NAME_FAILED; verdict++) {
        uint8_t *answer = scrap(DNS_MESSAGE_MAX);
        size_t len = dns_answer(&query, verdict, (struct in_addr){ 1 }, why, answer);
        REQUIRE(len >= query.question_end && len <= DNS_MESSAGE_MAX);
        REQUIRE(memcmp(answer, in.data, 2) == 0);
        REQUIRE(!dns_parse(answer, len, &(struct dns_query){ 0 })); /* or two could loop */
    }
    return *query.name;
}

/* A verdict must not change as more comes. */
static bool read_hello(struct input in, struct buf *notes)
{
    char name[HOST_NAME_SIZE] = "";
    enum hello hello = HELLO_PARTIAL;
    const char *start = in.data, *piece;
    while (hello == HELLO_PARTIAL && next_piece(&in, &piece, ERR) > 0) {
        size_t len = (size_t)(in.data - start);
        hello = hello_read(memcpy(scrap(len), start, len), len, name);
    }
    buf_addf(notes, "%d %s", hello, hello == HELLO_WHOLE ? name : "");
    return hello == HELLO_WHOLE && *name;
}

FUZZ(tls_hello, "net/hello.c")
{
    return however_cut(read_hello, in);
}

/* A destination, and a policy. */
FUZZ(policy, "net/policy.c net/rules.c net/address.c")
{
    struct destination to, again;
    char text[AUTHORITY_SIZE], text_again[AUTHORITY_SIZE];
    if (authority_parse(next_text(&in), 443, &to, ERR) < 0)
        return false;
    REQUIRE(authority_parse(authority_format(&to, text), 0, &again, ERR) == 0);
    REQUIRE(streq(text, authority_format(&again, text_again)));

    cleanup(policy_done) struct policy policy = { 0 };
    if (policy_parse(json_of(in), &policy, ERR) < 0)
        return false;
    bool allowed = !policy_objection(&policy, &to);
    REQUIRE(!allowed || (!policy_denies(&policy, &to) && !policy_is_none(&policy)));
    int r = policy_check_within(&policy, &policy, ERR);
    REQUIRE(r == 0 || r == -EACCES);
    return allowed;
}

static bool climbs(const char *path)
{
    return strstr(path, "/../") || text_ends_with(path, "/..") || text_after(path, "../") ||
           streq(path, "..");
}

/* A path or a query, and a pattern. */
FUZZ(urls, "http/url.c gateway/service_path.c base/text.c")
{
    const char *text = next_text(&in);
    BUF(coded);
    BUF(plain);
    text_add_percent_encoded(&coded, text);
    REQUIRE(url_decode(&plain, buf_str(&coded), coded.len, ERR) == 0);
    REQUIRE(streq(buf_str(&plain), text));

    size_t len;
    const char *login = text_url_login(text, &len);
    REQUIRE(!login || len <= strlen(login));

    JSON(query) = NULL;
    const char *name;
    json_t *value;
    if (url_query_parse(text, &query, ERR) == 0)
        json_object_foreach(query, name, value) {
            buf_clear(&plain);
            if (*name && !strpbrk(name, "%+") && url_query_get(text, name, &plain, ERR) == 1)
                REQUIRE(streq(buf_str(&plain), json_string_value(value)));
        }

    BUF(normal);
    BUF(twice);
    if (path_normalise(text, &normal, ERR) < 0)
        return false;
    REQUIRE(*buf_str(&normal) == '/' && !climbs(normal.data) && !strstr(normal.data, "//"));
    REQUIRE(path_normalise(normal.data, &twice, ERR) == 0 && streq(normal.data, buf_str(&twice)));
    in.len = MIN(in.len, PATH_PATTERN_MAX);
    return path_matches(text_of(in), normal.data, false) &&
           path_matches(text_of(in), normal.data, true);
}

/* A mount's driver's method, path and query. */
FUZZ(bucket_scope, "bucket/scope.c")
{
    static const struct bucket bucket = { .name = "b", .prefix = "in/" };
    const char *method = next_text(&in), *path = next_text(&in), *query = next_text(&in);
    BUF(source);
    BUF(sent_path);
    BUF(sent_query);
    if (scope_source(&bucket, path, &source, ERR) == 0)
        REQUIRE(strstr(source.data, "b/in/") && !climbs(source.data));
    if (scope_target(&bucket, method, path, query, &sent_path, &sent_query, ERR) < 0)
        return false;
    const char *sent = buf_str(&sent_path);
    REQUIRE(!climbs(sent) && !strpbrk(sent, " \r\n?#") && !strpbrk(buf_str(&sent_query), " \r\n#"));
    REQUIRE(text_after(sent, "/b/in/") || streq(method, "GET") || streq(method, "HEAD"));
    return true;
}

/* One word, as each of the small parsers reads it. */
FUZZ(names, "preview/address.c api/e2b/door.c api/handlers/typed_command.c api/workspace_path.c "
            "sandbox/path.c sandbox/image.c template/template.c http/listen.c archive/target.c "
            "gateway/header_rules.c")
{
    static const struct previews previews = { .domain = "p.test" };
    const char *text = text_of(in);
    char *path = scrap(PATH_MAX), id[ID_SIZE], name[HOST_NAME_SIZE];
    uint16_t port;
    int accepted = is_typed_command(in.data, in.len);
    accepted += address_parse(&previews, text, scrap(PREVIEW_LABEL_SIZE));
    accepted += label_parse(text, &port, id);
    accepted += e2b_label_parse(text, &(struct e2b_address){ 0 });
    accepted += rule_split_host(text, name, &port);
    accepted += listen_address_check(text, ERR) == 0;
    accepted += image_name_parse(text, in.len % 2, scrap(IMAGE_NAME_SIZE), ERR) == 0;
    accepted += template_name_parse(text, scrap(sizeof(struct template_name)), ERR) == 0;
    if (workspace_path("/workspace", text, path, ERR) == 0)
        REQUIRE((streq(path, "/workspace") || text_after(path, "/workspace/")) && !climbs(path));
    struct place *place = scrap(sizeof(*place));
    if (place_parse(text, place, ERR) == 0)
        REQUIRE(*place->parent != '/' && !climbs(place->parent) && !climbs(place->leaf) &&
                !strchr(place->leaf, '/'));
    return accepted > 0;
}
