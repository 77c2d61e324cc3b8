# How the tests share two cores. The scripts give ctest nine slots, and a module takes:
#
#   6  if it needs most of the machine to keep time
#   4  unless it is listed here, so that two run at once
#   2  if it computes for less than a third of its time, so that four run at once
#   1  if only virtual time matters to it
#
# The last kind runs at the lowest priority, in the time for which the others wait. Each list starts
# with its longest module, which ctest then starts first.
set(E2E_NEEDS_ROOM catalogue_live)
set(E2E_BUSY audit_clients audit redis_keys dashboard growth soak report_html observe tls store)
set(E2E_WAITS explore verdict_live signal interception apps drill_export tcp fleet drill toxiproxy_traffic faults_engine
    faults proxy_connections databases postgres redis dns_transports shutdown proxy_malformed nginx dns_forward dns_lookups
    http2 http2_exec grpc_programs grpc_clients grpc terminal metrics result_format engine_streams own_breaker
    replay_proxies grpc_config toxiproxy_client cors)
set(E2E_COMPUTES catalogue mesh tune_advice tune_battery spring_exceptions traces spring_import
    script_library replay_failures tune_shards verdict_matchers spring_startup replay_logs
    check_settings spring_cloud check_pace replay_never replay_formats tune_traffic config_files dotnet_config
    build_needs tune_dropping tune_failures)

# Unit tests are of that kind too, and come last. Those on the real clock keep their priority.
set(UNIT_WAITS hops async_writer socket)

# Adds the test unit.NAME, whose command follows.
function(add_unit_test name)
    if(NOT name IN_LIST UNIT_WAITS)
        list(PREPEND ARGN nice -n 19)
    endif()
    add_test(NAME unit.${name} COMMAND ${ARGN})
endfunction()

# Adds the test e2e.NAME, whose command follows.
function(add_e2e_test name)
    # Those with more slots go first, or smaller ones would take each slot as it came free.
    set(order ${E2E_COMPUTES} ${E2E_NEEDS_ROOM} ${E2E_BUSY} the_rest ${E2E_WAITS})
    list(FIND order ${name} place)
    if(place EQUAL -1)
        list(FIND order the_rest place)
    endif()
    math(EXPR cost "1000 - ${place}")

    if(name IN_LIST E2E_COMPUTES)
        list(PREPEND ARGN nice -n 19)
        set(share PROCESSORS 1 RESOURCE_LOCK spare_time)
    elseif(name IN_LIST E2E_WAITS)
        set(share PROCESSORS 2)
    elseif(name IN_LIST E2E_NEEDS_ROOM)
        set(share PROCESSORS 6)
    else()
        set(share PROCESSORS 4)
    endif()
    add_test(NAME e2e.${name} COMMAND ${ARGN})
    set_tests_properties(e2e.${name} PROPERTIES COST ${cost} ${share})
endfunction()
