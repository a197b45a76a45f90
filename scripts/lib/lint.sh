# shellcheck shell=bash
# Linters run on all code, and type checkers on all but tests. Needs tools.sh and tally.sh.

# A layer may include those of a lower rank.
declare -A LAYER_RANK=(
    [base]=0 [wire]=1 [http]=1 [archive]=1 [jail]=2 [guest]=2 [catalog]=2 [cli]=2 [store]=1
    [filter]=1 [metrics]=1 [s3]=2 [cluster]=3 [link]=4 [monitor]=5
    [sandbox]=4 [code]=5 [image]=5 [model]=5 [net]=5 [gateway]=6 [preview]=6 [bucket]=7 [remote]=7
    [run]=6 [template]=6 [app]=7 [repair]=7 [lab]=8 [toolkit]=8 [agent]=9 [api]=10 [daemon]=11
)

# Takes find's tests. The benchmark's tasks are faulty on purpose.
code_files() {
    find bench examples packaging runners scripts src starters tests web .ci \
        \( -path bench/repair/tasks -o -name node_modules \) -prune -o -type f \( "$@" \) -print |
        sort
}

lint_layers() {
    local file line used own status=0
    while IFS=: read -r file line used; do
        own=${file#src/} own=${own%%/*}
        used=${used#*\"} used=${used%%/*}
        if [[ -z ${LAYER_RANK[$own]-} || -z ${LAYER_RANK[$used]-} ]]; then
            echo "$file:$line: give both $own and $used a rank in ${BASH_SOURCE[0]}"
            status=1
        elif [[ $used != "$own" && ($used == cli || ${LAYER_RANK[$used]} -ge ${LAYER_RANK[$own]}) ]]
        then
            echo "$file:$line: $own includes $used, which is not below it"
            status=1
        fi
    done < <(grep -rn --include='*.[ch]' '^#include ".*/' src)
    return "$status"
}

lint_c_format() {
    code_files -name '*.[ch]' | xargs clang-format --dry-run --Werror
}

# In a build directory of its own: a new compiler's warning must not stop a user's `make`.
typecheck_c() {
    [[ -f build-strict/build.ninja ]] || meson setup build-strict -Dwerror=true -Ddebug=false >/dev/null
    quietly ninja -C build-strict -k 0
}

# The linker takes whichever of the two it meets first, and says nothing.
lint_symbols() (
    set -o pipefail
    cd "${1:-build-strict}" || exit
    ninja -t targets all | sed -n 's/^\(src\/.*\.a\): .*/\1/p' |
        xargs nm --print-file-name --extern-only --defined-only --portability |
        awk '$3 ~ /^[BDRT]$/ { if ($2 in seen) { print $1, $2, "is also in", seen[$2]; bad = 1 }
                               seen[$2] = $1 }
             END { exit bad || !NR }'
)

# Takes clang-tidy's flags. A header's finding comes once for each file that includes it; the notes are long.
lint_c() {
    code_files -name '*.c' |
        xargs -P "$(nproc)" -n 4 clang-tidy --quiet -p build-strict "$@" 2>&1 |
        awk '/: (warning|error): |^([Ee]rror|Stack dump|xargs)/ && !seen[$0]++'
}

lint_shell() {
    code_files -name '*.sh' -o ! -name '*.*' -executable |
        xargs shellcheck --external-sources
}

# A directory at a time, since programs in different ones share module names.
typecheck_python() {
    local dir status=0
    for dir in $(code_files -name '*.py' ! -path 'tests/*' ! -path '*/tests/*' | xargs dirname | sort -u); do
        mypy --no-error-summary "$dir"/*.py || status=1
    done
    return "$status"
}

# The bundle brings the packages, and with them their types.
typecheck_web() {
    web/bundle --install && tsc --project web
}

# All but clang-tidy, which takes minutes.
run_quick_linters() {
    check "includes point downwards" lint_layers
    check "clang-format" lint_c_format
    check "ruff check" ruff check --quiet
    check "ruff format" ruff format --check --quiet
    check "biome" biome ci --error-on-warnings --colors=off
    check "shellcheck" lint_shell
    check "mypy" typecheck_python
    check "tsc" tsc
    check "tsc on starters" tsc --project starters
    check "tsc on web" typecheck_web
    check "no compiler warnings" typecheck_c
    check "no symbol is defined twice" lint_symbols
}
