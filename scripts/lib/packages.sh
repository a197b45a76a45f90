# shellcheck shell=bash
# The Debian and Ubuntu packages that bothy needs. "a|b" is content with either, and installs the
# first that the distribution has.

BUILD_PACKAGES=(
    gcc libc6-dev make meson ninja-build 'pkgconf|pkg-config' ca-certificates
    libarchive-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libjansson-dev
    'libllhttp-dev|node-llhttp' libmnl-dev libpcre2-dev libseccomp-dev libsodium-dev libsqlite3-dev
    libexpat1-dev libpq-dev libssl-dev libwslay-dev libyaml-dev liblzma-dev libzstd-dev zlib1g-dev
)
TEST_PACKAGES=(
    bubblewrap busybox-static git libcmocka-dev openssl python3-venv shellcheck
    curl gpg gpg-agent jq python3-pip wget
    iproute2 isal musl-tools python3-pytest s3fs skopeo strace zstd
    python3-ipython python3-matplotlib python3-pandas
    'chromium-headless-shell|chromium-browser' jupyter-notebook
    fish groff-base zsh
)

# COMMAND:PACKAGE. Another package may have brought the command, and would conflict with this one.
BUILD_COMMANDS=(python3:python3 node:nodejs npm:npm sudo:sudo)

say() {
    printf 'bothy: %s\n' "$*" >&2
}

package_installed() {
    local name
    for name in ${1//|/ }; do
        dpkg-query -W -f '${Status}\n' "$name" 2>/dev/null | grep -q ' ok installed$' && return 0
    done
    return 1
}

package_available() {
    [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) =~ Candidate:\ [0-9] ]]
}

package_choice() {
    local name
    for name in ${1//|/ }; do
        package_available "$name" && break
    done
    echo "$name"
}

# Sandboxes see only /usr, so a copy in a home directory is of no use.
command_under_usr() {
    local path
    for path in "/usr/local/bin/$1" "/usr/bin/$1"; do
        [[ -x $path && $(realpath "$path") == /usr/* ]] && return 0
    done
    return 1
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# Takes packages, and COMMAND:PACKAGE pairs.
install_missing() {
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian or Ubuntu; assuming that the equivalents of these are installed: $*"
        return 0
    fi
    local item missing=() chosen=()
    for item; do
        if [[ $item == *:* ]]; then
            command_under_usr "${item%:*}" || missing+=("${item#*:}")
        else
            package_installed "$item" || missing+=("$item")
        fi
    done
    ((${#missing[@]})) || return 0

    say "installing with apt-get, as root: ${missing[*]//|/ or }"
    if ((EUID != 0)) && ! command -v sudo >/dev/null; then
        say "there is no sudo here: install those packages as root, then run this again"
        return 1
    fi
    apt_get update || say "some package lists could not be fetched; trying with the rest"
    for item in "${missing[@]}"; do
        chosen+=("$(package_choice "$item")")
    done
    apt_get install -y --no-install-recommends "${chosen[@]}"
}

install_build_packages() {
    install_missing "${BUILD_PACKAGES[@]}" "${BUILD_COMMANDS[@]}"
}

install_test_packages() {
    install_missing "${BUILD_PACKAGES[@]}" "${BUILD_COMMANDS[@]}" "${TEST_PACKAGES[@]}"
}
