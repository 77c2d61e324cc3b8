# shellcheck shell=bash
# Builds the static binary from Debian 12's archives, and gathers what their licences ask for.
# Source setup.sh first.

# shellcheck source=scripts/lib/sysroot.sh
source "${root:?}/scripts/lib/sysroot.sh"

# Prints the packages that hold the libraries, their headers and Chart.js.
library_packages() {
    printf '%s\n' "${BUILD_PACKAGES[@]}" linux-libc-dev node-llhttp | sort -u |
        grep -vxE 'gcc|make|cmake|pkg-config|libllhttp-dev'
}

# build_static MACHINE FOLDER SYSROOT [FLAGS]
# Debian's cross-compilers look in folders of their own before a sysroot, hence -B and -isystem.
build_static() {
    local triplet=$1-linux-gnu folder=$2 sysroot=$3
    PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_PATH='' \
        PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$triplet/pkgconfig:$sysroot/usr/share/pkgconfig \
        CMAKE_GENERATOR='Unix Makefiles' build "$folder" squall -DSQUALL_STATIC=ON \
        -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$1" -DCMAKE_SYSROOT="$sysroot" \
        -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE}=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
        -DCMAKE_C_COMPILER="$triplet-gcc" -DCMAKE_EXE_LINKER_FLAGS=-static-pie \
        -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O2 -DNDEBUG ${4-}" \
        -DCMAKE_C_FLAGS="-B$sysroot/usr/lib/$triplet -isystem $sysroot/usr/include/$triplet \
-isystem $sysroot/usr/include -ffile-prefix-map=$root/="
}

# build_static_with_profile MACHINE FOLDER SYSROOT
# Builds it to count its branches, gives it some usual work, and builds it again by those counts.
# Functions that the work never reached are optimised as they would be with no profile.
build_static_with_profile() {
    install_packages python3 nginx-light nghttp2-client redis-server
    # Debian 13's libgcov calls strtol by a name that Debian 12's glibc does not have.
    build_static "$@" '-fprofile-generate -fprofile-update=atomic -Wl,--defsym=__isoc23_strtol=strtol'
    find "$2" -name '*.gcda' -delete
    say "profiling it, and building it again"
    SQUALL=$2/squall PYTHONPATH=$root/tests/e2e:$root/tests quietly "${python:?}" -B -m bench.training
    build_static "$@" '-fprofile-use -fprofile-partial-training -Wno-missing-profile'
}

# linked_files FOLDER
# The archives from which the linker took a member, and the start-up objects.
linked_files() {
    sed -nE 's/^(\/[^ (]+\.a)\(.*/\1/p; s/^LOAD (\/.*crt[^/]*\.o)$/\1/p' "$1/squall.map"
}

# compiled_files FOLDER
# The headers and sources that the compiler read, and the files that were embedded.
compiled_files() {
    find "$1/src" -name '*.o.d' -exec cat {} + | tr -s ' ' '\n' | grep '^/'
    find "$1/src" -name build.make -exec sed -nE 's/^src\/\w+\.c: (\/.*)/\1/p' {} +
}

