/* Writes a large output on a second thread while the first goes on making it. The kernel's share of
 * the work is about as large as the formatting. */
#pragma once

#include <stddef.h>

struct write_queue;

/* Opens a queue, and gives the caller the first buffer to fill, of `buffer_size` bytes. */
struct write_queue *write_queue_open(int fd, size_t buffer_size, char **buffer);

/* Hands over that many bytes of the current buffer, and returns the next one. */
char *write_queue_submit(struct write_queue *queue, size_t size);

/* Writes the last bytes of the current buffer and waits for all. Returns 0 or a negative errno. */
int write_queue_close(struct write_queue *queue, size_t size);
