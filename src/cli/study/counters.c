#include "cli/study/counters.h"

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/console.h"
#include "core/memory.h"

static int descriptors[COUNTERS] = {-1, -1, -1, -1};

/* musl comes without the kernel's headers. */
#if __has_include(<linux/perf_event.h>)
#include <linux/perf_event.h>

static const struct {
    const char *name;
    uint32_t type;
    uint64_t event;
} events[COUNTERS] = {
    {"CPU time", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
};

static const char *advice_for(int cause) {
    return cause == EACCES || cause == EPERM
               ? "it needs kernel.perf_event_paranoid at 2 or below, and a container must allow the call"
               : "this machine does not offer them, as is usual in a virtual one";
}

void counters_open(void) {
    char denied[64] = "";
    int cause = 0;
    for (int i = 0; i < COUNTERS; i++) {
        struct perf_event_attr wanted = {.type = events[i].type,
                                         .size = sizeof wanted,
                                         .config = events[i].event,
                                         .read_format =
                                             PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
                                         .inherit = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
        descriptors[i] = (int)syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
        if (descriptors[i] < 0) {
            cause = errno;
            append_text(denied, sizeof denied, "%s%s", *denied ? ", " : "", events[i].name);
        }
    }
    if (cause) {
        console_say("note: the kernel denies the counters for %s (perf_event_open: %s); %s", denied,
                    strerror(cause), advice_for(cause));
    }
}
#else
void counters_open(void) {
    console_say("note: there are no counters, as this imgconv was built without linux/perf_event.h");
}
#endif

CounterReading counters_read(void) {
    CounterReading reading;
    for (int i = 0; i < COUNTERS; i++) {
        uint64_t values[3] = {0};
        const bool known =
            descriptors[i] >= 0 && read(descriptors[i], values, sizeof values) == (ssize_t)sizeof values;
        reading.of[i].count = known ? (double)values[0] : NAN;
        reading.of[i].ns_enabled = (double)values[1];
        reading.of[i].ns_counting = (double)values[2];
    }
    return reading;
}

double counter_between(const CounterReading *before, const CounterReading *after, Counter counter) {
    const double count = after->of[counter].count - before->of[counter].count;
    const double enabled = after->of[counter].ns_enabled - before->of[counter].ns_enabled;
    const double counting = after->of[counter].ns_counting - before->of[counter].ns_counting;
    /* With more events than hardware counters, the kernel lets them take turns. */
    return counting > 0 ? count * enabled / counting : NAN;
}
