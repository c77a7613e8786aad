/* The group monitor is an idle process in simprof's process group.
 *
 * A signal sent to the whole group has reached the guest already, and one sent to simprof alone
 * must be passed on. The two look the same to simprof, but the group monitor gets only the first
 * kind. It also wakes a stopped simprof when someone continues just the guest. It ends when simprof
 * does. */
#pragma once

#include "tools/protocol/channel.h"

#include <stdbool.h>
#include <sys/types.h>

struct group_monitor {
    pid_t pid; /* 0 if there is none */
    int socket;
};

/* Call with every signal blocked. If no process can be made, the other calls do nothing. */
void group_monitor_start(struct group_monitor *monitor, pid_t guest, int listener,
                         const struct doorbell *doorbell);

/* Whether the group monitor got this signal too. */
bool group_monitor_saw(struct group_monitor *monitor, int number, pid_t sender);

/* While it watches, the monitor sends SIGCONT to simprof whenever the guest is not stopped, a
 * command waits at the listener, or the doorbell's count of rings is not this one. */
void group_monitor_watch_guest(struct group_monitor *monitor, uint32_t rings_heard);
void group_monitor_unwatch_guest(struct group_monitor *monitor);

/* Tells it to go; group_monitor_reap then waits for that. */
void group_monitor_dismiss(struct group_monitor *monitor);
void group_monitor_reap(struct group_monitor *monitor);
