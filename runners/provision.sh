#!/bin/sh
# Steps of a repair's set-up that are too long for the table in src/repair/setup/plan.c.
#   pnpm|yarn [fetch]   installs from the lock file; with `fetch`, runs none of the project's scripts
#   relink              see provision.py
set -eu

# The manager is installed if it is missing, in the version that package.json asks for.
need() {
    if "$1" --version >/dev/null 2>&1 && [ "$2" = "$1" ]; then return; fi
    npm install --global --force --prefix "$HOME/.local" "$2"
    hash -r
}

pinned() {
    node -p "(require('./package.json').packageManager || '').match(/^$1@[^+]+/)?.[0] || '$1'"
}

case $1 in
pnpm)
    need pnpm "$(pinned pnpm)"
    CI=1 pnpm install --frozen-lockfile ${2:+--ignore-scripts}
    if [ -z "${2-}" ]; then pnpm rebuild --pending; fi
    ;;
yarn)
    package=$(pinned yarn)
    if grep -q '^__metadata:' yarn.lock; then
        need yarn "@yarnpkg/cli-dist${package#yarn}"
        yarn install --immutable ${2:+--mode=skip-build}
    else
        need yarn "$package"
        if [ -z "${2-}" ]; then rm -f node_modules/.yarn-integrity; fi
        yarn install --frozen-lockfile --prefer-offline ${2:+--ignore-scripts}
    fi
    ;;
relink)
    # What cannot be read is not what the set-up installed.
    records=$(find / -xdev -name direct_url.json -path '*.dist-info/*' 2>/dev/null
        find /usr/local -name direct_url.json -path '*.dist-info/*' 2>/dev/null) || true
    if [ -n "$records" ] && command -v python3 >/dev/null; then
        printf '%s\n' "$records" | python3 "$(dirname "$0")/provision.py" relink
    fi
    ;;
esac
