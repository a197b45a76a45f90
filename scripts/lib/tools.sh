# shellcheck shell=bash
# The test runner, linters and type checkers, at pinned versions, inside the repository.
# Needs packages.sh, and the repository's root as the working directory.

# Each release formats and warns a little differently, so every distribution gets the same one.
CLANG_RELEASE=14
# PyPI's clang-tidy 14 lacks the compiler's own headers.
declare -A CLANG_ON_PYPI=(['clang-format']=14.0.6 ['clang-tidy']=15.0.2.1)
SEAWEEDFS_RELEASE=4.09 # 4.18 holds writes back until it is 15 s old
CODING_CLIS=packaging/coding-clis/programs.sh

PATH=$PWD/.tools/bin:$PWD/.tools/venv/bin:$PATH

# when_changed FILE STAMP COMMAND...: runs the command unless it has succeeded for FILE as it is.
when_changed() {
    cmp -s "$1" "$2" || { "${@:3}" && cp "$1" "$2"; }
}

pip_install() {
    .tools/venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"
}

install_python_tools() {
    say "installing the Python tools in .tools/venv"
    /usr/bin/python3 -m venv .tools/venv && pip_install -r tests/requirements.txt
}

# Apart from the rest, and only for BOTHY_SLOW.
install_schemathesis() {
    say "installing Schemathesis in .tools/schemathesis"
    /usr/bin/python3 -m venv .tools/schemathesis &&
        .tools/schemathesis/bin/python -m pip install --quiet --disable-pip-version-check \
            -r tests/schemathesis.txt
}

install_node_tools() {
    say "installing the JavaScript tools in node_modules"
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
}

# Straight to the native programs: their launchers need a newer Node than Ubuntu 22.04 has.
link_node_tools() {
    local biome=("$PWD"/node_modules/@biomejs/cli-linux-*64/biome)
    local tsc=("$PWD"/node_modules/@typescript/typescript-linux-*/lib/tsc)
    ln -sf "${biome[0]}" "${tsc[0]}" .tools/bin
}

# E2B's SDK requires ES modules, which Debian 12's Node cannot. Playwright brings one that can.
link_newer_node() {
    node -e 'process.exit(process.features.require_module ? 0 : 1)' ||
        ln -sf "$PWD"/.tools/venv/lib/*/site-packages/playwright/driver/node .tools/bin
}

# The distribution's own build, if it has this release; Debian 13 does not.
install_clang_tool() {
    local versioned=$1-$CLANG_RELEASE
    if package_available "$versioned"; then
        install_missing "$versioned" && ln -sf "/usr/bin/$versioned" ".tools/bin/$1"
    elif [[ ! -x .tools/bin/$1 ]]; then
        # Straight to the program: its launcher needs a module that Python 3.12 no longer has.
        pip_install "$1==${CLANG_ON_PYPI[$1]}" &&
            ln -sf "$PWD"/.tools/venv/lib/*/site-packages/"${1/-/_}/data/bin/$1" .tools/bin
    fi
}

# An S3 server, which Debian lacks. Without micromamba, the tests that need it are skipped.
install_seaweedfs() {
    local record=(.tools/seaweedfs/conda-meta/seaweedfs-"$SEAWEEDFS_RELEASE"-*.json)
    [[ ! -e ${record[0]} ]] && command -v micromamba >/dev/null || return 0
    say "installing SeaweedFS in .tools/seaweedfs"
    micromamba create --yes --quiet --prefix "$PWD/.tools/seaweedfs" \
        --override-channels --channel conda-forge "seaweedfs=$SEAWEEDFS_RELEASE" >&2
}

# Only MCP's conformance tool needs so new a Node. Without micromamba, its test is skipped.
install_node22() {
    [[ ! -x .tools/node22/bin/node ]] && command -v micromamba >/dev/null || return 0
    say "installing Node 22 in .tools/node22"
    micromamba create --yes --quiet --prefix "$PWD/.tools/node22" \
        --override-channels --channel conda-forge nodejs=22 >&2
}

