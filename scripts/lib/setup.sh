# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. It prints only to standard
# error, so that standard output stays Squall's own.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libuv1-dev node-llhttp liblua5.4-dev
    libc-ares-dev libjansson-dev libssl-dev libsqlite3-dev libyaml-dev uthash-dev
    libhiredis-dev libjs-chart.js)

say() {
    echo "squall: $*" >&2
}

is_debian_12() {
    grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# Installs those of the Debian packages that are missing. Elsewhere it does nothing.
install_packages() {
    is_debian_12 || return 0
    local package missing=() installed as_root=()
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
    for package in "$@"; do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    if ! "${as_root[@]}" apt-get update -qq >&2 ||
        ! quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
            --no-install-recommends "${missing[@]}"; then
        say "could not install them; as root, run: apt-get install ${missing[*]}"
        return 1
    fi
}

# Stops, with the list of packages, unless the command succeeds. For systems other than Debian 12.
or_list_packages() {
    local -n packages=$1
    shift
    "$@" && return
    is_debian_12 || say "install your system's counterparts of these Debian packages: ${packages[*]}"
    return 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

# build FOLDER [CMAKE_OPTION...]
build() {
    local folder=$1
    shift
    mkdir -p "$folder"
    (
        flock 9
        or_list_packages BUILD_PACKAGES quietly cmake -S "$root" -B "$folder" "$@" &&
            quietly cmake --build "$folder" --parallel "$(getconf _NPROCESSORS_ONLN)"
    ) 9>"$folder/.lock"
}

# Makes sure that build/squall is there, and newer than its sources.
build_release() {
    local program=$root/build/squall
    [[ -x $program && -z $(find "$root/src" "$root/CMakeLists.txt" -newer "$program" -print -quit) ]] &&
        return
    install_packages "${BUILD_PACKAGES[@]}" || return
    say "building build/squall"
    build "$root/build" && touch "$program"
}

# need_from_conda FOLDER PROGRAM PACKAGE...
# Unless the program is on the PATH, puts the packages there, from conda-forge.
need_from_conda() {
    local prefix=$root/build/tools/$1 program=$2
    shift 2
    PATH=$PATH:$prefix/bin
    command -v "$program" >/dev/null && return
    command -v micromamba >/dev/null || {
        say "install $program, or micromamba to fetch it from conda-forge"
        return 1
    }
    say "fetching $* from conda-forge"
    quietly micromamba create -y -p "$prefix" -c conda-forge "$@"
}
