/* Taking a band through a program, with its copies to and from a GPU, and timing each part. */
#ifndef BACKEND_BAND_H
#define BACKEND_BAND_H

#include "backend/program.h"

typedef struct {
    Rows in, out; /* as for program_filter */
    bool in_on_device, out_on_device;
    bool out_is_cold;
    bool is_untimed; /* nobody reads the times, so a GPU is spared the waits that keep them clean */
} Band;

typedef struct {
    double gpu_init; /* pinning, allocating and loading kernels */
    double upload, filter, download;
} BandTimes;

/* Adds to `times`. */
bool program_run(const Program *program, Lane *lane, const Band *band, BandTimes *times, Error *error);

/* For a GPU program: one upload, a warm-up, `runs` runs timed into filter_ms, and one download. */
bool program_repeat(const Program *program, Lane *lane, const Band *band, int runs, double *filter_ms,
                    BandTimes *times, Error *error);

#endif
