#include "gateway/subscription.h"

#include "base/fs.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/counters.h"
#include "catalog/vault.h"
#include "gateway/secret.h"
#include "gateway/upstream_line.h"

#include <ctype.h>
#include <sodium.h>
#include <stdio.h>

#define UPSTREAM_DEFAULT "https://chatgpt.com/backend-api/codex"
#define TOKEN_URL_DEFAULT "https://auth.openai.com/oauth/token"
#define CLIENT_ID "app_EMoamEEZ73f0CkXaXp7hrann" /* Codex's: the login was made for it */
#define ACCOUNT_CLAIMS "https://api.openai.com/auth"
#define BEARER "Bearer "

#define STORE_DIR VAULT_LOGINS
#define DIGEST_SIZE (2 * crypto_hash_sha256_BYTES + 1)
#define TOKENS_MAX (64 * KIB) /* as they are stored, or as a renewal gives them */
#define RENEW_AHEAD_S 300
#define RENEW_PAUSE_MS 10000 /* between attempts, whatever sandboxes do */
#define OTHERS_WAIT_MS 30000 /* for a renewal on another node */
#define OTHERS_CHECK_MS 100
#define PUBLISH_RETRY_MS 1000

/* A refresh token works once. So services that are given the same one share a login, and its
 * successor goes to disk at once, in a file named after the token that the settings have. In a
 * cluster it goes to the vault too, and whoever renews has the one seat until it is there. */
struct login {
    char path[sizeof(STORE_DIR "/.json") + DIGEST_SIZE];
    pthread_mutex_t lock; /* for all below; held through a renewal */
    char *access, *refresh;
    int64_t expires_s;   /* of `access`; 0 if it does not say */
    uint64_t generation; /* 0 until the disk has been looked at */
    int64_t edition;     /* how often it has been renewed, by any node */
    struct seat seat;
    int64_t next_try;
    struct error failure; /* of the last attempt; its code is 0 if that went well */
};

struct subscription {
    struct login *login;
    char *url, *token_url, *account;
    struct subscription *next;
};

static struct subscription *subscriptions; /* for the process's life */

/* ---- Tokens. */

/* NULL unless it is there, and fit for a header. */
static const char *token_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_string_value(value);
    size_t len = 0;
    while (text && isgraph((unsigned char)text[len]))
        len++;
    return len >= SECRET_MIN && len <= SECRET_MAX && len == json_string_length(value) ? text : NULL;
}

/* What a JWT says of itself, unverified; NULL for any other token. */
static json_t *claims_of(const char *token)
{
    const char *dot = token ? strchr(token, '.') : NULL;
    if (!dot)
        return NULL;
    const char *part = dot + 1;
    unsigned char text[SECRET_MAX];
    size_t len;
    if (sodium_base642bin(text, sizeof(text), part, strcspn(part, ".="), NULL, &len, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING) < 0)
        return NULL;
    return json_loadb((const char *)text, len, 0, NULL);
}

/* `tokens` may leave out the refresh token, if the login has one. */
static int adopt(struct login *login, const json_t *tokens, struct error *err)
{
    const char *access = token_at(tokens, "access_token");
    const char *refresh = token_at(tokens, "refresh_token");
    if (!access || (!refresh && !login->refresh))
        return error_set(err, EPROTO, "it has no %s", access ? "refresh_token" : "access_token");
    cleanup(secret_done) char *new_access = strdup(access);
    cleanup(secret_done) char *new_refresh = strdup(refresh ? refresh : login->refresh);
    if (!new_access || !new_refresh)
        return error_memory(err);
    secret_done(&login->access);
    secret_done(&login->refresh);
    login->access = take_ptr(&new_access);
    login->refresh = take_ptr(&new_refresh);
    cleanup(json_done) json_t *claims = claims_of(access);
    login->expires_s = json_int(claims, "exp");
    return 0;
}

/* ---- Settings. */

