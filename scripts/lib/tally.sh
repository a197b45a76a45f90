# shellcheck shell=bash
# Counts results. A test counts once for each build that it ran on, and a linter counts as one.

passed=0
failures=()

heading() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

# check NAME COMMAND...
check() {
    heading "$1"
    if "${@:2}"; then
        passed=$((passed + 1))
    else
        failures+=("$1")
        return 1
    fi
}

# count_results NAME STATUS, reading a line for each test: "passed TEST" or "failed TEST".
# A runner that failed or ran nothing is a failure even if it blames no test.
count_results() {
    local verdict test seen=0 before=${#failures[@]}
    while read -r verdict test; do
        seen=1
        case $verdict in
        passed) passed=$((passed + 1)) ;;
        failed) failures+=("$1: $test") ;;
        esac
    done
    if (($2 != 0 || !seen)) && ((${#failures[@]} == before)); then
        failures+=("$1")
    fi
}

summarise() {
    echo
    ((${#failures[@]} == 0)) || printf 'FAILED %s\n' "${failures[@]}"
    echo "$passed passed, ${#failures[@]} failed"
    ((${#failures[@]} == 0))
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return 0
    printf '%s\n' "$output"
    return 1
}
