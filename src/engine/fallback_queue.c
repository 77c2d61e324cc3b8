/* A write that failed is stored for the courier, and only then acknowledged with a receipt. It must
 * be safe to send again: it has a key, or it was certainly never sent. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/fallback.h"
#include "engine/gather.h"
#include "engine/packing.h"
#include "engine/receipt.h"

struct queue_stage {
    struct fallback_stage base;
    struct write_queue *queue;
};

struct deferral {
    struct fallback_call call;
    enum { DEFERRAL_CALLING, DEFERRAL_READING, DEFERRAL_STORING } step;
    struct upload upload;
    struct queue_operation operation;
    struct digest payload;
    int64_t least_wait_ns;
};

static struct write_queue *queue_of(const struct deferral *deferral)
{
    return CONTAINER_OF(deferral->call.stage, struct queue_stage, base)->queue;
}

static bool may_queue(const struct deferral *deferral)
{
    const struct port *caller = deferral->call.relay.caller;
    const struct flight *flight = port_flight(caller);
    if (!deferral->upload.is_repeatable ||
        relay_now(&deferral->call.relay) >= port_record(caller)->deadline_ns)
        return false;
    /* No key can stop a second dependency from doing what the first may have done. */
    if (head_idempotency_key(port_request(caller)).length)
        return !(flight->tried_alternate && flight->in_doubt);
    return !flight->was_sent;
}

/* Whoever has a receipt can read its state, so it comes from the run's secret nonce. */
static void make_receipt(struct write_queue *queue, char *receipt)
{
    uint64_t secret[] = {queue->driver->nonce, ++queue->receipts_made};
    struct digest digest =
        digest_payload(&(struct head){.target = slice_of(queue->name)}, KEY_OF(secret));
    for (size_t i = 0; i < RECEIPT_LENGTH / 2; i++)
        snprintf(receipt + 2 * i, 3, "%02x", digest.bytes[i]);
}

static void store(struct deferral *deferral)
{
    struct write_queue *queue = queue_of(deferral);
    struct queued_write *write = &deferral->operation.write;
    const struct head *request = port_request(deferral->call.relay.caller);
    make_receipt(queue, write->receipt);

    struct head_draft draft;
    draft_init(&draft, request);
    draft_remove(&draft, SLICE("Expect"));
    draft_remove(&draft, SLICE("Squall-Budget-Ms"));
    if (!head_idempotency_key(request).length)
        draft_set(&draft, SLICE("Idempotency-Key"), slice_of(write->receipt));
    struct buffer body = {0};
    tape_copy_body(&deferral->upload.tape, &body);
    write->id = digest_identity(queue->name, &draft.head, queue->config->scope,
                                head_idempotency_key(&draft.head));
    write->payload = deferral->payload = digest_payload(request, buffer_slice(&body));
    write->message = pack_whole(&draft.head, buffer_slice(&body));
    buffer_deinit(&body);
    draft_discard(&draft);

    deferral->step = DEFERRAL_STORING;
    write_queue_submit(queue, &deferral->operation, QUEUE_ADD, &deferral->call.relay.task);
}

static bool has_whole_body(const struct tape *tape)
{
    return tape->count && tape->messages[tape->count - 1].kind == MESSAGE_END;
}

/* No later fallback may turn this into a success: the caller must know that the write is lost. */
static void refuse(struct deferral *deferral, struct whole problem)
{
    port_flight(deferral->call.relay.caller)->queue_refused = true;
    port_answer(&deferral->call.relay.caller, problem);
}

static void call_dependency(struct deferral *deferral)
{
    struct relay *relay = &deferral->call.relay;
    upload_pump(&deferral->upload, relay->caller, relay->next);
    const struct message *failure = fallback_await_failure(&deferral->call);
    if (failure && may_queue(deferral)) {
        if (failure->kind == MESSAGE_HEAD)
            deferral->least_wait_ns =
                head_retry_after(failure->head, runtime_wall_ns(relay->task.runtime));
        port_close(&relay->next);
        deferral->step = DEFERRAL_READING;
        if (!has_whole_body(&deferral->upload.tape))
            port_invite_body(relay->caller);
    } else if (failure || deferral->call.is_decided) {
        deferral->call.is_decided = true;
        upload_forget(&deferral->upload);
        relay_all(relay);
    }
}

static void read_body(struct deferral *deferral)
{
    struct whole refusal = {0};
    if (queue_of(deferral)->is_stopped) {
        refuse(deferral, problem_new(503, "the write queue has stopped delivering", SECOND));
    } else if (has_whole_body(&deferral->upload.tape) ||
               gather_request(&deferral->call.relay, &deferral->upload.tape, &refusal)) {
        store(deferral);
    } else if (refusal.head) {
        whole_release(&refusal);
        refuse(deferral,
               problem_new(
                   503,
                   "the dependency is failing, and this body is too large or too slow to be queued",
                   SECOND));
    }
}

static void acknowledge(struct deferral *deferral)
{
    struct relay *relay = &deferral->call.relay;
    enum queue_result result = deferral->operation.result;
    if (result == QUEUE_DONE) {
        flight_count(port_flight(relay->caller), EVENT_QUEUED);
        write_queue_announce(queue_of(deferral), deferral->least_wait_ns);
    }
    if (result == QUEUE_DONE || result == QUEUE_FOUND)
        receipt_answer_write(&relay->caller, &deferral->operation.write, &deferral->payload);
    else
        refuse(deferral, problem_new(503,
                                     result == QUEUE_FULL ? "the write queue is full"
                                                          : "the queue's store is not available",
                                     SECOND));
}

static void on_deferral(struct task *task)
{
    struct deferral *deferral = CONTAINER_OF(task, struct deferral, call.relay.task);
    struct relay *relay = &deferral->call.relay;
    if (deferral->step == DEFERRAL_CALLING)
        call_dependency(deferral);
    if (deferral->step == DEFERRAL_READING && !relay_is_over(relay))
        read_body(deferral);
    if (deferral->step == DEFERRAL_STORING) {
        if (!write_queue_has_result(queue_of(deferral), &deferral->operation))
            return;
        acknowledge(deferral);
    }
    if (!relay_is_over(relay))
        return;
    relay_deinit(relay);
    tape_clear(&deferral->upload.tape);
    blob_release(deferral->operation.write.message);
    free(deferral);
}

static void queue_accept(struct stage *base, struct port *port)
{
    struct fallback_stage *stage = CONTAINER_OF(base, struct fallback_stage, stage);
    if (head_is_read(port_request(port))) {
        stage_accept(stage->route.stage, port);
        return;
    }
    struct deferral *deferral = xmalloc(sizeof(*deferral));
    *deferral =
        (struct deferral){.upload = {.tape.pool = stage->route.tapes, .is_repeatable = true}};
    fallback_call_init(&deferral->call, stage, port, on_deferral);
}

struct stage *queue_stage_new(const struct fallback_stage *base, struct write_queue *queue)
{
    struct queue_stage *stage = NEW(struct queue_stage);
    *stage = (struct queue_stage){*base, queue};
    stage->base.stage = (struct stage){.accept = queue_accept, .free = fallback_stage_free};
    return &stage->base.stage;
}
