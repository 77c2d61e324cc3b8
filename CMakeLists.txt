cmake_minimum_required(VERSION 3.20)
project(squall VERSION 0.1.0 LANGUAGES C)

option(SQUALL_TESTS "Build the tests" OFF)
option(SQUALL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SQUALL_WERROR "Treat warnings as errors" OFF)
option(SQUALL_STATIC "Link one program that needs no shared library; it needs glibc 2.34" OFF)
option(SQUALL_FUZZ "Link the fuzz targets with libFuzzer, which needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A request passes through many small functions in many files, and inlining them halves its cost.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_link_time_optimization)
if(has_link_time_optimization AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
endif()

# It also clears many small structs, for which x86's `rep stos` is slow to start.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mstringop-strategy=libcall has_stringop_strategy)
if(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    add_compile_options($<$<CONFIG:RelWithDebInfo>:-O3> -fno-plt
                        $<$<BOOL:${has_stringop_strategy}>:-mstringop-strategy=libcall>)
endif()

# A seed must give the same run on every machine. Unlike x86-64, others make `char` unsigned, and
# round a multiply and an add as one.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-fsigned-char -ffp-contract=off)
endif()

if(SQUALL_SANITIZE)
    add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
    # The tests start thousands of processes. With less to relocate, each starts a quarter sooner.
    include(CheckLinkerFlag)
    set(static_sanitizers -static-libasan -static-libubsan -no-pie)
    check_linker_flag(C "-fsanitize=address,undefined;${static_sanitizers}" has_static_sanitizers)
    if(has_static_sanitizers)
        add_link_options(${static_sanitizers})
    endif()
endif()

if(SQUALL_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# What all of Squall's own code is compiled with.
add_library(squall_flags INTERFACE)
target_include_directories(squall_flags INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(squall_flags INTERFACE _GNU_SOURCE)
target_compile_options(squall_flags INTERFACE -Wall -Wextra -Wshadow -Wstrict-prototypes
                       $<$<BOOL:${SQUALL_WERROR}>:-Werror>)

add_subdirectory(src)
if(SQUALL_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
