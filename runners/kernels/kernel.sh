# shellcheck shell=bash
# The bash kernel. src/code/internal.h has the protocol. Code is sourced into this very shell, so
# the kernel's own names all start with __k, and its descriptors move out of the way.

exec 207<&7 208>&8 209>&9 7<&- 8>&- 9>&-
shopt -s expand_aliases
BASH_ARGV0=bash
__k_count=0 __k_status=0 __k_stopped='' __k_verb='' __k_token='' __k_code=''

__k_read() {
    IFS= builtin read -r -d '' -u 207 "$1"
}

# Under extdebug, a status of 2 returns from the function or file that is about to run a command.
__k_unwind() {
    ((${#BASH_SOURCE[@]} <= 1)) || return 2
}

__k_interrupt() {
    ((${#BASH_SOURCE[@]} > 1)) || return 0
    __k_stopped=1
    shopt -s extdebug
}

__k_request() {
    local item
    __k_env=''
    __k_read __k_verb && __k_read __k_token && __k_read __k_code || builtin exit 0
    while __k_read item && [[ -n $item ]]; do
        builtin printf -v __k_env '%s%s=%q ' "$__k_env" "${item%%=*}" "${item#*=}"
    done
}

__k_fail() {
    builtin printf '\036%s[\n\036%s]{"type":"error","name":"%s","value":"%s","traceback":""}\n' \
        "$__k_token" "$__k_token" "$1" "$2" >&208
}

__k_read __k_code # the ends of the source, and of the list of files
__k_read __k_code
while :; do
    trap '' INT
    __k_request
    if [[ $__k_verb == run ]]; then
        __k_count=$((__k_count + 1)) __k_stopped=''
        trap '__k_interrupt; [[ -z $__k_stopped ]] || trap __k_unwind DEBUG' INT
        # A stray `break` ends this loop, rather than the kernel's.
        eval "for _ in 1; do $__k_env source /dev/fd/206; done" 206<<<"$__k_code"
        { __k_status=$? && set +ex; } 2>/dev/null
        if [[ -n $__k_stopped ]]; then
            trap - DEBUG
            shopt -u extdebug
            __k_fail KeyboardInterrupt ''
        elif ((__k_status != 0)); then
            __k_fail ExitStatus "$__k_status"
        fi
    fi
    builtin printf '\036%s.%d\n' "$__k_token" "$__k_count" >&208
    builtin printf '\036%s.%d\n' "$__k_token" "$__k_count" >&209
done
