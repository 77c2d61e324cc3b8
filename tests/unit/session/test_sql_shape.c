#include "session/postgres/sql_shape.h"
#include "support/test.h"

#include <stdlib.h>

static void assert_shape(const char *sql, bool backslashes_escape, const char *shape)
{
    struct sql_scratch scratch = {0};
    char *found = slice_copy(sql_read(slice_of(sql), backslashes_escape, &scratch).shape);
    assert_string_equal(found, shape);
    free(found);
    sql_scratch_deinit(&scratch);
}

TEST(every_kind_of_value_is_taken_out)
{
    static const char *const cases[][2] = {
        {"a = 'it''s' AND b = 'c:\\' AND c", "a = ? AND b = ? AND c"},
        {"E'a\\'b' e'\\\\' x'1f' B'01' N'a' U&'a'", "? ? ? ? ? U&?"},
        {"E'a'\n'b\\'c' d", "? ? d"},
        {"$$a'b$$ $x$ $$ $y$ $x$ $1 $12", "? ? ? ?"},
        {"1 1.5 .5 1e-7 0x1F 1_000 -2 TRUE false NULL", "? ? ? ? ? ? -? ? ? NULL"},
        {"t1.c2 a$b$ \"it's \"\"1\"\"\" date'x'", "t1.c2 a$b$ \"it's \"\"1\"\"\" date?"},
        {" /* a /* b */ ' */ x -- ' y\r\n\tz ;; ", "x z"},
        {"a 'open", "a ?"},
        {"a $x$ open", "a ?"},
        {"a /* open", "a"},
        {"\"\033[2J\"", "\" [2J\""},
        {"-- ping", ";"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_shape(cases[i][0], false, cases[i][1]);
    assert_shape("'a\\' b' c", true, "? c");
}

TEST(only_a_write_that_adds_up_is_unsafe_to_repeat)
{
    static const struct {
        const char *sql;
        unsigned traits;
    } cases[] = {
        {"insert into t values (1)", TRAIT_WRITE},
        {"UPDATE t SET a = 1, n=n-1 WHERE id = 2", TRAIT_WRITE},
        {"UPDATE \"t\" SET \"n\" = (\"t\".\"n\" + 1)", TRAIT_WRITE},
        {"INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", TRAIT_IDEMPOTENT},
        {"UPDATE t SET n = -1, due = start + 1, note = 'n = n + 1'", TRAIT_IDEMPOTENT},
        {"INSERT INTO t VALUES (1); ROLLBACK", 0},
        {"rollback;", TRAIT_HOUSEKEEPING},
        {"BEGIN; DELETE FROM t", 0},
    };
    struct sql_scratch scratch = {0};
    EACH_CASE (row, cases)
        assert_holds(sql_read(slice_of(row->sql), false, &scratch).traits == row->traits);
    sql_scratch_deinit(&scratch);
}

TEST(only_the_end_of_a_block_commits)
{
    assert_true(sql_commits(SLICE("commit")) && sql_commits(SLICE("END WORK")) &&
                sql_commits(SLICE("PREPARE TRANSACTION ?")));
    assert_false(sql_commits(SLICE("COMMIT PREPARED ?")) || sql_commits(SLICE("ENDS")) ||
                 sql_commits(SLICE("PREPARE transaction AS SELECT ?")));
}

TEST(a_change_in_any_byte_changes_the_digest)
{
    char sql[] = "SELECT 'a text of more than two words'";
    struct sql_scratch scratch = {0};
    uint64_t digest = sql_read(slice_of(sql), false, &scratch).digest;
    for (char *byte = sql; *byte; byte++) {
        *byte ^= 1;
        assert_int_not_equal(sql_read(slice_of(sql), false, &scratch).digest, digest);
        *byte ^= 1;
    }
    assert_int_equal(sql_read(slice_of(sql), false, &scratch).digest, digest);
    sql_scratch_deinit(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_is_taken_out),
        cmocka_unit_test(only_a_write_that_adds_up_is_unsafe_to_repeat),
        cmocka_unit_test(only_the_end_of_a_block_commits),
        cmocka_unit_test(a_change_in_any_byte_changes_the_digest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
