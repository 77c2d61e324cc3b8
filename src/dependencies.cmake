# Finds the libraries. docs/internals/testing.md lists the same least versions, which
# tests/e2e/test_build_needs.py checks. All that is missing or too old is reported at once.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
include(CheckSymbolExists)

# `found` is empty if the library is missing.
function(report_unmet name found needed package)
    if(found STREQUAL "")
        set(found none)
    endif()
    set_property(GLOBAL APPEND_STRING PROPERTY unmet_needs
                 "   ${name}: found ${found}, but Squall needs ${needed} (${package})\n")
endfunction()

# Makes the target PkgConfig::PREFIX from the first of the pkg-config modules that is new enough.
function(need_library prefix name least package)
    list(TRANSFORM ARGN APPEND ">=${least}" OUTPUT_VARIABLE new_enough)
    pkg_search_module(${prefix} QUIET IMPORTED_TARGET GLOBAL ${new_enough})
    if(NOT ${prefix}_FOUND)
        pkg_search_module(older QUIET ${ARGN})
        report_unmet("${name}" "${older_VERSION}" "${least} or later" ${package})
        unset(older_FOUND CACHE)
    endif()
endfunction()

# For what pkg-config does not know. The cache entry `variable` leads to `file`, in which the groups
# of `pattern` are the parts of the version.
function(need_file variable file pattern name least package)
    set(found "")
    if(EXISTS "${file}")
        file(READ "${file}" text LIMIT 4096)
        set(found "an unknown version")
        if(text MATCHES "${pattern}")
            set(found ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
        endif()
    endif()
    if(NOT found VERSION_GREATER_EQUAL least)
        report_unmet("${name}" "${found}" "${least} or later" ${package})
        unset(${variable} CACHE)
    endif()
endfunction()

need_library(brotli Brotli 1.0 libbrotli-dev libbrotlidec)
need_library(cares c-ares 1.16 libc-ares-dev libcares)
need_library(hiredis hiredis 0.14 libhiredis-dev hiredis)
need_library(jansson jansson 2.14 libjansson-dev jansson)
need_library(uv libuv 1.44 libuv1-dev libuv)
need_library(yaml libyaml 0.2 libyaml-dev yaml-0.1)
need_library(lua Lua 5.4 liblua5.4-dev lua5.4 lua-5.4 lua54 lua)
need_library(ssl OpenSSL 3.0 libssl-dev libssl)
need_library(sqlite SQLite 3.31 libsqlite3-dev sqlite3)
need_library(utf8proc utf8proc 2.5 libutf8proc-dev libutf8proc)
need_library(zlib zlib 1.2.11 zlib1g-dev zlib)
need_library(zstd zstd 1.3 libzstd-dev libzstd)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    need_library(seccomp libseccomp 2.5 libseccomp-dev libseccomp)
endif()

# Lua's next version is another language.
if(lua_VERSION VERSION_GREATER_EQUAL 5.5)
    report_unmet(Lua ${lua_VERSION} 5.4 liblua5.4-dev)
    unset(lua_FOUND CACHE)
endif()

# The newest function that Squall calls came in 1.57, but Debian 12 has patched it into 1.52.
pkg_search_module(nghttp2 QUIET IMPORTED_TARGET GLOBAL libnghttp2)
if(nghttp2_FOUND AND nghttp2_VERSION VERSION_GREATER_EQUAL 1.52)
    set(CMAKE_REQUIRED_LIBRARIES PkgConfig::nghttp2)
    set(CMAKE_REQUIRED_QUIET ON)
    check_symbol_exists(nghttp2_option_set_stream_reset_rate_limit nghttp2/nghttp2.h nghttp2_will_do)
    unset(CMAKE_REQUIRED_LIBRARIES)
    unset(CMAKE_REQUIRED_QUIET)
endif()
if(NOT nghttp2_will_do)
    report_unmet(nghttp2 "${nghttp2_VERSION}" "1.57 or later" libnghttp2-dev)
    unset(nghttp2_FOUND CACHE)
    unset(nghttp2_will_do CACHE)
endif()

find_path(UTHASH_INCLUDE_DIR uthash.h)
need_file(UTHASH_INCLUDE_DIR ${UTHASH_INCLUDE_DIR}/uthash.h "UTHASH_VERSION ([0-9]+)\\.([0-9]+)"
          uthash 2.0 uthash-dev)

find_file(SQUALL_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js
          DOC "The chart.min.js of Chart.js, which is built into the reports and the dashboard")
need_file(SQUALL_CHART_JS ${SQUALL_CHART_JS} "Chart\\.js v([0-9]+)\\.([0-9]+)"
          Chart.js 3.9 libjs-chart.js)

# Most systems have llhttp as a library. Debian 12 has only its C sources, in node-llhttp.
pkg_search_module(system_llhttp QUIET libllhttp)
find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp)
if(system_llhttp_FOUND OR NOT LLHTTP_SOURCE_DIR)
    need_library(llhttp llhttp 8.1 libllhttp-dev libllhttp)
else()
    find_path(LLHTTP_INCLUDE_DIR llhttp.h PATHS /usr/share/include/llhttp)
    need_file(LLHTTP_INCLUDE_DIR ${LLHTTP_INCLUDE_DIR}/llhttp.h
              "VERSION_MAJOR ([0-9]+).#define LLHTTP_VERSION_MINOR ([0-9]+)" llhttp 8.1 node-llhttp)
endif()

get_property(unmet GLOBAL PROPERTY unmet_needs)
if(unmet)
    unset(system_llhttp_FOUND CACHE)
    message(FATAL_ERROR "Some libraries are missing or too old. Debian's packages are in brackets.\n"
        "${unmet}"
        "Install or upgrade them, and build again. If they are in an unusual place, set "
        "CMAKE_PREFIX_PATH. If your system has no newer ones, as on Ubuntu 22.04, use the static "
        "binary, which needs none: see docs/install.md.")
endif()

pkg_check_modules(crypto REQUIRED QUIET IMPORTED_TARGET GLOBAL libcrypto)
pkg_check_modules(decoders REQUIRED QUIET IMPORTED_TARGET GLOBAL zlib libbrotlidec libzstd)
target_include_directories(squall_flags SYSTEM INTERFACE ${UTHASH_INCLUDE_DIR})
if(TARGET PkgConfig::llhttp)
    add_library(llhttp ALIAS PkgConfig::llhttp)
else()
    add_library(llhttp STATIC ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c
                              ${LLHTTP_SOURCE_DIR}/llhttp.c)
    target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR})
    target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
endif()
