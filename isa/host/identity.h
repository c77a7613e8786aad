/* Who a CPU says it is: the host's own answers, and those made up for a CPU that a run pins. */
#pragma once

#include "isa/identity.h"

#include <sched.h>
#include <stdbool.h>

enum cpu_cache { CACHE_L1_DATA, CACHE_L1_CODE, CACHE_L2, CACHE_L3, CACHE_COUNT };

struct cpu_identity {
    char vendor[16], brand[48];
    uint32_t family, model, stepping;
    uint64_t features; /* a bit for each index of identity_feature_name */
};

/* Features are named as in /proc/cpuinfo. Returns NULL past the last. */
const char *identity_feature_name(unsigned index);
bool identity_has_feature(const struct cpu_identity *identity, const char *name);

void identity_of_host(struct cpu_identity *identity, struct cache_shape caches[CACHE_COUNT]);

bool identity_host_is_virtual(void);

/* On a CPU with two kinds of core, answers and timings would depend on where the thread happens to
 * run. So between these calls it stays on the first core that it may use, which is a P-core if any
 * is. On other CPUs they do nothing. */
void identity_enter_first_core(cpu_set_t *allowed);
void identity_leave_first_core(const cpu_set_t *allowed);
/* Each architecture answers these for the two above. */
bool identity_cores_differ(void);
int identity_first_core(const cpu_set_t *allowed);

/* The installed CPU file whose core is most like this one. */
const char *identity_nearest_core(const struct cpu_identity *identity,
                                  const struct cache_shape caches[CACHE_COUNT]);

/* Those of the features that a program could not use on the host. */
uint64_t identity_missing_features(uint64_t features);

/* Works out all that a program will be told. */
void identity_pin(const struct cpu_identity *identity, const struct cache_shape caches[CACHE_COUNT],
                  struct isa_identity *answers);

/* The CPU file that --repeatable takes unless another is named. */
extern const char identity_repeatable_cpu[];
