#!/bin/sh
# programs.sh fetch|install PROGRAM...
#
# `fetch` puts the programs' packages from npm in the working directory, unless they are there.
# `install` also unpacks them there, and links them into bin/. These are the makers'
# packages for one platform, which need no Node and run no install script.
set -eu

CLAUDE_VERSION=2.1.358
CODEX_VERSION=0.177.3
OPENCODE_VERSION=1.19.5

die() {
    echo "programs.sh: $*" >&2
    exit 2
}

machine=$(uname -m)
codex_dir=vendor/$machine-unknown-linux-musl
case $machine in
x86_64) platform=linux-x64 variant=-baseline ;; # which needs no AVX2
aarch64) platform=linux-arm64 variant= ;;
*) die "there are no packages for $machine" ;;
esac

describe() {
    case $1 in
    claude) name=@anthropic-ai/claude-code-$platform version=$CLAUDE_VERSION path=claude ;;
    codex) name=@openai/codex version=$CODEX_VERSION-$platform path=$codex_dir/bin/codex ;;
    opencode) name=opencode-$platform$variant version=$OPENCODE_VERSION path=bin/opencode ;;
    *) die "$1 is not claude, codex or opencode" ;;
    esac
    archive=$1-$version.tgz
}

fetch() {
    [ ! -f "$archive" ] || return 0
    (cd "$work" && npm pack --cache cache --loglevel=error "$name@$version" >/dev/null)
    mv "$work"/*.tgz "$archive"
}

install() {
    fetch
    mkdir -p "$1" bin
    gzip=$(command -v igzip || echo gzip) # twice as quick
    tar -I "$gzip" -xf "$archive" -C "$1" --strip-components=1 --no-same-owner
    rm "$archive"
    ln -s "../$1/$path" "bin/$1"
    # opencode searches with ripgrep, and would download it in every sandbox.
    if [ "$1" = codex ] && ! command -v rg >/dev/null; then
        ln -s "../codex/$codex_dir/codex-path/rg" bin/rg
    fi
    HOME=$work TMPDIR=$work "bin/$1" --version
}

action=${1-}
[ "$action" = fetch ] || [ "$action" = install ] || die "say fetch or install"
shift
for program; do
    describe "$program"
done

# All at once, since each has one thread's worth of work.
scratch=$(mktemp -d "$PWD/scratch.XXXXXX") jobs='' status=0
for program; do
    describe "$program"
    work=$scratch/$program
    mkdir "$work"
    if [ "$action" = fetch ]; then fetch; else install "$program"; fi &
    jobs="$jobs $!"
done
for job in $jobs; do
    wait "$job" || status=1
done
rm -r "$scratch"
exit "$status"
