# shellcheck shell=bash
# Linters run on all code, and type checkers on all but tests. Needs tools.sh and tally.sh.

# The directories of src/, highest first. Each may include those of later groups, but for programs.
LAYERS=(
    "daemon" "api" "agent" "toolkit lab" "app bucket remote repair" "gateway preview run template"
    "code image model monitor net" "sandbox link" "cluster" "cli jail guest catalog s3"
    "store wire http archive filter metrics" "base"
)
PROGRAMS="daemon cli jail guest"

# Takes find's tests. The benchmark's tasks are faulty on purpose.
code_files() {
    find bench examples packaging runners scripts src starters tests web .ci \
        \( -path bench/repair/tasks -o -name node_modules \) -prune -o -type f \( "$@" \) -print |
        sort
}

lint_layers() {
    local -A depth
    local i name file line text own used status=0
    for i in "${!LAYERS[@]}"; do
        for name in ${LAYERS[i]}; do depth[$name]=$i; done
    done
    diff <(printf '%s\n' "${!depth[@]}" | sort) <(find src/* -prune -type d -printf '%f\n' | sort) ||
        { echo "LAYERS in ${BASH_SOURCE[0]} must name each directory of src/"; return 1; }

    while IFS=: read -r file line text; do
        own=${file#src/} own=${own%%/*}
        used=${text#*[\"<]} used=${used%%/*}
        if [[ $text =~ \<(.*)\> && ! -e src/${BASH_REMATCH[1]} ]]; then
            continue # the system's
        elif [[ $text != "#include \"$used/"* || $text == *..* || -z ${depth[$used]-} ]]; then
            echo "$file:$line: write an include as \"layer/file.h\""
        elif [[ $used == "$own" ]]; then
            continue
        elif [[ " $PROGRAMS " == *" $used "* ]] || ((depth[$used] <= depth[$own])); then
            echo "$file:$line: $own includes $used, which is not a library below it"
        elif [[ $text == *internal.h* ]]; then
            echo "$file:$line: $own includes what is internal to $used"
        else
            continue
        fi
        status=1
    done < <(grep -rnE --include='*.[ch]' '^\s*#\s*include' src)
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
