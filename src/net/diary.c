#include "base/hash.h"
#include "base/text.h"
#include "net/internal.h"

#define OTHERS_MAX 600

bool diary_admits(struct diary *diary, enum diary_kind kind, const char *detail)
{
    uint32_t hash = (uint32_t)hash_mix(HASH_START, detail, strlen(detail));
    unsigned *written = &diary->written[kind];
    for (unsigned i = 0; kind != DIARY_OTHER && i < *written; i++)
        if (diary->decisions[kind][i] == hash)
            return false;
    if (*written == (kind == DIARY_OTHER ? OTHERS_MAX : DIARY_DECISIONS_MAX)) {
        diary->unwritten++;
        return false;
    }
    if (kind != DIARY_OTHER)
        diary->decisions[kind][*written] = hash;
    ++*written;
    return true;
}

unsigned diary_turn(struct diary *diary, bool now)
{
    if (!now && clock_ms() < diary->ends_ms)
        return 0;
    unsigned unwritten = diary->unwritten;
    *diary = (struct diary){ .ends_ms = clock_ms() + MINUTE_MS };
    return unwritten;
}

void diary_write(struct recorder *recorder, const struct caller *caller, const char *operation,
                 const char *result, const char *detail)
{
    char cut[AUDIT_DETAIL_SIZE];
    text_copy(cut, sizeof(cut), detail);
    recorder_add(recorder, &(struct audit_entry){ .tenant = caller->tenant,
                                                  .key_id = "",
                                                  .operation = operation,
                                                  .sandbox = caller->sandbox,
                                                  .runtime = "none",
                                                  .result = result,
                                                  .exit_code = -1,
                                                  .detail = cut });
}
