# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. It prints only to standard
# error, so that standard output stays Squall's own.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cores=$(getconf _NPROCESSORS_ONLN)
# The system's own Python is the one that sees its python3-* packages.
# shellcheck disable=SC2034
python=/usr/bin/python3

# Debian's release, such as 13. It is empty on any other system.
debian=''
if grep -qsx ID=debian /etc/os-release; then
    debian=$(sed -n 's/^VERSION_ID="\(.*\)"$/\1/p' /etc/os-release)
fi

# Debian 12 has only llhttp's sources.
llhttp_package=libllhttp-dev
[[ $debian != 12 ]] || llhttp_package=node-llhttp

BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config libuv1-dev "$llhttp_package" liblua5.4-dev
    libc-ares-dev libjansson-dev libssl-dev libsqlite3-dev libyaml-dev uthash-dev
    libnghttp2-dev libhiredis-dev libseccomp-dev libjs-chart.js zlib1g-dev libbrotli-dev libzstd-dev
    libutf8proc-dev)
UNIT_PACKAGES=(libcmocka-dev python3 ninja-build mold)
E2E_PACKAGES=(python3-websockets curl nginx-light bind9-dnsutils tmux strace dnsmasq-base
    python3-requests python3-aiohttp wget python3-grpcio python3-psycopg2 python3-redis
    postgresql redis-server openssl python3-yaml python3-jsonschema python3-urllib3 chromium
    fonts-dejavu-core prometheus groff-base musl-tools python3-pytest nghttp2-client nghttp2-server
    haproxy tzdata python3-h2)

say() {
    echo "squall: $*" >&2
}

# Whether the names of the packages are known to hold here.
can_install() {
    [[ $debian == 12 || $debian == 13 ]]
}

# Installs those of the Debian packages that are missing. Elsewhere it does nothing.
install_packages() {
    can_install || return 0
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

# Stops, with the list of packages, unless the command succeeds. For systems other than Debian 12 and 13.
or_list_packages() {
    local -n packages=$1
    shift
    "$@" && return
    can_install || say "install your system's counterparts of these Debian packages: ${packages[*]}"
    return 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

# build FOLDER TARGETS [CMAKE_OPTION...]
# TARGETS has spaces between its names.
build() {
    local folder=$1 targets
    read -ra targets <<<"$2"
    shift 2
    mkdir -p "$folder"
    (
        flock 9
        or_list_packages BUILD_PACKAGES quietly cmake -S "$root" -B "$folder" "$@" &&
            quietly cmake --build "$folder" --parallel "$cores" --target "${targets[@]}"
    ) 9>"$folder/.lock"
}

# build_tests NAME TARGETS [CMAKE_OPTION...]
# Builds under build/NAME. A change relinks every unit test, so it takes Ninja and mold if it can.
build_tests() {
    local linker='' generator='Unix Makefiles'
    command -v mold >/dev/null && linker=-fuse-ld=mold
    command -v ninja >/dev/null && generator=Ninja
    CMAKE_GENERATOR=$generator or_list_packages UNIT_PACKAGES build "$root/build/$1" "$2" \
        -DCMAKE_BUILD_TYPE=Debug -DSQUALL_TESTS=ON -DCMAKE_EXE_LINKER_FLAGS="$linker" "${@:3}"
}

# build_sanitized TARGETS
build_sanitized() {
    build_tests test "$1" -DSQUALL_SANITIZE=ON -DSQUALL_WERROR=ON -DSQUALL_RELEASE="$root/build/squall"
}

# run_tests NAME [CTEST_OPTION...]
# tests/schedule.cmake says how tests share the nine slots.
run_tests() {
    ctest --test-dir "$root/build/$1" --output-on-failure --no-tests=error --parallel 9 "${@:2}"
}

# install_npm_packages FOLDER
install_npm_packages() {
    local folder=$root/$1
    cmp -s "$folder/package-lock.json" "$folder/node_modules/.installed-lock.json" && return
    say "installing the npm packages of $1"
    quietly npm ci --prefix "$folder" --ignore-scripts --no-audit --no-fund &&
        cp "$folder/package-lock.json" "$folder/node_modules/.installed-lock.json"
}

# Installs all that any test needs.
install_test_packages() {
    command -v npm >/dev/null || E2E_PACKAGES+=(npm)
    install_packages "${BUILD_PACKAGES[@]}" "${UNIT_PACKAGES[@]}" "${E2E_PACKAGES[@]}" &&
        or_list_packages E2E_PACKAGES install_npm_packages tests/npm &&
        or_list_packages E2E_PACKAGES install_npm_packages scenarios/apps
}

# Makes sure that build/squall is there, and newer than its sources.
build_release() {
    local program=$root/build/squall
    [[ -x $program && -z $(find "$root/src" "$root/CMakeLists.txt" -newer "$program" -print -quit) ]] &&
        return
    install_packages "${BUILD_PACKAGES[@]}" || return
    say "building build/squall"
    build "$root/build" all && touch "$program"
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
