#!/bin/sh
# All that runs in a remote's sandbox. The repository is repository.git, in the workspace.
#
#   prepare
#   advertise upload-pack|receive-pack
#   fetch                               the request is on standard input
#   push FILE MAX_KIB                   the request is in FILE, which is removed
set -eu

repository=$PWD/repository.git

# Settings are given here and not stored, so that every repository has today's. The three faults
# that are let pass are harmless, and lie in the history of many well-known projects.
git() {
    command git \
        -c core.fsync=all \
        -c gc.autoDetach=false -c gc.pruneExpire=now \
        -c receive.fsckObjects=true -c receive.fsck.badTimezone=ignore \
        -c receive.fsck.missingSpaceBeforeDate=ignore -c receive.fsck.zeroPaddedFilemode=ignore \
        -c receive.denyDeleteCurrent=ignore -c receive.shallowUpdate=true -c receive.unpackLimit=1 \
        -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true \
        "$@"
}

# Held until the script ends.
lock() {
    exec 9>>lock
    flock 9
}

prepare() {
    lock
    [ ! -d "$repository" ] || return 0
    rm -rf draft
    git init --quiet --bare --template= --initial-branch=main draft
    find draft -exec sync {} +
    mv draft "$repository"
    sync .
}

# Under the lock, any of these was left by a git that was killed.
sweep() {
    find . -name '*.lock' -delete
    rm -f objects/pack/*.keep
    rm -rf objects/tmp_objdir-* objects/incoming-* objects/pack/tmp_* objects/pack/.tmp-* gc.pid
}

# Frees what no ref needs, unless the refs are as they were the last time.
collect() {
    refs=$(git for-each-ref | git hash-object --stdin)
    [ "$refs" != "$(cat ../collected 2>/dev/null)" ] || return 0
    git gc --quiet </dev/null
    echo "$refs" >../collected
}

room_left() {
    used=$(du -sk .)
    echo $((($1 - ${used%%[!0-9]*}) * 1024))
}

point_head_at_a_branch() {
    ! git rev-parse --quiet --verify HEAD >/dev/null || return 0
    for wanted in refs/heads/main refs/heads/master refs/heads; do
        branch=$(git for-each-ref --count=1 --format='%(refname)' "$wanted")
        [ -z "$branch" ] || break
    done
    [ -z "$branch" ] || git symbolic-ref HEAD "$branch"
}

push() {
    size=$(wc -c <"$1")
    exec <"$1"
    rm "$1"
    lock
    find . -maxdepth 1 -name 'push-*' -mmin +10 -delete # of a server that died in between
    cd "$repository"
    [ ! -e ../pushing ] || sweep
    : >../pushing

    room=$(room_left "$2")
    if [ "$size" -gt "$room" ]; then
        collect
        room=$(room_left "$2")
    fi
    # To git, 0 is no limit. With 1, branches can still be deleted.
    git -c receive.maxInputSize=$((room > 1 ? room : 1)) receive-pack --stateless-rpc .
    point_head_at_a_branch
    # Git syncs files, but not the directories that name them.
    find refs -type d -exec sync HEAD . objects/pack {} +
    rm ../pushing
}

[ -d "$repository" ] || (prepare)
case $1 in
advertise) git "$2" --stateless-rpc --advertise-refs "$repository" ;;
fetch) git upload-pack --stateless-rpc "$repository" ;;
push) push "$2" "$3" ;;
esac
