# shellcheck shell=bash
# Fresh Debian roots, entered in namespaces of their own so that no mount or process outlasts them.

# What a root needs to reach the same mirrors as this machine.
PASSED_ON=(http_proxy https_proxy no_proxy npm_config_registry PIP_INDEX_URL)

# bootstrap RELEASE DIRECTORY: the least from which a repository can be cloned.
bootstrap() {
    say "bootstrapping Debian $1 in $2"
    root_remove "$2.new"
    unshare --mount --pid --fork \
        debootstrap --variant=minbase --include=ca-certificates,git "$1" "$2.new" >"$2.log"
    mv "$2.new" "$2"
}

root_remove() {
    rm -rf --one-file-system "$1"
}

# root_copy BASE ROOT
root_copy() {
    root_remove "$2"
    cp --archive --reflink=auto "$1" "$2"
    cp --dereference /etc/resolv.conf /etc/hosts "$2/etc"
    echo force-unsafe-io >"$2/etc/dpkg/dpkg.cfg.d/throwaway"
    if compgen -G '/usr/local/share/ca-certificates/*' >/dev/null; then
        cp -r /usr/local/share/ca-certificates "$2/usr/local/share"
        in_root "$2" update-ca-certificates >/dev/null
    fi
}

# Not chroot, inside which the kernel refuses user namespaces.
pivot() {
    local name environment=(HOME=/root LANG=C.UTF-8 container=bothy DEBIAN_FRONTEND=noninteractive
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
        {NODE_EXTRA_CA_CERTS,PIP_CERT}"=/etc/ssl/certs/ca-certificates.crt")
    for name in "${PASSED_ON[@]}"; do
        [[ ! -v $name ]] || environment+=("$name=${!name}")
    done
    pivot_root . mnt
    hash -r
    umount --lazy /mnt
    exec env -i "${environment[@]}" "$@"
}

mount_root() {
    mount --bind "$1" "$1"
    cd "$1" || exit
    mount -t proc proc proc
    mount -t tmpfs -o mode=755 tmpfs run
}

enter_shared() {
    mount_root "$1"
    mount --rbind /dev dev
    mount --rbind /sys sys
    if [[ -v CCACHE_DIR ]]; then
        mkdir -p root/.cache/ccache
        mount --bind "$CCACHE_DIR" root/.cache/ccache
    fi
    pivot "${@:2}"
}

# As a container would be: systemd can change nothing of this machine's but its own cgroups.
enter_apart() {
    local type point options
    mount_root "$1"
    rm -f dev/console
    mount --bind dev dev
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    mount --bind proc/sys/net proc/sys/net # these belong to the network namespace
    mount --rbind proc/sys proc/sys
    mount -o remount,bind,ro proc/sys
    mount -t sysfs -o ro sysfs sys
    [[ -e /sys/fs/cgroup/cgroup.controllers ]] || mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
    while read -r type point options; do
        mkdir -p ".$point"
        mount -t "$type" -o "$options" "$type" ".$point"
    done < <(hierarchies)
    pivot "${@:2}"
}

hierarchies() {
    findmnt -rn -t cgroup,cgroup2 -o FSTYPE,TARGET,FS-OPTIONS | grep ' /sys/fs/cgroup'
}

# cgroups_of PID prints the directory of its cgroup in each hierarchy.
cgroups_of() {
    local type point options controllers path
    while read -r type point options; do
        while IFS=: read -r _ controllers path; do
            if [[ $type == cgroup2 && -z $controllers || ,$options, == *,$controllers,* ]]; then
                echo "$point${path%/}"
            fi
        done <"/proc/$1/cgroup"
    done < <(hierarchies)
}

# unshared FLAGS FUNCTION ARGUMENT...
unshared() {
    # shellcheck disable=SC2016 # for the inner shell
    exec unshare "$1" --mount --pid --kill-child bash -ec 'source "$0"; "$@"' \
        "${BASH_SOURCE[0]}" "${@:2}"
}

# in_root ROOT COMMAND...: with this machine's network, devices and cgroups. The shell stays as
# the first process, to reap orphans.
in_root() (
    unshared --ipc enter_shared "$1" bash -c '"$@"; exit' - "${@:2}"
)

# in_booted_root ROOT COMMAND...: under the root's own systemd, with only loopback.
in_booted_root() (
    local root=$1 homes home boot init=''
    mapfile -t homes < <(cgroups_of $$ | sed "s|\$|/test-install-$$|")
    mkdir "${homes[@]}"
    trap 'kill -KILL ${init:-$boot}; wait; find "${homes[@]}" -depth -type d -delete' EXIT
    (
        for home in "${homes[@]}"; do
            # A new cpuset takes no process until it is given processors and memory.
            [[ ! -e $home/cpuset.cpu_exclusive ]] || cp "$home"/../cpuset.{cpus,mems} "$home"
            echo "$BASHPID" >"$home/cgroup.procs"
        done
        unshared -Cinu enter_apart "$root" /lib/systemd/systemd --unit=basic.target
    ) &>"$root.log" &
    boot=$!
    for _ in {1..600}; do
        init=$(pgrep --parent "$boot" --exact systemd) &&
            [[ -S /proc/$init/root/run/systemd/private ]] && break
        sleep 0.2
    done
    : "${init:?systemd did not start: see $root.log}"
    (
        for home in $(cgroups_of "$init"); do
            echo "$BASHPID" >"$home/cgroup.procs"
        done
        exec nsenter --all --target "$init" \
            env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin "${@:2}"
    )
)
