/* The witness is an idle process in simprof's process group.
 *
 * A signal sent to the whole group has reached the guest already, and one sent to simprof alone
 * must be passed on. The two look the same to simprof, but the witness gets only the first kind. It
 * also wakes a stopped simprof when someone continues just the guest. It ends when simprof does. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct witness {
    pid_t pid; /* 0 if there is none */
    int socket;
};

/* Call with every signal blocked. If no process can be made, the other calls do nothing. */
void witness_start(struct witness *witness, pid_t guest, int listener);

/* Whether the witness got this signal too. */
bool witness_saw(struct witness *witness, int number, pid_t sender);

/* While on, the witness sends SIGCONT to simprof whenever it finds the guest not stopped, or
 * another process of the run waiting at the listener. */
void witness_watch_guest(struct witness *witness, bool on);

/* Tells it to go; witness_reap then waits for that. */
void witness_dismiss(struct witness *witness);
void witness_reap(struct witness *witness);
