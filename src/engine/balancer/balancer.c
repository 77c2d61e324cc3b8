#include "engine/balancer/balancer.h"

#include <stdlib.h>

#include "base/freelist.h"
#include "base/math/random.h"
#include "core/relay.h"
#include "core/trace.h"

/* As a percentage. Envoy takes a cluster with 5 in 7 endpoints left to be whole. */
#define OVERPROVISIONING 140

const char *const balancer_policy_names[] = {"round_robin", "least_request", "random", NULL};

struct balancer {
    struct stage stage;
    const struct balancer_config *config;
    struct balancer_wiring wiring;
    struct outlier_detector detector; /* Its config is NULL if there is none. */
    struct task sweep;
    struct timer timer;
    uint32_t *active; /* The attempts under way at each endpoint. */
    uint16_t *usable; /* The endpoints to pick from, from 0. */
    uint32_t usable_count;
    uint64_t turn;
};

struct balanced_call {
    struct relay relay;
    struct balancer *balancer;
    struct call_context *context; /* Held by the call to the next stage. */
    struct head *response;
    int64_t started_ns;
    uint16_t endpoint;
    bool has_ended;
};

bool balancer_is_in_panic(const struct balancer_config *config, uint32_t ejected)
{
    uint32_t left = config->endpoints - ejected;
    return OVERPROVISIONING * left / config->endpoints < 100 &&
           (double)left / config->endpoints < config->panic_threshold;
}

static void list_usable(struct balancer *balancer)
{
    const struct outlier_detector *detector = &balancer->detector;
    bool is_in_panic = balancer_is_in_panic(balancer->config, detector->ejected);
    balancer->usable_count = 0;
    for (uint32_t i = 0; i < balancer->config->endpoints; i++)
        if (is_in_panic ? !balancer->config->fails_on_panic
                        : !detector->ejected || !detector->endpoints[i].is_ejected)
            balancer->usable[balancer->usable_count++] = (uint16_t)i;
}

static void on_transition(void *context, const struct transition *transition)
{
    struct balancer *balancer = context;
    list_usable(balancer);
    balancer->wiring.on_transition(balancer->wiring.context, transition);
}

static void on_sweep(struct task *task)
{
    struct balancer *balancer = CONTAINER_OF(task, struct balancer, sweep);
    timer_start(&balancer->timer, task,
                outlier_detector_advance(&balancer->detector, task_now(task)));
}

/* The least request is the less busy of two that are drawn. */
static uint16_t pick_once(struct balancer *balancer, uint64_t key)
{
    if (balancer->config->policy == BALANCE_ROUND_ROBIN)
        return balancer->usable[balancer->turn++ % balancer->usable_count];
    uint16_t first = balancer->usable[key % balancer->usable_count],
             second = balancer->usable[random_derive(key, 1) % balancer->usable_count];
    bool takes_second = balancer->config->policy == BALANCE_LEAST_REQUEST &&
                        balancer->active[second] < balancer->active[first];
    return takes_second ? second : first;
}

static uint64_t bit_of(uint16_t index)
{
    return UINT64_C(1) << index % 64;
}

static uint16_t pick(struct balancer *balancer, const struct call_context *context)
{
    struct request_state *request_state = context->request_state;
    uint64_t key = random_derive(random_derive(balancer->wiring.key, context->key),
                                 request_state->events[EVENT_ATTEMPT]);
    uint16_t index = pick_once(balancer, key);
    for (uint32_t i = 0;
         i < balancer->config->repicks && request_state->tried_endpoints & bit_of(index); i++)
        index = pick_once(balancer, random_derive(key, i + 2));
    request_state->tried_endpoints |= bit_of(index);
    return index;
}

/* A call that ran out of its caller's time, or that a slow caller spoilt, says nothing. */
static void tell_detector(struct balanced_call *call, const struct call_result *result)
{
    struct balancer *balancer = call->balancer;
    int64_t now_ns = relay_now(&call->relay);
    if (!balancer->detector.config || result->failure.out_of_budget ||
        call->context->request_state->caller_fault != CALLER_FAULT_NONE)
        return;
    if (result->kind == RESULT_FAILURE)
        outlier_detector_note_failure(&balancer->detector, call->endpoint - 1U, result->failure,
                                      now_ns);
    else
        outlier_detector_note_status(&balancer->detector, call->endpoint - 1U, result->status,
                                     now_ns);
    if (!timer_is_running(&balancer->timer))
        on_sweep(&balancer->sweep);
}

