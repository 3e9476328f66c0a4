/* Taking a band through a GPU, with its copies, and timing each part. */
#pragma once

#include "backend/program.h"

bool run_band_on_gpu(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error);
