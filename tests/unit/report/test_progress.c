/* The line that a terminal or a pipe is shown while a testbed runs. */
#include <stdlib.h>

#include "report/terminal/progress.h"
#include "support/server.h"

/* Fails unless a pipe's first line, after ten seconds, is that. */
static void assert_first_line(const char *expected)
{
    char *output = NULL;
    size_t size = 0;
    struct console console = {.stream = open_memstream(&output, &size)};
    struct progress progress = {.console = &console, .testbed = bench_testbed()};
    progress_start(&progress);
    pass_time(11 * SECOND);
    progress_stop(&progress);
    fclose(console.stream);
    const char *line = text("%s", output);
    free(output);
    assert_slice(slice_of(line), text("  10.0s | %s\n", expected));
}

TEST(a_slow_call_is_counted_once_and_is_no_error)
{
    start_load(declare_on_server("{after: 2600ms}", ""), "rate: 4");
    assert_first_line("api  4/s  errors 0%  p99 2.6s");
}

TEST(calls_that_hang_are_named_so_and_add_nothing_to_the_rate)
{
    start_load(declare_on_server("{after: 1h}", ""), "rate: 0.45, timeout: 1h");
    assert_first_line("api  5 in flight  4 hanging");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_slow_call_is_counted_once_and_is_no_error, bench_teardown),
        cmocka_unit_test_teardown(calls_that_hang_are_named_so_and_add_nothing_to_the_rate,
                                  bench_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