static void end_attempt(struct balanced_call *call, const struct call_result *result)
{
    struct request_state *request_state = call->context->request_state;
    if (call->has_ended)
        return;
    call->has_ended = true;
    call->balancer->active[call->endpoint - 1]--;
    request_state->observer->on_endpoint_result(request_state->observer, request_state,
                                                call->endpoint, result, call->started_ns);
    if (request_state->endpoint == call->endpoint)
        request_state->endpoint = 0;
}

static void watch(struct balanced_call *call, const struct message *message)
{
    if (message_is_final_head(message)) {
        call->response = head_retain(message->head);
        struct call_result result = call_result_of(message->head, NULL, NULL);
        tell_detector(call, &result);
    } else if (message_is_last(message)) {
        struct call_result result = message_result(message, call->response);
        if (result.kind == RESULT_FAILURE)
            tell_detector(call, &result);
        end_attempt(call, &result);
    }
}

static void on_call(struct task *task)
{
    struct balanced_call *call = CONTAINER_OF(task, struct balanced_call, relay.task);
    relay_request(&call->relay);
    RELAY_EACH (message, &call->relay)
        watch(call, message);
    if (!relay_is_over(&call->relay))
        return;
    struct call_result so_far = call_result_of(call->response, NULL, NULL);
    end_attempt(call, call_result_is_pending(&so_far) ? &(struct call_result){0} : &so_far);
    head_release(call->response);
    relay_deinit(&call->relay);
    FREELIST_GIVE(call);
}

static void balancer_accept(struct stage *stage, struct channel *channel)
{
    struct balancer *balancer = CONTAINER_OF(stage, struct balancer, stage);
    struct call_context *context = channel_context(channel);
    if (!balancer->usable_count) {
        TRACE(context->request_state, "balancer rejected: no healthy endpoint");
        channel_reject(&channel, "there is no healthy endpoint");
        return;
    }
    uint16_t index = pick(balancer, context);
    balancer->active[index]++;
    context->endpoint = context->request_state->endpoint = index + 1;
    TRACE(context->request_state, "balancer picked endpoint %u", context->endpoint);
    struct balanced_call *call = FREELIST_TAKE(struct balanced_call);
    *call = (struct balanced_call){.balancer = balancer,
                                   .context = context,
                                   .started_ns = balancer->wiring.runtime->now_ns,
                                   .endpoint = context->endpoint};
    relay_init(&call->relay, balancer->wiring.runtime, channel, on_call);
    relay_open(&call->relay, balancer->wiring.next);
}

static void balancer_free(struct stage *stage)
{
    struct balancer *balancer = CONTAINER_OF(stage, struct balancer, stage);
    timer_stop(&balancer->timer);
    task_cancel(&balancer->sweep);
    outlier_detector_deinit(&balancer->detector);
    free(balancer->active);
    free(balancer->usable);
    free(balancer);
}

struct stage *balancer_new(const struct balancer_config *config,
                           const struct outlier_config *outliers,
                           const struct balancer_wiring *wiring)
{
    INVARIANT(config->endpoints >= 1 && config->endpoints <= ENDPOINT_LIMIT);
    struct balancer *balancer = NEW(struct balancer);
    *balancer = (struct balancer){
        .stage = {.accept = balancer_accept, .free = balancer_free},
        .config = config,
        .wiring = *wiring,
        .active = xcalloc(config->endpoints, sizeof(uint32_t)),
        .usable = xcalloc(config->endpoints, sizeof(uint16_t)),
    };
    task_init(&balancer->sweep, wiring->runtime, on_sweep);
    if (outliers) {
        /* Each proxy started at a time of its own, so their sweeps do not fall together. */
        double phase = random_uniform(random_derive_text(wiring->key, SLICE("sweep")));
        balancer->detector = (struct outlier_detector){
            .config = outliers,
            .count = config->endpoints,
            .cluster_size = config->endpoints,
            .key = random_derive_text(wiring->key, SLICE("ejection")),
            .next_sweep_ns =
                wiring->runtime->now_ns + (int64_t)(phase * (double)outliers->interval_ns),
            .on_transition = on_transition,
            .context = balancer,
        };
        outlier_detector_init(&balancer->detector);
    }
    list_usable(balancer);
    return &balancer->stage;
}

void balancer_restart(struct stage *stage, const char *reason)
{
    struct balancer *balancer = CONTAINER_OF(stage, struct balancer, stage);
    outlier_detector_restart(&balancer->detector, balancer->wiring.runtime->now_ns, reason);
}
