#include "store/sqlite/worker.h"

#include <stdlib.h>

#include "base/freelist.h"

#define SCRUB_DELAY_NS (250 * MILLISECOND)

struct worker {
    struct live *live;
    struct database *database;
    struct store_host *host;
    uv_thread_t thread;
    uv_async_t done_signal;
    uv_sem_t start;
    uv_sem_t done;

    /* The loop's alone. */
    struct job *waiting;
    struct job **waiting_end;
    bool has_run; /* A start that is refused leaves the file as it was. */
    struct task scrub_task;
    struct timer scrub_timer;

    /* The thread's from `start` until `done`. Starting with no batch ends the thread. */
    struct job *batch;
    bool is_committed;
};

static void work(void *context)
{
    struct worker *worker = context;
    for (uv_sem_wait(&worker->start); worker->batch; uv_sem_wait(&worker->start)) {
        bool will_write = false;
        for (struct job *job = worker->batch; job; job = job->next)
            will_write |= job->will_write;
        database_begin(worker->database, will_write);
        for (struct job *job = worker->batch; job; job = job->next)
            job->run(job, worker->database);
        worker->is_committed = database_commit(worker->database);
        if (worker->database->scrub == SCRUB_NOW)
            database_scrub(worker->database);
        uv_sem_post(&worker->done);
        uv_async_send(&worker->done_signal);
    }
    freelists_free();
}

static void start_batch(struct worker *worker)
{
    if (worker->batch || !worker->waiting)
        return;
    worker->batch = worker->waiting;
    worker->waiting = NULL;
    worker->waiting_end = &worker->waiting;
    uv_sem_post(&worker->start);
}

static void plan_scrub(struct worker *worker)
{
    if (worker->database->scrub != SCRUB_NONE && !timer_is_running(&worker->scrub_timer) &&
        !error_is_set(&worker->database->failure))
        timer_start(&worker->scrub_timer, &worker->scrub_task,
                    task_now(&worker->scrub_task) + SCRUB_DELAY_NS);
}

static void finish_batch(struct worker *worker)
{
    worker->has_run = true;
    plan_scrub(worker);
    if (!worker->is_committed) {
        struct store_error *fatal_error = &worker->host->errors[STORE_ERROR_WRITES];
        *fatal_error = (struct store_error){fatal_error->count + 1, worker->database->failure};
    }
    while (worker->batch) {
        struct job *job = worker->batch;
        worker->batch = job->next;
        job->finish(job, worker->is_committed);
    }
    start_batch(worker);
}

static void on_done(uv_async_t *handle)
{
    struct worker *worker = CONTAINER_OF(handle, struct worker, done_signal);
    live_read_clock(worker->live);
    if (uv_sem_trywait(&worker->done) == 0)
        finish_batch(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
    *worker->waiting_end = job;
    worker->waiting_end = &job->next;
    start_batch(worker);
}

bool worker_flush(struct worker *worker)
{
    bool had_jobs = worker->batch != NULL;
    while (worker->batch) {
        uv_sem_wait(&worker->done);
        finish_batch(worker);
    }
    return had_jobs;
}

struct database *worker_lend(struct worker *worker)
{
    worker_flush(worker);
    return worker->database;
}

static void ask_for_scrub(struct job *job, struct database *database)
{
    (void)job;
    if (database->scrub == SCRUB_SOON)
        database->scrub = SCRUB_NOW;
}

static void free_job(struct job *job, bool is_committed)
{
    (void)is_committed;
    free(job);
}

static void on_scrub_due(struct task *task)
{
    struct job *job = NEW(struct job);
    *job = (struct job){.run = ask_for_scrub, .finish = free_job};
    worker_submit(CONTAINER_OF(task, struct worker, scrub_task), job);
}

struct worker *worker_new(struct live *live, struct database *database, struct store_host *host)
{
    struct worker *worker = NEW(struct worker);
    *worker = (struct worker){
        .live = live, .database = database, .host = host, .waiting_end = &worker->waiting};
    task_init(&worker->scrub_task, &live->driver.runtime, on_scrub_due);
    plan_scrub(worker);
    int failed = uv_sem_init(&worker->start, 0) || uv_sem_init(&worker->done, 0) ||
                 uv_async_init(&live->loop, &worker->done_signal, on_done) ||
                 uv_thread_create(&worker->thread, work, worker);
    INVARIANT(!failed);
    return worker;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct worker, done_signal));
}

void worker_free(struct worker *worker)
{
    INVARIANT(!worker->batch);
    timer_stop(&worker->scrub_timer);
    task_cancel(&worker->scrub_task);
    uv_sem_post(&worker->start);
    uv_thread_join(&worker->thread);
    uv_sem_destroy(&worker->start);
    uv_sem_destroy(&worker->done);
    /* Closing removes the log only if no other process has the file open. */
    if (worker->has_run)
        database_scrub(worker->database);
    database_close(worker->database);
    uv_close((uv_handle_t *)&worker->done_signal, on_closed);
}