static int find_login(const json_t *tokens, struct login **ret, struct error *err)
{
    const char *refresh = token_at(tokens, "refresh_token");
    if (!refresh)
        return error_set(err, EINVAL, "it has neither OPENAI_API_KEY nor tokens.refresh_token");
    unsigned char hash[crypto_hash_sha256_BYTES];
    char digest[DIGEST_SIZE];
    crypto_hash_sha256(hash, (const unsigned char *)refresh, strlen(refresh));
    sodium_bin2hex(digest, sizeof(digest), hash, sizeof(hash));
    for (const struct subscription *other = subscriptions; other; other = other->next) {
        if (strstr(other->login->path, digest)) {
            *ret = other->login;
            return 0;
        }
    }

    cleanup(mem_done) struct login *login = malloc(sizeof(*login));
    if (!login)
        return error_memory(err);
    *login = (struct login){ .lock = PTHREAD_MUTEX_INITIALIZER };
    text_format(login->path, sizeof(login->path), STORE_DIR "/%s.json", digest);
    if (adopt(login, tokens, err) < 0)
        return error_code(err);
    *ret = take_ptr(&login);
    return 0;
}

static int subscribe(const json_t *tokens, const char *upstream, const char *token_url,
                     struct service *service, struct error *err)
{
    cleanup(mem_done) struct subscription *made = calloc(1, sizeof(*made));
    if (!made)
        return error_memory(err);
    if (find_login(tokens, &made->login, err) < 0)
        return error_code(err);
    made->next = subscriptions;
    struct subscription *kept = service->own = subscriptions = take_ptr(&made);

    cleanup(json_done) json_t *claims = claims_of(token_at(tokens, "id_token"));
    const char *account = token_at(tokens, "account_id");
    if (!account)
        account = token_at(json_object_get(claims, ACCOUNT_CLAIMS), "chatgpt_account_id");
    const char *slash = text_ends_with(upstream, "/") ? "" : "/";
    kept->token_url = strdup(token_url);
    kept->account = account ? strdup(account) : NULL;
    if (!kept->token_url || (account && !kept->account) ||
        asprintf(&kept->url, "%s%sresponses", upstream, slash) < 0)
        return error_memory(err);
    return 0;
}

static int read_url(const struct yaml *node, const char **ret, struct error *err)
{
    if (yaml_text(node, ret, err) < 0)
        return error_code(err);
    if (node && (strpbrk(*ret, "?# \r\n") || !line_url_valid(*ret)))
        return yaml_error(node, err, "%s must be an http or https URL, with no password or query",
                          node->key);
    return 0;
}

int subscription_read(const struct yaml *node, struct service *service, struct error *err)
{
    static const char *const keys[] = { "auth", "upstream", "token_url", NULL };
    const char *upstream = UPSTREAM_DEFAULT, *token_url = TOKEN_URL_DEFAULT;
    const struct yaml *source = yaml_get(node, "auth");
    if (yaml_check_keys(node, keys, err) < 0 ||
        read_url(yaml_get(node, "upstream"), &upstream, err) < 0 ||
        read_url(yaml_get(node, "token_url"), &token_url, err) < 0)
        return error_code(err);
    if (!source)
        return yaml_error(node, err, "subscription needs auth, such as {env: CODEX_AUTH_JSON}");
    char **key = &service->forms[0];
    if (*key && secret_is_unset(source))
        return 0;

    /* Even if it is not needed, so that its variable is forgotten. */
    cleanup(secret_done) char *text = NULL;
    if (secret_read_lines(source, &text, err) < 0)
        return error_code(err);
    if (*key)
        return 0;
    cleanup(json_done) json_t *auth = json_loads(text, 0, NULL); /* an error would quote it */
    if (!json_is_object(auth))
        return yaml_error(source, err, "auth must be the text of Codex's auth.json, a JSON object");
    /* A login may bring a key along, which Codex does not use if the file says "chatgpt". */
    const char *own_key = token_at(auth, "OPENAI_API_KEY");
    if (own_key && !streq(json_text(auth, "auth_mode"), "chatgpt"))
        return (*key = strdup(own_key)) ? 0 : error_memory(err);
    if (subscribe(json_object_get(auth, "tokens"), upstream, token_url, service, err) < 0) {
        struct error why = *err;
        return yaml_error(source, err, "auth: %s", why.message);
    }
    return 0;
}

