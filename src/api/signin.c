#include "api/signin.h"

#include "api/bearer.h"
#include "api/fields.h"
#include "base/text.h"

#define LINK_MAX_S (24 * 60 * 60)
#define SESSION_MS (INT64_C(12) * 60 * 60 * 1000)
#define TOKEN_DIGITS 40
#define TOKEN_SIZE 64

/* In the fragment, which a browser sends to no server, proxy or referrer. */
#define LINK_PATH "/#link=%s"

static const char *const prefixes[] = {
    [SIGNIN_LINK] = "bothy_link_",
    [SIGNIN_SESSION] = "bothy_session_",
};

struct signin signin_of(const struct api *api, const char *token)
{
    for (enum signin_kind kind = SIGNIN_LINK; kind <= SIGNIN_SESSION; kind++) {
        const char *digits = text_after(token, prefixes[kind]);
        if (!digits || strlen(digits) != TOKEN_DIGITS)
            continue;
        /* The server's key is part of the digest, so that replacing it signs everybody out. */
        char keyed[TOKEN_SIZE + API_KEY_MAX];
        struct signin signin = { .kind = kind };
        text_format(keyed, sizeof(keyed), "%s%s", token, api->key);
        key_digest(keyed, signin.digest);
        return signin;
    }
    return (struct signin){ .kind = SIGNIN_NONE };
}

static int issue(const struct api *api, enum signin_kind kind, const struct key_row *key,
                 int64_t expires_ms, char ret[static TOKEN_SIZE], struct error *err)
{
    struct db *db = engine_catalog(api->engine);
    random_hex(stpcpy(ret, prefixes[kind]), TOKEN_DIGITS);
    struct signin signin = signin_of(api, ret);
    /* After a power cut, a link that was used must still be gone. */
    return signins_add(db, &signin, key, expires_ms, err) < 0 ? error_code(err) : db_sync(db, err);
}

int signin_operators_link(const struct api *api, char ret[static SIGNIN_PATH_SIZE],
                          struct error *err)
{
    char token[TOKEN_SIZE];
    int64_t expires_ms = clock_wall_ms() + (int64_t)SIGNIN_LINK_S * 1000;
    if (issue(api, SIGNIN_LINK, &operators_key, expires_ms, token, err) < 0)
        return error_code(err);
    text_format(ret, SIGNIN_PATH_SIZE, LINK_PATH, token);
    return 0;
}

static int respond_with_token(struct call *call, enum signin_kind kind, int64_t life_ms,
                              struct error *err)
{
    if (call->bearer->signin.kind == SIGNIN_SESSION)
        return error_set(err, ENOKEY, "this needs a key, and not a session");
    char token[TOKEN_SIZE], path[SIGNIN_PATH_SIZE];
    int64_t expires_ms = clock_wall_ms() + life_ms;
    if (issue(call->api, kind, &call->bearer->key, expires_ms, token, err) < 0)
        return error_code(err);
    text_format(path, sizeof(path), LINK_PATH, token);
    http_add_header(call->request, "Cache-Control", "no-store");
    http_respond_json(call->request, 200,
                      json_pack("{s:s, s:s*, s:o}", "token", token, "path",
                                kind == SIGNIN_LINK ? path : NULL, "expires_at",
                                json_timestamp(expires_ms)));
    return 0;
}

int handle_signin_link(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    uint64_t life_s = (uint64_t)SIGNIN_LINK_S;
    if (call_read_object(call, &body, err) < 0)
        return error_code(err);
    const char *name;
    json_t *value;
    json_object_foreach(body, name, value)
        if (!streq(name, "expires_s"))
            return error_set(err, EINVAL, "unknown field %.64s; a link has only expires_s", name);
    if (field_count(body, "expires_s", (uint64_t)LINK_MAX_S, &life_s, err) < 0 || life_s == 0)
        return error_set(err, EINVAL, "expires_s must be a number from 1 to %d", LINK_MAX_S);
    return respond_with_token(call, SIGNIN_LINK, (int64_t)life_s * 1000, err);
}

int handle_signin(struct call *call, struct error *err)
{
    call_note(call, "by %s", call->bearer->signin.kind == SIGNIN_LINK ? "link" : "key");
    return respond_with_token(call, SIGNIN_SESSION, SESSION_MS, err);
}

int handle_signout(struct call *call, struct error *err)
{
    struct db *db = engine_catalog(call->engine);
    if (call->bearer->signin.kind != SIGNIN_SESSION)
        return error_set(err, EINVAL, "only a session signs out; a key is revoked at /v1/keys");
    if (signins_remove(db, &call->bearer->signin, err) < 0)
        return error_code(err);
    bearers_sign_out(call->bearer);
    bearers_tell_others();
    if (db_sync(db, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_identity(struct call *call, maybe_unused struct error *err)
{
    http_respond_json(call->request, 200,
                      json_pack("{s:s, s:b, s:s}", "tenant", call->tenant, "operator",
                                call->is_operator, "key_id", call->key_id));
    return 0;
}
