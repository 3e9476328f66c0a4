/* Taking a band through a GPU, with its copies, and timing each part. */
#ifndef BACKEND_GPU_BAND_H
#define BACKEND_GPU_BAND_H

#include "backend/program.h"

bool run_band_on_gpu(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error);

#endif
