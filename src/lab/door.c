/* Who gets in: by an event's code, a recovery pass, or a cookie from either. */
#include "lab/internal.h"

#include "base/text.h"
#include "catalog/keys.h"

#define PASS_PREFIX "bothy_pass_"
#define SECRET_DIGITS (LAB_SECRET_SIZE - 1)
#define SLIPS_FORGIVEN 3 /* for each newcomer */

int lab_identify(struct lab *lab, const char *cookie, struct lab_visit *ret, struct error *err)
{
    char digest[KEY_DIGEST_SIZE], id[ID_SIZE];
    struct lab_visit visit;
    key_digest(cookie, digest);
    if (cookies_find(lab->db, digest, id, &visit.expires_ms, err) < 0 ||
        participants_get(lab->db, id, &visit.participant, err) < 0 ||
        labs_get(lab->db, visit.participant.lab, &visit.event, err) < 0)
        return err->code == ENOENT
                   ? error_set(err, EKEYEXPIRED,
                               "you are not signed in: enter the event's code, or use your pass")
                   : error_code(err);
    text_copy(visit.cookie, sizeof(visit.cookie), cookie);
    *ret = visit;
    return 0;
}

static int sign_in(struct lab *lab, const char *participant, struct lab_visit *ret,
                   struct error *err)
{
    char cookie[LAB_SECRET_SIZE], digest[KEY_DIGEST_SIZE];
    random_hex(cookie, SECRET_DIGITS);
    key_digest(cookie, digest);
    int64_t expires_ms = clock_wall_ms() + (int64_t)LAB_COOKIE_S * 1000;
    if (cookies_add(lab->db, participant, digest, expires_ms, err) < 0 || db_sync(lab->db, err) < 0)
        return error_code(err);
    return lab_identify(lab, cookie, ret, err);
}

/* Past the limit a right code must be refused like a wrong one, or guessing would go on. The
 * exception is a random code, which cannot be guessed at any rate: so nobody can lock a room out.
 */
static int check_code(struct lab *lab, const char *code, const struct guesser *who,
                      struct lab_row *ret, struct error *err)
{
    char key[LAB_CODE_SIZE];
    int result = lab_code_key(code, key) ? labs_find(lab->db, key, ret, err) : -ENOENT;
    if ((result < 0 && result != -ENOENT) || (result == 0 && ret->code_is_random))
        return result;
    int taken = rates_take(who->rates, GUESSER_KINDS, err);
    if (taken < 0)
        return taken;
    if (!taken)
        return error_set(err, ETOOMANYREFS,
                         "too many wrong codes have come from your network: try again in a few "
                         "seconds");
    if (result < 0)
        return error_set(err, EBADE, "no event has that code");
    rates_give(who->rates, GUESSER_KINDS, 1);
    return 0;
}

int lab_enter(struct lab *lab, const struct lab_knock *knock, struct lab_visit *ret,
              struct error *err)
{
    struct guesser who = guesser_of(knock->address, knock->agent);
    struct lab_row event;
    if (lab_check_name(knock->name, err) < 0 ||
        check_code(lab, knock->code, &who, &event, err) < 0 || lab_check_here(event.id, err) < 0)
        return error_code(err);

    struct lab_visit known;
    int result = lab_identify(lab, knock->cookie, &known, err);
    if (result < 0 && result != -EKEYEXPIRED)
        return result;
    if (result == 0 && streq(known.event.id, event.id))
        return sign_in(lab, known.participant.id, ret, err);

    struct participant_row newcomer = { .entered_ms = clock_wall_ms() };
    random_id(newcomer.id);
    text_copy(newcomer.lab, sizeof(newcomer.lab), event.id);
    text_copy(newcomer.name, sizeof(newcomer.name), knock->name);
    if (lab_check_open(&event, err) < 0 || participants_add(lab->db, &newcomer, err) < 0)
        return error_code(err);
    rates_give(who.rates, GUESSER_KINDS, SLIPS_FORGIVEN);
    return sign_in(lab, newcomer.id, ret, err);
}

int lab_leave(struct lab *lab, const struct lab_visit *visit, struct error *err)
{
    char digest[KEY_DIGEST_SIZE];
    key_digest(visit->cookie, digest);
    return cookies_remove(lab->db, digest, err) < 0 ? error_code(err) : db_sync(lab->db, err);
}

int lab_recover(struct lab *lab, const char *pass, struct lab_visit *ret, struct error *err)
{
    const char *start = strstr(pass, PASS_PREFIX);
    if (!start)
        return error_set(err, EKEYREVOKED, "that is not a recovery pass");
    char secret[sizeof(PASS_PREFIX) + SECRET_DIGITS], digest[KEY_DIGEST_SIZE];
    text_copy(secret, sizeof(secret), start);
    key_digest(secret, digest);
    struct participant_row owner;
    int result = passes_find(lab->db, digest, &owner, err);
    if (result == -ENOENT)
        return error_set(err, EKEYREVOKED,
                         "that pass opens nothing here: it may have expired, been revoked, or been "
                         "replaced by a later download");
    if (result < 0 || lab_check_here(owner.lab, err) < 0)
        return error_code(err);
    return sign_in(lab, owner.id, ret, err);
}

int lab_pass_issue(struct lab *lab, const struct lab_visit *visit, json_t **ret, struct error *err)
{
    char secret[sizeof(PASS_PREFIX) + SECRET_DIGITS], digest[KEY_DIGEST_SIZE];
    random_hex(stpcpy(secret, PASS_PREFIX), SECRET_DIGITS);
    key_digest(secret, digest);
    int64_t expires_ms = clock_wall_ms() + LAB_PASS_DAYS * DAY_MS;
    cleanup(json_done) json_t *file =
        json_pack("{ss si ss ss so}", "format", "bothy-lab-pass", "version", 1, "about",
                  "Keep this file private: whoever has it can open your workspace.", "pass", secret,
                  "expires_at", json_timestamp(expires_ms));
    if (!file)
        return error_memory(err);
    if (passes_set(lab->db, visit->participant.id, digest, expires_ms, err) < 0 ||
        db_sync(lab->db, err) < 0)
        return error_code(err);
    *ret = take_ptr(&file);
    return 0;
}

int lab_pass_revoke(struct lab *lab, const struct lab_visit *visit, struct error *err)
{
    return passes_set(lab->db, visit->participant.id, NULL, 0, err) < 0 ? error_code(err)
                                                                        : db_sync(lab->db, err);
}
