/* Programs put their pid into the names of temporary files, so runs that overlap in time must not
 * share aliases. Each takes the first free range. All aliases have seven digits, like the largest
 * real pids, and ranges differ only in their high bits. */
#include "tools/collector/run_state_file.h"

#include "tools/base/message.h"
#include "tools/collector/local_socket.h"
#include "tools/collector/shared_file.h"
#include "vm/repeatable/run_state.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FIRST_OF_EIGHT_DIGITS = 10000000 };

/* Returns 0 if none is free. */
static uint32_t claim_aliases(int claim) {
    for (uint32_t base = RUN_STATE_PID_LIMIT; base + RUN_STATE_ALIASES <= FIRST_OF_EIGHT_DIGITS;
         base += RUN_STATE_ALIASES) {
        char name[32];
        snprintf(name, sizeof name, "simprof.pids.%u", base);
        if (local_socket_bind(claim, name) == 0)
            return base;
    }
    return 0;
}

int run_state_file_open(struct run_state_file *file, bool real_pids) {
    file->claim = real_pids ? -1 : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    uint32_t base = file->claim < 0 ? 0 : claim_aliases(file->claim);
    file->fd = shared_file_create("simprof.run-state", sizeof(struct run_state));
    if (file->fd < 0 ||
        pwrite(file->fd, &base, sizeof base, offsetof(struct run_state, alias_base)) < 0)
        return message_error("cannot make shared memory for --repeatable: %s",
                             strerror(file->fd < 0 ? -file->fd : errno));
    if (!base && !real_pids)
        message("other repeatable runs have taken all the fixed pids; this one shows real ones");
    return 0;
}

void run_state_file_close(struct run_state_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    if (file->claim >= 0)
        close(file->claim);
    *file = (struct run_state_file){-1, -1};
}
