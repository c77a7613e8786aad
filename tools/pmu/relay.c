/* The other collector may be busy or stopped, so nothing here waits for it; see relay.h. */
#include "tools/pmu/relay.h"

#include "reports/base/memory.h"
#include "tools/collector/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct relay {
    struct collector *collector;
    struct collector_client client;
    bool opens_counter;
};

static void pass_reply_back(void *context, int connection) {
    struct relay *relay = context;
    struct pmu_reply reply;
    int attachment;
    if (local_socket_receive(connection, &reply, sizeof reply, &attachment) != sizeof reply)
        reply = (struct pmu_reply){.result = -ENODEV};
    bool is_new_counter = relay->opens_counter && reply.result == 0;
    collector_reply(relay->collector, relay->client, &reply, sizeof reply,
                    is_new_counter ? connection : attachment);
    collector_unwatch(relay->collector, connection);
    int used[] = {connection, attachment, relay->client.connection};
    for (size_t i = 0; i < sizeof used / sizeof *used; i++)
        if (used[i] >= 0)
            close(used[i]);
    free(relay);
}

/* The connection may become a counter's descriptor, so it is named as the runtime expects. */
static int connect_to_run(const char *run) {
    uint64_t random;
    if (strncmp(run, CHANNEL_NAME_PREFIX, strlen(CHANNEL_NAME_PREFIX)) != 0 ||
        getrandom(&random, sizeof random, 0) < 0)
        return -1;
    char *own_name = memory_format("%s%c%" PRIx64, run, CHANNEL_CALL_BACK_MARK, random);
    int fd = local_socket_connect(run, SOCK_NONBLOCK, own_name);
    free(own_name);
    if (fd >= 0 && (!local_socket_peer_is_own_user(fd) || fcntl(fd, F_SETFL, 0) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

void relay_request(struct collector *collector, struct collector_client *client,
                   struct pmu_request *request) {
    struct stat status;
    int fd = connect_to_run(request->run);
    if (fd >= 0 && request->operation == PMU_OPEN && fstat(fd, &status) == 0)
        request->counter = status.st_ino;
    if (fd < 0 || !local_socket_send(fd, request, sizeof *request, NULL, 0)) {
        collector_reply(collector, *client, &(struct pmu_reply){.result = -ENODEV},
                        sizeof(struct pmu_reply), -1);
        if (fd >= 0)
            close(fd);
        return;
    }
    struct relay *relay = memory_allocate(1, sizeof *relay);
    *relay = (struct relay){collector, *client, request->operation == PMU_OPEN};
    client->connection = -1;
    collector_watch(collector, fd, pass_reply_back, relay);
}
