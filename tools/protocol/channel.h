/* The channel on which a runtime asks its collector for things; docs/internals/trust.md gives the
 * reasons for its design.
 *
 * Requests and replies pass through a mailbox in the process's own record, which nobody else has
 * mapped. To ask, the runtime fills in the request, changes `asked`, rings the run's doorbell, and
 * sleeps until `answered` equals `asked`.
 *
 * Descriptors cannot pass through memory. When it needs some, the runtime first listens on a socket
 * with a new name and asks the collector to call it back. Anyone could connect there, so the
 * collector sends a password as its first packet and puts the same password in its reply. The
 * runtime's next request says that this call has arrived, and only then does the collector use it.
 *
 * The run also has a socket of its own, for commands such as `simprof control`. Both of its ends
 * check that the other is the same user. No runtime ever connects to it. */
#pragma once

#include <stdint.h>

/* The run's socket is named PREFIX, 16 hexadecimal digits, and SUFFIX under the Valgrind stand-in.
 * A runtime's socket adds CALL_BACK_MARK and 16 more digits to that. All names are abstract. */
#define CHANNEL_NAME_PREFIX "simprof-"
#define CHANNEL_STAND_IN_SUFFIX "-valgrind"
#define CHANNEL_CALL_BACK_MARK '.'

enum {
    CHANNEL_NAME_SIZE = 64,
    CHANNEL_PASSWORD_SIZE = 16,
    CHANNEL_MAX_REQUEST = 4608,
    CHANNEL_MAX_REPLY = 2560, /* in a mailbox */
    CHANNEL_MAX_DESCRIPTORS = 4,
};

enum channel_kind {
    CHANNEL_CALL_BACK, /* struct call_back_request; the reply is the password */
    CHANNEL_FORK,      /* the reply carries a new record */
    CHANNEL_EXEC,      /* the reply carries the descriptors of enum exec_descriptor */
    CHANNEL_RUN_STATE, /* the reply carries the file of vm/repeatable/run_state.h */
    CHANNEL_PMU,       /* see pmu.h */
    CHANNEL_REGION,    /* see regions.h */
    CHANNEL_ATTACH,    /* see attach.h */
    CHANNEL_EXIT,      /* nothing in the record will change any more; the sender awaits no reply */
};

enum exec_descriptor { EXEC_RECORD, EXEC_RUNTIME, EXEC_DOORBELL, EXEC_DECODER, EXEC_DESCRIPTORS };
enum { EXEC_DESCRIPTORS_SENT = EXEC_DECODER + SIMPROF_HAS_DECODER_LIBRARY };

/* Every request starts with this. */
struct channel_header {
    uint32_t kind;
    uint32_t origin_id; /* the collector sets it to the sender's record, or to 0 for a command */
};

struct call_back_request {
    struct channel_header header;
    char name[CHANNEL_NAME_SIZE];
};

struct mailbox {
    uint32_t asked, answered; /* the number of the latest request, and of the latest reply */
    uint32_t request_size;
    uint32_t uses_call_back;   /* the request goes with the connection of the one before it */
    uint32_t reply_size;       /* 0 if the request was refused */
    uint32_t descriptor_count; /* these wait in one packet on that connection */
    unsigned char request[CHANNEL_MAX_REQUEST];
    unsigned char reply[CHANNEL_MAX_REPLY];
};

/* All processes of a run share this. Any of them can write it, so it holds no secret. */
struct doorbell {
    /* The collector's thread ID while it serves. It is a robust futex, so the kernel takes the ID
     * away if the collector is killed. */
    uint32_t collector;
    uint32_t rings;       /* a futex that counts requests */
    uint32_t attachments; /* see tool_attachment_count */
};
