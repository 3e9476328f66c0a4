/* The processor's event counters, through perf_event_open. */
#pragma once

typedef enum { COUNTER_CPU_NS, COUNTER_CYCLES, COUNTER_INSTRUCTIONS, COUNTER_CACHE_MISSES, COUNTERS } Counter;

typedef struct {
    int descriptors[COUNTERS]; /* -1 where the kernel refused */
} Counters;

typedef struct {
    struct {
        double count, ns_enabled, ns_counting;
    } of[COUNTERS];
} CounterReading;

/* Counts user code in this thread and in those started later, so call it before any parallel work. Says
 * which counters the kernel denies, and why. */
void counters_open(Counters *counters);
void counters_close(const Counters *counters);

CounterReading counters_read(const Counters *counters); /* `counters` may be NULL */

/* NAN for a counter that is denied or never ran. */
double counter_between(const CounterReading *before, const CounterReading *after, Counter counter);
