/* The processor's event counters, through perf_event_open. */
#pragma once

typedef enum { COUNTER_CPU_NS, COUNTER_CYCLES, COUNTER_INSTRUCTIONS, COUNTER_CACHE_MISSES, COUNTERS } Counter;

typedef struct {
    struct {
        double count, ns_enabled, ns_counting;
    } of[COUNTERS];
} CounterReading;

/* Counts user code in this thread and in those started later, so call it before any parallel work. Says
 * which counters the kernel denies, and why. They stay open until the process ends. */
void counters_open(void);

CounterReading counters_read(void);

/* Returns NAN for a counter that is not open or never ran. */
double counter_between(const CounterReading *before, const CounterReading *after, Counter counter);
