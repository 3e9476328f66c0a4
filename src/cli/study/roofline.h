/* The least time that memory and arithmetic allow. */
#pragma once

#include "cli/study/trial.h"

typedef enum { UNIT_F32, UNIT_F64, UNIT_INT32, UNIT_DOT2, UNIT_DOT4, UNIT_TENSOR, UNITS } Unit;

extern const char *const unit_names[UNITS];

typedef struct {
    char name[160];
    double bytes_per_second;
    double operations_per_second[UNITS]; /* a multiply-add is two; 0 for a unit that is not there */
} Machine;

bool machine_measure_cpu(int threads, Machine *machine, Error *error);
bool machine_measure_gpu(int device, Machine *machine, Error *error);

Unit machine_best_unit(const Machine *machine, SampleType type);

typedef struct {
    double ms;
    const char *limit; /* "memory", or the name of a unit */
} Roof;

/* For the algorithm and arithmetic that the measurement used, with every sample moved once. */
Roof roof_over(const Measurement *measurement, const Machine *machine);
