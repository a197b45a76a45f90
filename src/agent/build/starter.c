/* What a build begins with. The files are in starters/, and tell the model of themselves. */
#include "agent/build/internal.h"
#include "base/embedded.h"
#include "base/text.h"
#include "sandbox/transfer.h"

#include <limits.h>

extern const struct embedded_file starter_files[];

static const struct starter starters[] = {
    {
        .name = "vite",
        .install = "cmp -s package.json node_modules/.installed || {"
                   " npm install --include=dev --no-audit --no-fund --no-update-notifier"
                   " --fetch-retries=1 --fetch-retry-mintimeout=500 &&"
                   " mkdir -p node_modules && cp package.json node_modules/.installed; }",
        .build = "npm run --silent build",
        .serve = "exec node server.js",
        .no_supply =
            (const char *const[]){ "code ECONN", "code ENOTFOUND", "code EAI_AGAIN",
                                   "code ETIMEDOUT", "code ENETUNREACH", "code EHOSTUNREACH",
                                   "code ERR_SOCKET_TIMEOUT", "code FETCH_ERROR", "code E401",
                                   "code E403", "code E429", "code E50", "CERT_", NULL },
    },
    {
        .name = "python",
        /* Only pip's log tells an index that refuses from one that lacks the package. */
        .install = "[ -s requirements.txt ] || exit 0; log=$(mktemp); trap 'rm $log' EXIT;"
                   " PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --user --quiet --retries 1"
                   " --disable-pip-version-check --log $log -r requirements.txt || {"
                   " grep 'Could not fetch URL' $log | grep -v ': 404 '; exit 1; }",
        /* By default a file that changes twice in a second passes for unchanged. */
        .build = "python3 -m compileall -qf --invalidation-mode checked-hash -x '/\\.' .",
        .serve = "exec python3 server.py",
        .no_supply = (const char *const[]){ "Could not fetch URL", "No module named pip",
                                            "Max retries exceeded", NULL },
    },
};

const struct starter *starter_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(starters); i++)
        if (streq(name, starters[i].name))
            return &starters[i];
    return NULL;
}

const struct starter *starter_of(const json_t *spec)
{
    return starter_named(json_text(spec, "starter")) ?: starters;
}

int starter_lay(const struct starter *starter, struct sandbox *sandbox, struct error *err)
{
    for (const struct embedded_file *file = starter_files; file->name; file++) {
        const char *rest =
            text_after(file->name, starter->name) ?: text_after(file->name, "common");
        if (!rest || *rest != '/')
            continue;
        char path[PATH_MAX];
        text_format(path, sizeof(path), SANDBOX_WORKSPACE "%s", rest);
        if (sandbox_write_file(sandbox, path, file->data, file->len, 0, err) < 0)
            return error_wrap(err, "write the starter");
    }
    return 0;
}
