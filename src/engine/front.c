#include "engine/front.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/spare.h"
#include "core/answer.h"
#include "core/relay.h"

struct front_stage {
    struct stage stage;
    struct runtime *runtime;
    int64_t total_ns;
    const struct guard *guard;
    struct stage *next;
    struct head_memo marked;
};

struct request {
    struct relay relay;
    struct front_stage *stage;
    bool has_answer;
};

static struct head *with_marks(const struct head *answer, enum outcome outcome, unsigned attempts)
{
    char count[12];
    snprintf(count, sizeof(count), "%u", attempts);
    struct head_draft draft;
    draft_init(&draft, answer);
    draft_set(&draft, SLICE("Squall-Outcome"), slice_of(outcome_names[outcome]));
    draft_set(&draft, SLICE("Squall-Attempts"), slice_of(count));
    return head_build(&draft);
}

static void mark(struct front_stage *stage, struct head **answer, const struct flight *flight)
{
    enum outcome outcome = flight_outcome(flight, *answer);
    unsigned attempts = flight->events[EVENT_ATTEMPT], detail = attempts * OUTCOME_COUNT + outcome;
    struct head *marked = head_memo_recall(&stage->marked, *answer, detail);
    if (!marked)
        marked =
            head_memo_keep(&stage->marked, *answer, detail, with_marks(*answer, outcome, attempts));
    head_release(*answer);
    *answer = marked;
}

static void answer_failure(struct request *request, struct failure failure)
{
    const struct guard *guard = request->stage->guard;
    struct flight *flight = port_flight(request->relay.caller);
    flight->is_rejected = failure.kind == FAILURE_REJECTED;
    struct whole problem = problem_from_failure(
        failure, guard ? guard->breaker->open_until_ns - relay_now(&request->relay) : 0);
    mark(request->stage, &problem.head, flight);
    port_answer(&request->relay.caller, problem);
}

static void on_request(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, relay.task);
    struct relay *relay = &request->relay;
    relay_request(relay);
    for (struct message *message; (message = relay_peek(relay)); relay_pass(relay)) {
        if (message->kind == MESSAGE_ABORT && !request->has_answer) {
            answer_failure(request, message->failure);
            break;
        }
        if (message_is_final_head(message)) {
            request->has_answer = true;
            mark(request->stage, &message->head, port_flight(relay->caller));
        }
    }
    if (!relay_is_over(relay))
        return;
    relay_deinit(relay);
    SPARE_GIVE(request);
}

static void front_accept(struct stage *base, struct port *port)
{
    struct front_stage *stage = CONTAINER_OF(base, struct front_stage, stage);
    struct record *record = port_record(port);
    int64_t deadline_ns = stage->runtime->now_ns + stage->total_ns;
    record->flight->own_deadline_ns = deadline_ns;
    record->flight->budget_is_callers = record->deadline_ns <= deadline_ns;
    record->flight->deadline_ns = LESSER(record->deadline_ns, deadline_ns);

    struct request *request = SPARE_TAKE(struct request);
    *request = (struct request){.stage = stage};
    relay_init(&request->relay, stage->runtime, port, on_request);
    relay_open(&request->relay, stage->next);
}

static void front_stage_free(struct stage *stage)
{
    struct front_stage *front = CONTAINER_OF(stage, struct front_stage, stage);
    head_memo_deinit(&front->marked);
    free(front);
}

struct stage *front_stage_new(struct runtime *runtime, int64_t total_ns, const struct guard *guard,
                              struct stage *next)
{
    struct front_stage *stage = NEW(struct front_stage);
    *stage = (struct front_stage){
        {.accept = front_accept, .free = front_stage_free}, runtime, total_ns, guard, next, {0}};
    return &stage->stage;
}
