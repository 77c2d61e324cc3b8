#include "admin/dashboard/feed.h"

#include <stdlib.h>

#include "admin/dashboard/frame.h"
#include "result/result.h"

#define VIEWER_LIMIT 64
#define FRAME_GAP_NS (100 * MILLISECOND)
#define STALL_LIMIT_NS MINUTE

struct viewer {
    struct relay relay; /* Its waiter is for the event log. */
    struct waiter on_sample;
    struct admin *admin;
    int64_t sent_ns;
    uint64_t samples_sent;
    uint64_t entries_sent;
    bool has_last_frame;
};

static void send_frame(struct viewer *viewer)
{
    struct admin *admin = viewer->admin;
    json_t *frame = frame_json(admin, viewer->samples_sent, viewer->entries_sent);
    viewer->has_last_frame = admin->is_closing;
    if (admin->is_closing)
        json_object_set_new(frame, "is_last", json_true());
    char *json = result_dump(frame, JSON_COMPACT), *event = xformat("data: %s\n\n", json);
    channel_send_data(viewer->relay.caller, blob_new(slice_of(event)));
    free(event);
    free(json);
    json_decref(frame);
    viewer->sent_ns = relay_now(&viewer->relay);
    viewer->samples_sent = admin->history.count;
    viewer->entries_sent = admin->testbed->event_log.count;
}

static void attend(struct viewer *viewer)
{
    struct relay *relay = &viewer->relay;
    struct admin *admin = viewer->admin;
    int64_t since_ns = relay_now(relay) - viewer->sent_ns;
    bool has_news = viewer->samples_sent < admin->history.count ||
                    viewer->entries_sent < admin->testbed->event_log.count;
    channel_discard(relay->caller);
    signal_wait(&admin->history.grew, &viewer->on_sample, &relay->task);
    signal_wait(&admin->testbed->event_log.grew, &relay->waiter, &relay->task);
    if (!channel_has_room(relay->caller)) {
        if (since_ns >= STALL_LIMIT_NS)
            channel_abort(&relay->caller,
                          (struct failure){.kind = FAILURE_RESET, .reason = "it stalled"});
    } else if (admin->is_closing) {
        if (!viewer->has_last_frame)
            send_frame(viewer);
    } else if (has_news && since_ns < FRAME_GAP_NS) {
        relay_wake_at(relay, viewer->sent_ns + FRAME_GAP_NS);
    } else if (has_news) {
        send_frame(viewer);
    }
}

static void on_viewer(struct task *task)
{
    struct viewer *viewer = CONTAINER_OF(task, struct viewer, relay.task);
    if (!relay_is_over(&viewer->relay))
        attend(viewer);
    if (!relay_is_over(&viewer->relay))
        return;
    viewer->admin->viewer_count--;
    waiter_cancel(&viewer->on_sample);
    relay_deinit(&viewer->relay);
    free(viewer);
}

struct full_message feed_open(const struct control *control)
{
    struct admin *admin = control->admin;
    if (admin->viewer_count == VIEWER_LIMIT)
        return own_api.complain(503, "64 dashboards are open already");
    admin->viewer_count++;
    struct viewer *viewer = NEW(struct viewer);
    viewer->admin = admin;
    relay_init(&viewer->relay, &admin->testbed->driver->runtime, *control->channel, on_viewer);
    *control->channel = NULL;

    struct head_draft draft;
    draft_init_response(&draft, 200);
    draft_add(&draft, SLICE("Content-Type"), SLICE("text/event-stream"));
    draft_add(&draft, SLICE("Cache-Control"), SLICE("no-store"));
    draft.head.length = LENGTH_UNKNOWN;
    channel_send_head(viewer->relay.caller, head_build(&draft));
    send_frame(viewer);
    return (struct full_message){0};
}