# packages_of SYSROOT COMPILER
# Prints the .deb of each file on standard input that is neither Squall's nor the compiler's. A
# file from anywhere else is an error, since its licence would be left out.
packages_of() {
    local sysroot=$1 compilers file list
    compilers=$(realpath "$(dirname "$("$2" -print-libgcc-file-name)")")
    sort -u | xargs -d '\n' realpath --no-symlinks | sort -u | while read -r file; do
        if [[ $file == "$sysroot"/* ]] &&
            list=$(grep -lxF "${file#"$sysroot"}" "$sysroot"/packages/*.list); then
            echo "${list%.list}.deb"
        elif [[ $file == "$sysroot"/* || ($file != "$root"/* && $file != "$compilers"/*) ]]; then
            say "the build used $file, which is in none of its packages"
            return 1
        fi
    done | sort -u
}

# shellcheck disable=SC2016
source_of() {
    dpkg-deb --show --showformat '${source:Package}=${source:Version}\n' "$1"
}

# copyright_of SYSROOT DEB
copyright_of() {
    echo "$1/usr/share/doc/$(dpkg-deb --field "$2" Package)/copyright"
}

heading() {
    printf '\n%s\n%s\n%s\n\n' "${RULE:=$(printf '=%.0s' {1..78})}" "$1" "$RULE"
}

# print_licences SYSROOT COMPILER SOURCES_NAME DEB...
print_licences() {
    local sysroot=$1 compiler=$2 sources=$3 package notices=() licence
    shift 3
    echo "This build of Squall holds parts of these Debian packages, unchanged:"
    echo
    for package; do
        echo "    $(dpkg-deb --field "$package" Package), from $(source_of "$package" | tr '=' ' ')"
    done
    cat <<EOT
    libgcc $("$compiler" -dumpfullversion), whose Runtime Library Exception asks for no notice

Their notices follow. The GNU C Library and libseccomp are covered by the GNU
Lesser General Public License. $sources has their
source and Squall's, with which you can link Squall to changed versions of them.
Whoever passes on the program must offer that file and this one with it.
EOT
    for package; do
        notices+=("$(copyright_of "$sysroot" "$package")")
        heading "$(dpkg-deb --field "$package" Package)"
        cat "${notices[-1]}"
    done
    heading "The libraries within chart.min.js"
    sed -n '/\/\*!$/,/\*\//s/^ \* //p' "$sysroot/usr/share/javascript/chart.js/chart.min.js"
    # A Debian notice only points to the text of a common licence.
    grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "${notices[@]}" | sort -u |
        while read -r licence; do
            heading "$licence"
            cat "$licence"
        done
}

# pack_sources MACHINE SYSROOT OUTPUT DEB...
# Section 6 of the LGPL 2.1 asks for each such library's source, and for all that it takes to link
# the program again. Any library whose notice mentions that licence is taken to be under it.
pack_sources() {
    local machine=$1 sysroot=$2 output=$3 package source
    local folder=$root/build/static/$machine/library-sources
    shift 3
    rm -rf "$folder"
    mkdir -p "$folder"
    for package; do
        grep -qE 'LGPL|Lesser General' "$(copyright_of "$sysroot" "$package")" || continue
        source=$(source_of "$package")
        (
            cd "$folder" || exit
            # Debian publishes glibc's as a package, which even a mirror of binaries has.
            if [[ $source == glibc=* ]]; then
                quietly private_apt "$machine" download "${source/=/-source=}"
            else
                quietly private_apt "$machine" source --download-only --only-source "$source"
            fi
        )
    done
    tar --create --file "$output" --owner=0 --group=0 --exclude=node_modules --exclude=__pycache__ \
        --transform "s,^,$(basename "$output" .tar)/,S" -C "$root" CMakeLists.txt README.md docs \
        scenarios scripts src tests/bench tests/e2e/support -C "$folder/.." library-sources
}

# package_static MACHINE
# Prints the path of each file that it makes.
package_static() {
    local machine=$1 compiler=$1-linux-gnu-gcc work=$root/build/static/$1 name list packages linked
    local sysroot=$work/sysroot folder=$work/build
    [[ $machine == "$(uname -m)" ]] || install_packages "gcc-${machine/_/-}-linux-gnu"
    mapfile -t packages < <(library_packages)
    update_private_apt "$machine"
    unpack_packages "$machine" "$sysroot" "${packages[@]}"
    # A package's files keep their own dates, so make would not see that they are new.
    [[ $folder/CMakeCache.txt -nt $sysroot/packages/versions ]] || rm -rf "$folder"
    say "building the static binary for $machine"
    if [[ $machine == "$(uname -m)" ]]; then
        build_static_with_profile "$machine" "$folder" "$sysroot"
    else
        build_static "$machine" "$folder" "$sysroot"
    fi

    list=$({ linked_files "$folder" && compiled_files "$folder"; } | packages_of "$sysroot" "$compiler")
    mapfile -t packages <<<"$list"
    list=$(linked_files "$folder" | packages_of "$sysroot" "$compiler")
    mapfile -t linked <<<"$list"

    name=squall-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$folder/CMakeCache.txt")-linux-$machine
    mkdir -p "$root/build/dist"
    cd "$root/build/dist" || return
    # The program comes last, so that a failure cannot leave it without the rest.
    rm -f "$name"*
    pack_sources "$machine" "$sysroot" "$PWD/$name-sources.tar" "${linked[@]}"
    print_licences "$sysroot" "$compiler" "$name-sources.tar" "${packages[@]}" >"$name-licences.txt"
    "$machine-linux-gnu-strip" -o "$name" "$folder/squall"
    sha256sum "$name" >"$name.sha256"
    ls "$PWD/$name"*
}