/* ---- Renewal. */

static int adopt_stored(struct login *login, const struct buf *text, struct error *err)
{
    cleanup(json_done) json_t *tokens = json_loads(buf_str(text), 0, NULL);
    if (adopt(login, tokens, err) < 0)
        return error_set(err, EIO, "the subscription's file in " STORE_DIR " is damaged");
    login->edition = MAX(json_int(tokens, "edition"), 1);
    login->generation++;
    return 0;
}

static int load(struct login *login, struct error *err)
{
    cleanup(secret_buf_done) struct buf text = { .limit = TOKENS_MAX };
    int r = file_read(AT_FDCWD, login->path, &text, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return adopt_stored(login, &text, err);
}

static int write_tokens(const struct login *login, struct buf *text, struct error *err)
{
    cleanup(json_done) json_t *tokens =
        json_pack("{s:s, s:s, s:I}", "access_token", login->access, "refresh_token", login->refresh,
                  "edition", (json_int_t)login->edition);
    json_write(text, tokens, 0);
    return buf_check(text, err);
}

static int store(const struct login *login, struct error *err)
{
    cleanup(secret_buf_done) struct buf text = { .limit = TOKENS_MAX };
    if (write_tokens(login, &text, err) < 0 || dir_make(AT_FDCWD, STORE_DIR, 0700, err) < 0)
        return error_code(err);
    return file_replace(AT_FDCWD, login->path, text.data, text.len, 0600, err);
}

/* Whichever of this node and the vault is behind gets the other's tokens. Returns 1 if this was. */
static int compare_with_vault(struct login *login, struct error *err)
{
    cleanup(secret_buf_done) struct buf theirs = { .limit = TOKENS_MAX },
                                        ours = { .limit = TOKENS_MAX };
    int64_t edition = 0;
    if (vault_get(login->path, &theirs, &edition, err) < 0)
        return error_code(err);
    if (edition > login->edition) {
        login->failure.code = 0;
        return adopt_stored(login, &theirs, err) ?: 1;
    }
    if (edition == login->edition)
        return 0;
    return write_tokens(login, &ours, err)
               ?: vault_put(login->path, login->edition, ours.data, err);
}

static int gather(void *answer, const char *data, size_t len, struct error *err)
{
    buf_add(answer, data, len);
    return buf_check(answer, err);
}

/* No message quotes the answer, which may quote the token. */
static int renew(const struct subscription *subscription, struct net *net, struct error *err)
{
    static const struct upstream_header headers[] = { { "Content-Type", "application/json" },
                                                      { 0 } };
    struct login *login = subscription->login;
    cleanup(secret_buf_done) struct buf question = { .limit = TOKENS_MAX },
                                        answer = { .limit = TOKENS_MAX };
    cleanup(json_done) json_t *grant =
        json_pack("{s:s, s:s, s:s}", "client_id", CLIENT_ID, "grant_type", "refresh_token",
                  "refresh_token", login->refresh);
    json_write(&question, grant, 0);
    if (buf_check(&question, err) < 0)
        return error_code(err);
    const struct upstream upstream = {
        .net = net,
        .url = subscription->token_url,
        .method = "POST",
        .headers = headers,
        .body = &question,
        .context = &answer,
        .on_body = gather,
    };
    int status = upstream_forward(&upstream, NULL, err);
    if (status == 400 || status == 401)
        return error_set(err, EKEYEXPIRED,
                         "its refresh token has expired, was revoked or was used elsewhere; the "
                         "operator must run `codex login` again");
    if (status != 200)
        return status < 0 ? status : error_set(err, EPROTO, "token_url answered %d", status);
    cleanup(json_done) json_t *tokens = json_loads(buf_str(&answer), 0, NULL);
    if (adopt(login, tokens, err) < 0)
        return error_wrap(err, "the answer of token_url");
    login->generation++;
    login->edition++;
    if (store(login, err) < 0)
        log_error("the subscription's login will not outlast this server: %s", err->message);
    return 0;
}

static void try_renewal(const struct subscription *subscription, struct net *net)
{
    struct login *login = subscription->login;
    struct error *failure = &login->failure;
    if (clock_ms() < login->next_try)
        return;
    if (renew(subscription, net, failure) < 0) {
        error_prefix(failure, "renew the subscription's login");
        if (failure->code != EKEYEXPIRED)
            failure->code = EHOSTUNREACH;
        log_warn("%s", failure->message);
    } else {
        failure->code = 0;
    }
    login->next_try = clock_ms() + RENEW_PAUSE_MS;
}

/* Needs the login's lock. Returns whether the seat could be left. */
static bool publish(struct login *login)
{
    struct error ignored;
    if (compare_with_vault(login, &ignored) < 0)
        return false;
    seat_leave(&login->seat);
    return true;
}

static void *keep_publishing(void *context)
{
    struct login *login = context;
    for (;;) {
        sleep_ms(PUBLISH_RETRY_MS);
        HOLD(&login->lock);
        if (publish(login))
            return NULL;
    }
}

static int await_seat(struct login *login, struct error *err)
{
    int r;
    for (int64_t deadline = clock_ms() + OTHERS_WAIT_MS;
         (r = seat_take(&login->seat, 1, err, "%s", login->path)) == 0; sleep_ms(OTHERS_CHECK_MS))
        if (clock_ms() >= deadline)
            return error_set(err, EHOSTUNREACH, "another node is still renewing the login");
    return MIN(r, 0);
}

static int try_renewal_in_turn(const struct subscription *subscription, struct net *net,
                               struct error *err)
{
    struct login *login = subscription->login;
    if (login->seat.bench) /* the last is newly renewed, and on its way to the vault */
        return 0;
    struct rate pause = { 1, RENEW_PAUSE_MS };
    text_copy(pause.name, sizeof(pause.name), login->path);
    int r = await_seat(login, err) ?: compare_with_vault(login, err);
    if (r == 0 && clock_ms() >= login->next_try && (r = rates_take(&pause, 1, err)) >= 0) {
        if (r > 0)
            try_renewal(subscription, net);
        else
            error_format(&login->failure, EHOSTUNREACH,
                         "another node has just tried to renew the subscription's login");
        if (publish(login) || (r = thread_start_detached(keep_publishing, login, err)) == 0)
            return 0;
    }
    seat_leave(&login->seat);
    return MIN(r, 0);
}

static bool expires_within(const struct login *login, int64_t seconds)
{
    return login->expires_s && login->expires_s <= clock_wall_ms() / 1000 + seconds;
}

int subscription_permit(struct subscription *subscription, struct net *net, struct permit *permit,
                        struct error *err)
{
    struct login *login = subscription->login;
    HOLD(&login->lock);
    if (!login->generation && load(login, err) < 0)
        return error_code(err);
    login->generation = MAX(login->generation, 1);
    if (vault_is_open() && compare_with_vault(login, err) < 0)
        return error_code(err);
    if (permit->generation == login->generation || expires_within(login, RENEW_AHEAD_S)) {
        if (!vault_is_open())
            try_renewal(subscription, net);
        else if (try_renewal_in_turn(subscription, net, err) < 0)
            return error_code(err);
    }

    bool turned_down = permit->generation == login->generation;
    if (login->failure.code && (turned_down || expires_within(login, 0))) {
        *err = login->failure;
        return error_code(err);
    }
    if (turned_down)
        return error_set(
            err, EKEYEXPIRED,
            "the provider turns down the subscription's login, which is newly renewed");
    char *authorization;
    if (asprintf(&authorization, BEARER "%s", login->access) < 0)
        return error_memory(err);
    permit_done(permit);
    *permit = (struct permit){ subscription->url, subscription->account, authorization,
                               authorization + strlen(BEARER), login->generation };
    return 0;
}

void permit_done(struct permit *permit)
{
    secret_done(&permit->authorization);
}
