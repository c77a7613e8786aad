/* Turns perf_event_open's errno into a cause and a remedy; see diagnosis.h.
 *
 * One errno has several causes, so a software event is probed first: if even that fails, the call
 * itself is blocked and nothing can be said about the PMU. */
#include "tools/host/diagnosis.h"

#include "isa/host/identity.h"
#include "tools/host/counter.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 4096, HIGHEST_PARANOID_THAT_COUNTS = 2 };

/* Returns what follows the prefix in the first line that has it, or NULL. */
static const char *find_line(const char *proc, const char *name, const char *prefix,
                             char line[LINE_SIZE]) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", proc, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    const char *rest = NULL;
    while (!rest && fgets(line, LINE_SIZE, file))
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            rest = line + strlen(prefix);
    (void)fclose(file);
    return rest;
}

void host_facts_read(struct host_facts *facts, const char *proc) {
    char line[LINE_SIZE];
    const char *text = find_line(proc, "sys/kernel/perf_event_paranoid", "", line);
    facts->paranoid = text ? (int)strtol(text, NULL, 10) : PARANOID_UNKNOWN;
    text = find_line(proc, "self/status", "Seccomp:", line);
    facts->under_seccomp = text && strtol(text, NULL, 10) != 0;
    text = find_line(proc, "cpuinfo", "flags", line);
    facts->under_hypervisor = text && strstr(text, " hypervisor");
    text = find_line(proc, "sys/kernel/osrelease", "", line);
    facts->under_wsl = text && strcasestr(text, "microsoft");
}

struct host_facts host_facts_gather(void) {
    struct host_facts facts = {
        .software_error =
            counter_probe((struct counter_event){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK}),
        .hardware_error =
            counter_probe((struct counter_event){PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS}),
    };
    host_facts_read(&facts, "/proc");
    facts.under_hypervisor |= identity_host_is_virtual(); /* Not every kernel shows a flag. */
    return facts;
}

static const struct diagnosis NO_SYSTEM_CALL = {
    "no-system-call", "this kernel has no perf events at all, like gVisor and WSL 1",
    "measure outside the sandbox, on a Linux kernel built with CONFIG_PERF_EVENTS; simulated "
    "counters work here too"};

static struct diagnosis diagnose_blocked_call(const struct host_facts *facts, int error) {
    bool too_paranoid = facts->paranoid > HIGHEST_PARANOID_THAT_COUNTS;
    bool filtered = facts->under_seccomp && (error == -EPERM || error == -ENOSYS);
    if (too_paranoid && !filtered && error != -ENOSYS)
        return (struct diagnosis){
            "paranoid", "kernel.perf_event_paranoid is above 2, which bars unprivileged users",
            "run `sudo sysctl kernel.perf_event_paranoid=2`, on the host if this is a container"};
    if (facts->under_seccomp)
        return (struct diagnosis){
            "seccomp", "a seccomp profile blocks perf_event_open, as Docker's and Podman's do",
            "start the container with `--cap-add PERFMON`, or allow the call in its profile"};
    if (error == -ENOSYS)
        return NO_SYSTEM_CALL;
    return (struct diagnosis){"denied", "a security policy denies perf_event_open",
                              "grant CAP_PERFMON, or allow perf events in SELinux or AppArmor"};
}

static struct diagnosis diagnose_missing_pmu(const struct host_facts *facts) {
    if (facts->under_wsl)
        return (struct diagnosis){
            "wsl2", "WSL2 passes no PMU to Linux here",
            "WSL offers one by default where it can, which is not on Windows 10 or on some CPUs: "
            "try `wsl --update`, and see that .wslconfig does not turn off "
            "hardwarePerformanceCounters; otherwise use Linux outside WSL"};
    if (facts->under_hypervisor)
        return (struct diagnosis){
            "no-virtual-pmu", "the hypervisor gives this machine no virtual PMU",
            "turn it on in the machine's settings (QEMU: `-cpu host,pmu=on`), or choose a cloud "
            "instance that has one, such as bare metal"};
    return (struct diagnosis){"no-pmu", "the kernel has no driver for this CPU's PMU",
                              "see `dmesg | grep -i 'performance events'`, and try a newer kernel"};
}

struct diagnosis diagnose_counter(const struct host_facts *facts, int error) {
    switch (-error) {
    case EACCES:
    case EPERM:
    case ENOSYS:
        if (facts->software_error)
            return diagnose_blocked_call(facts, error);
        return (struct diagnosis){"denied", "this user may not count this event or this process",
                                  "run as the process's owner, or grant CAP_PERFMON"};
    case ENOENT:
    case EOPNOTSUPP:
    case ENODEV:
    case EINVAL:
        if (facts->software_error == error) /* gVisor answers everything with ENODEV */
            return NO_SYSTEM_CALL;
        if (facts->hardware_error)
            return diagnose_missing_pmu(facts);
        return (struct diagnosis){"no-such-event", "this CPU's PMU does not have the event", NULL};
    case EBUSY:
    case ENOSPC:
        return (struct diagnosis){"busy", "another program holds the registers that it needs",
                                  "stop the other profiler or debugger"};
    case EMFILE:
    case ENFILE:
        return (struct diagnosis){"descriptors", "too many files are open", "raise `ulimit -n`"};
    default:
        return (struct diagnosis){"other", strerror(-error), NULL};
    }
}
