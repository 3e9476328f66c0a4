/* The least time that memory and arithmetic allow. */
#pragma once

#include "cli/study/trial.h"

extern const char *const unit_names[UNITS];

MachineUnit machine_best_unit(const Machine *machine, SampleType type);

typedef struct {
    double ms;
    const char *limit; /* "memory", or the name of a unit */
} Roof;

/* For the algorithm and arithmetic that the measurement used, with every sample moved once. */
Roof roof_over(const Measurement *measurement, const Machine *machine);
