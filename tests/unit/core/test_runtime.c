/* The timer heap, the run queue and the ports that calls are made of. */
#include "base/math/random.h"
#include "core/relay.h"
#include "support/test.h"

static struct runtime runtime;

struct probe {
    struct task task;
    struct timer timer;
    int runs;
    int64_t ran_ns;
    uint64_t turn; /* Among all the probes that have run. */
};

static void on_probe(struct task *task)
{
    static uint64_t turns;
    struct probe *probe = CONTAINER_OF(task, struct probe, task);
    probe->runs++;
    probe->ran_ns = task_now(task);
    probe->turn = ++turns;
}

static void set_up(struct probe *probes, size_t count)
{
    runtime_init(&runtime, 0);
    for (size_t i = 0; i < count; i++) {
        probes[i] = (struct probe){0};
        task_init(&probes[i].task, &runtime, on_probe);
    }
}

static void run_to_the_end(void)
{
    runtime_drain(&runtime);
    while (runtime_step(&runtime, NEVER))
        continue;
    runtime_deinit(&runtime);
}

TEST(timers_fire_at_their_deadlines_however_they_were_moved_and_stopped)
{
    struct probe probes[300];
    int64_t deadlines_ns[COUNT_OF(probes)];
    set_up(probes, COUNT_OF(probes));
    for (uint64_t turn = 0; turn < 5000; turn++) {
        size_t i = turn < COUNT_OF(probes) ? turn : random_derive(turn, 1) % COUNT_OF(probes);
        deadlines_ns[i] = turn % 4 ? (int64_t)(random_derive(turn, 2) % 1000) : NEVER;
        timer_start(&probes[i].timer, &probes[i].task, deadlines_ns[i]);
    }
    run_to_the_end();
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        assert_int_equal(probes[i].runs, deadlines_ns[i] != NEVER);
        assert_int_equal(probes[i].runs ? probes[i].ran_ns : NEVER, deadlines_ns[i]);
    }
}

TEST(timers_that_are_moved_and_stopped_while_others_fire_keep_their_order)
{
    struct probe probes[300];
    set_up(probes, COUNT_OF(probes));
    for (uint64_t turn = 0; turn < 20000; turn++) {
        struct probe *moved = &probes[random_derive(turn, 1) % COUNT_OF(probes)], *first = NULL;
        int64_t deadline_ns = runtime.now_ns + (int64_t)(random_derive(turn, 2) % 200);
        timer_start(&moved->timer, &moved->task, turn % 5 ? deadline_ns : NEVER);
        for (struct probe *probe = probes; probe < probes + COUNT_OF(probes); probe++) {
            const struct timer *timer = &probe->timer;
            if (timer_is_running(timer) &&
                (!first || timer->deadline_ns < first->timer.deadline_ns ||
                 (timer->deadline_ns == first->timer.deadline_ns &&
                  timer->sequence < first->timer.sequence)))
                first = probe;
        }
        assert_ptr_equal(runtime.next_timer, first ? &first->timer : NULL);
        if (turn % 3 == 0)
            runtime_step(&runtime, NEVER);
    }
    run_to_the_end();
}

TEST(timers_of_one_deadline_fire_in_the_order_set_and_new_traffic_last)
{
    struct probe probes[20], *traffic = &probes[19];
    set_up(probes, COUNT_OF(probes));
    timer_start_last(&traffic->timer, &traffic->task, SECOND);
    for (struct probe *probe = probes; probe != traffic; probe++)
        timer_start(&probe->timer, &probe->task, SECOND);
    run_to_the_end();
    for (size_t i = 1; i < COUNT_OF(probes); i++)
        assert_int_equal(probes[i].turn, probes[i - 1].turn + 1);
}

TEST(a_timer_never_fires_early_and_lateness_counts_once_as_lag)
{
    struct probe probes[2];
    set_up(probes, 2);
    timer_start(&probes[0].timer, &probes[0].task, SECOND);
    timer_start(&probes[1].timer, &probes[1].task, 2 * SECOND);
    runtime_set_time(&runtime, SECOND - 1);
    assert_false(runtime_fire_next(&runtime));
    assert_int_equal(runtime.lag.total_ns, 0);

    runtime_set_time(&runtime, 3 * SECOND);
    assert_true(runtime_fire_next(&runtime));
    runtime_set_time(&runtime, 3500 * MILLISECOND);
    assert_int_equal(runtime.lag.total_ns, 2500 * MILLISECOND);
    assert_int_equal(runtime.lag.longest_ns, 2 * SECOND);
    run_to_the_end();
}

TEST(a_task_scheduled_twice_runs_once_and_a_cancelled_one_never)
{
    struct probe probes[2];
    set_up(probes, 2);
    task_schedule(&probes[0].task);
    task_schedule(&probes[1].task);
    task_schedule(&probes[0].task);
    task_cancel(&probes[1].task);
    run_to_the_end();
    assert_int_equal(probes[0].runs, 1);
    assert_int_equal(probes[1].runs, 0);
}

