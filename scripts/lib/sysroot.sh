# shellcheck shell=bash
# Debian 12's packages for any architecture, unpacked under build/. apt keeps its state there too,
# so the machine's packages and architectures stay as they are. Source setup.sh first.

declare -A DEBIAN_ARCHITECTURES=([x86_64]=amd64 [aarch64]=arm64)

# private_apt MACHINE ARGUMENT...
private_apt() {
    local state=${root:?}/build/static/$1/apt architecture=${DEBIAN_ARCHITECTURES[$1]}
    shift
    apt-get -o Dir::State="$state" -o Dir::State::status=/dev/null \
        -o Dir::Cache="$state" -o Dir::Etc::SourceList="$state/sources.list" \
        -o Dir::Etc::SourceParts=/dev/null -o APT::Architecture="$architecture" \
        -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" "$@"
}

# update_private_apt MACHINE
# It uses the machine's own Debian mirrors.
update_private_apt() {
    local state=$root/build/static/$1/apt codename
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' | sort -u |
        sed -nE "s/^(\S+) $codename(-updates|-security)? main$/deb \1 bookworm\2 main\ndeb-src \1 bookworm\2 main/p" \
            >"$state/sources.list"
    [[ -s $state/sources.list ]] || {
        say "this needs Debian, with its main archive among apt's sources"
        return 1
    }
    quietly private_apt "$1" update --error-on=any
}

# unpack_packages MACHINE FOLDER PACKAGE...
# Fetches those packages, without what they depend on. FOLDER/packages then has each .deb, and
# beside it a list of its files. A folder that has today's versions already is left alone.
unpack_packages() {
    local machine=$1 folder=$2 wanted package
    shift 2
    wanted=$(cd / && private_apt "$machine" download --print-uris "$@")
    [[ -f $folder/packages/versions && $(<"$folder/packages/versions") == "$wanted" ]] && return
    rm -rf "$folder"
    mkdir -p "$folder/packages"
    (cd "$folder/packages" && quietly private_apt "$machine" download "$@")
    for package in "$folder"/packages/*.deb; do
        dpkg-deb --vextract "$package" "$folder" | sed 's/^\.//' >"${package%.deb}.list"
    done
    echo "$wanted" >"$folder/packages/versions"
}
