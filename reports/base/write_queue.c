/* A ring of buffers between two threads; see write_queue.h. */
#include "reports/base/write_queue.h"

#include "reports/base/helper.h"
#include "reports/base/memory.h"
#include "reports/base/output_file.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

enum { BUFFER_COUNT = 4 };

/* Whichever thread finds a full buffer that nobody is writing may write it, so the producer never
 * waits for a thread that has no CPU to run on, or that could not be started. */
struct write_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct helper writer;
    bool is_writing, is_closing;
    int fd, error;
    size_t submitted, written; /* counts of buffers */
    size_t buffer_size, sizes[BUFFER_COUNT];
    char *buffers;
};

static char *buffer_of(const struct write_queue *queue, size_t number) {
    return queue->buffers + number % BUFFER_COUNT * queue->buffer_size;
}

/* The caller holds the lock. */
static void write_one_or_wait(struct write_queue *queue) {
    if (queue->is_writing || queue->written == queue->submitted) {
        pthread_cond_wait(&queue->changed, &queue->lock);
        return;
    }
    queue->is_writing = true;
    size_t number = queue->written;
    pthread_mutex_unlock(&queue->lock);
    if (!queue->error)
        queue->error =
            output_write(queue->fd, buffer_of(queue, number), queue->sizes[number % BUFFER_COUNT]);
    pthread_mutex_lock(&queue->lock);
    queue->is_writing = false;
    queue->written++;
    pthread_cond_broadcast(&queue->changed);
}

static void keep_writing(void *argument) {
    struct write_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closing)
        write_one_or_wait(queue);
    pthread_mutex_unlock(&queue->lock);
}

struct write_queue *write_queue_open(int fd, size_t buffer_size, char **buffer) {
    struct write_queue *queue = memory_allocate(1, sizeof *queue);
    *queue = (struct write_queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .fd = fd,
                                  .buffer_size = buffer_size};
    *buffer = queue->buffers = memory_resize(NULL, BUFFER_COUNT, buffer_size);
    return queue;
}

static void submit(struct write_queue *queue, size_t size, bool is_last) {
    pthread_mutex_lock(&queue->lock);
    queue->sizes[queue->submitted++ % BUFFER_COUNT] = size;
    queue->is_closing = is_last;
    pthread_cond_broadcast(&queue->changed);
    while (queue->submitted - queue->written > (is_last ? 0 : BUFFER_COUNT - 1))
        write_one_or_wait(queue);
    pthread_mutex_unlock(&queue->lock);
}

char *write_queue_submit(struct write_queue *queue, size_t size) {
    if (queue->submitted == 1) /* a small output is not worth a thread */
        helper_start(&queue->writer, keep_writing, queue);
    submit(queue, size, false);
    return buffer_of(queue, queue->submitted);
}

int write_queue_close(struct write_queue *queue, size_t size) {
    submit(queue, size, true);
    helper_wait(&queue->writer);
    int error = queue->error;
    free(queue->buffers);
    free(queue);
    return error;
}