TEST(a_port_fills_up_keeps_its_order_and_wakes_the_sender_when_there_is_room)
{
    struct probe sender;
    set_up(&sender, 1);
    struct channel *caller = call_new(NULL, NULL, &sender.task), *callee = caller->peer;
    int sent = 0;
    while (channel_has_room(caller) && sent < 1000)
        channel_send_data(caller, blob_new(slice_of(text("%01000d", sent++))));
    assert_in_range(sent, 2, 100);

    for (int i = 0; i < sent; i++) {
        struct message message = channel_take(callee);
        assert_slice(blob_slice(message.data), text("%01000d", i));
        message_release(message);
    }
    assert_int_equal(sender.runs, 0);
    runtime_drain(&runtime);
    assert_int_equal(sender.runs, 1);
    channel_close(&caller);
    channel_close(&callee);
    run_to_the_end();
}

/* A stage between the test's two ends of a call. It notes what it is shown. */
static struct {
    struct relay relay;
    struct channel *caller, *callee;
    int runs;
    int shown;
} middle;

static void on_middle(struct task *task)
{
    (void)task;
    middle.runs++;
    relay_request(&middle.relay);
    RELAY_EACH (message, &middle.relay)
        middle.shown++;
}

static void keep_callee(struct stage *stage, struct channel *channel)
{
    (void)stage;
    middle.callee = channel;
}

static void call_through_middle(bool is_whole)
{
    runtime_init(&runtime, 0);
    struct head_draft draft;
    draft_init(&draft, NULL);
    draft.head.method = SLICE("GET");
    draft.head.target = SLICE("/");
    struct head *request = head_build(&draft);
    middle.caller = call_new(request, NULL, NULL);
    middle.runs = middle.shown = 0;
    if (is_whole)
        channel_send_end(middle.caller, NULL);
    relay_init(&middle.relay, &runtime, middle.caller->peer, on_middle);
    relay_prepare(&middle.relay, request, NULL);
    relay_request(&middle.relay);
    relay_send(&middle.relay, &(struct stage){.accept = keep_callee});
    head_release(request);
    runtime_drain(&runtime);
}

static void end_call_through_middle(void)
{
    channel_close(&middle.caller);
    relay_deinit(&middle.relay);
    channel_close(&middle.callee);
    run_to_the_end();
}

static void send_status(int status)
{
    struct head_draft draft;
    draft_init_response(&draft, status);
    channel_send_head(middle.callee, head_build(&draft));
}

TEST(a_relay_is_spared_its_first_run_only_by_a_whole_request)
{
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        call_through_middle(is_whole);
        assert_int_equal(middle.runs, !is_whole);
        assert_int_equal(channel_discard(middle.callee), is_whole);
        end_call_through_middle();
    }
}

TEST(a_relay_is_shown_all_of_a_response_and_never_overfills_its_caller)
{
    static const struct {
        int interim_heads, chunks;
    } cases[] = {{0, 0}, {0, 3}, {1, 3}, {0, 200}};
    EACH_CASE (row, cases) {
        call_through_middle(true);
        if (row->interim_heads)
            send_status(103);
        send_status(200);
        for (int i = 0; i < row->chunks; i++)
            channel_send_data(middle.callee, blob_new(slice_of(text("%01000d", i))));
        channel_send_end(middle.callee, NULL);

        int taken = 0, chunks = 0;
        for (runtime_drain(&runtime); channel_peek(middle.caller); runtime_drain(&runtime)) {
            assert_holds(middle.caller->queued_bytes < CHANNEL_CAPACITY + 2000);
            struct message message = channel_take(middle.caller);
            if (message.kind == MESSAGE_DATA)
                assert_slice(blob_slice(message.data), text("%01000d", chunks++));
            message_release(message);
            taken++;
        }
        assert_int_equal(taken, row->interim_heads + row->chunks + 2);
        assert_int_equal(middle.shown, taken);
        assert_int_equal(middle.caller->queued_bytes + middle.relay.next->queued_bytes, 0);
        assert_true(middle.relay.caller->has_ended);
        end_call_through_middle();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_at_their_deadlines_however_they_were_moved_and_stopped),
        cmocka_unit_test(timers_that_are_moved_and_stopped_while_others_fire_keep_their_order),
        cmocka_unit_test(timers_of_one_deadline_fire_in_the_order_set_and_new_traffic_last),
        cmocka_unit_test(a_timer_never_fires_early_and_lateness_counts_once_as_lag),
        cmocka_unit_test(a_task_scheduled_twice_runs_once_and_a_cancelled_one_never),
        cmocka_unit_test(a_port_fills_up_keeps_its_order_and_wakes_the_sender_when_there_is_room),
        cmocka_unit_test(a_relay_is_spared_its_first_run_only_by_a_whole_request),
        cmocka_unit_test(a_relay_is_shown_all_of_a_response_and_never_overfills_its_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
