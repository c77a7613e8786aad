/* Why perf_event_open refuses an event on this host, and what the user can do about it. */
#pragma once

#include <stdbool.h>

enum { PARANOID_UNKNOWN = -100 };

/* The facts about the host from which a diagnosis is made. Errors are 0 or a negative errno. */
struct host_facts {
    int software_error; /* of task-clock, which needs no PMU */
    int hardware_error; /* of instructions */
    int paranoid;       /* kernel.perf_event_paranoid */
    bool under_seccomp, under_hypervisor, under_wsl;
};

struct diagnosis {
    const char *id; /* for programs: "no-virtual-pmu", "paranoid", "seccomp", "wsl2", ... */
    const char *cause;
    const char *remedy; /* NULL if there is none */
};

struct host_facts host_facts_gather(void);
/* Fills in what can be read from a directory laid out like /proc. */
void host_facts_read(struct host_facts *facts, const char *proc);

/* Explains the negative errno with which an event failed to open. The texts are static. */
struct diagnosis diagnose_counter(const struct host_facts *facts, int error);
