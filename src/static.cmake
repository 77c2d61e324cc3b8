# With SQUALL_STATIC, every library is found as an archive, and the program needs no other file.
# It is included before the libraries are looked for.
cmake_minimum_required(VERSION 3.22) # For PKG_CONFIG_ARGN.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
set(PKG_CONFIG_ARGN --static)

# Debian 12 calls the archive libuv_a.a. FindPkgConfig keeps a library that is already found.
find_library(pkgcfg_lib_uv_uv NAMES uv uv_a REQUIRED)

function(squall_link_statically program)
    target_sources(${program} PRIVATE net/static_program.c)
    # A static PIE keeps its addresses random. scripts/package reads the map for the licences.
    target_link_options(${program} PRIVATE -static-pie
        LINKER:-z,now,--gc-sections,--wrap=dlopen,-Map=${PROJECT_BINARY_DIR}/${program}.map)
endfunction()