# Only the program: installing the package would start a web server on this machine, at every boot.
install_caddy() {
    command -v caddy >/dev/null && return 0
    say "unpacking Debian's caddy in .tools/caddy"
    package_available caddy || apt_get update
    rm -rf .tools/caddy && mkdir .tools/caddy &&
        (cd .tools/caddy && apt-get -qq download caddy && dpkg-deb --extract caddy_*.deb .) &&
        ln -sf "$PWD/.tools/caddy/usr/bin/caddy" .tools/bin
}

# Likewise: the package would start Prometheus. Some releases have promtool apart.
install_promtool() {
    command -v promtool >/dev/null && return 0
    local package
    package_available prometheus || apt_get update
    package=$(package_choice 'promtool|prometheus')
    say "unpacking promtool from Debian's $package in .tools/prometheus"
    rm -rf .tools/prometheus && mkdir .tools/prometheus &&
        (cd .tools/prometheus && apt-get -qq download "$package" &&
            dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb) &&
        ln -sf "$PWD/.tools/prometheus/usr/bin/promtool" .tools/bin
}

# Libraries start nothing, so they are installed. LLVM is only for PostgreSQL's JIT.
install_libraries_of() {
    local libraries
    mapfile -t libraries < <(LC_ALL=C apt-cache depends "$1" |
        sed -n '/libllvm/d; s/^ *Depends: lib/lib/p')
    install_missing "${libraries[@]}"
}

# Unpacked, as caddy is.
install_haproxy() {
    command -v haproxy >/dev/null && return 0
    say "unpacking Debian's haproxy in .tools/haproxy"
    package_available haproxy || apt_get update
    install_libraries_of haproxy && rm -rf .tools/haproxy && mkdir .tools/haproxy &&
        (cd .tools/haproxy && apt-get -qq download haproxy &&
            dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/sbin/haproxy && rm ./*.deb) &&
        ln -sf ../haproxy/usr/sbin/haproxy .tools/bin
}

# Likewise, with its client.
install_postgresql() {
    local package found=({,.tools/postgresql}/usr/lib/postgresql/*/bin/postgres)
    [[ -e ${found[0]} || -e ${found[-1]} ]] && return 0
    package_available postgresql || apt_get update
    package=$(LC_ALL=C apt-cache depends postgresql | grep -om1 'postgresql-[0-9][0-9]*') || return
    say "unpacking Debian's $package in .tools/postgresql"
    install_libraries_of "$package" && install_libraries_of "${package/-/-client-}" &&
        install_missing tzdata && rm -rf .tools/postgresql && mkdir .tools/postgresql &&
        (cd .tools/postgresql && apt-get -qq download "$package" "${package/-/-client-}" &&
            dpkg-deb --extract ./*client*.deb . && dpkg-deb --extract "$package"_*.deb . &&
            rm -rf ./*.deb usr/share/locale usr/lib/postgresql/*/lib/{bitcode,llvmjit*})
}

# Only their packages, of which a test builds the image.
fetch_coding_clis() {
    say "fetching Claude Code, Codex and opencode to .tools/coding-clis"
    rm -rf .tools/coding-clis && mkdir .tools/coding-clis &&
        (cd .tools/coding-clis && sh "$OLDPWD/$CODING_CLIS" fetch claude codex opencode)
}

install_cluster_tools() {
    mkdir -p .tools/bin
    install_missing iproute2 && install_postgresql && install_seaweedfs && install_haproxy
}

install_tools() {
    local status=0 fetching
    mkdir -p .tools/bin
    install_test_packages || status=1
    when_changed "$CODING_CLIS" .tools/coding-clis/fetched fetch_coding_clis &
    fetching=$!
    when_changed tests/requirements.txt .tools/venv/installed install_python_tools || status=1
    if [[ -n ${BOTHY_SLOW-} ]]; then
        when_changed tests/schemathesis.txt .tools/schemathesis/installed install_schemathesis ||
            status=1
    fi
    link_newer_node || status=1 # first, since npm leaves out what its Node is too old for
    when_changed package-lock.json node_modules/.installed install_node_tools || status=1
    link_node_tools || status=1
    install_seaweedfs || status=1
    install_node22 || status=1
    install_caddy || status=1
    install_promtool || status=1
    install_haproxy || status=1
    install_postgresql || status=1
    install_clang_tool clang-format || status=1
    install_clang_tool clang-tidy || status=1
    wait "$fetching" || status=1
    return "$status"
}
