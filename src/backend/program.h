/* Making a plan ready for one back end, and running its stages in turn. */
#pragma once

#include "backend/engine.h"

/* Fails with IMGCONV_UNAVAILABLE and the reason if the back end cannot run this plan here. */
bool program_prepare(Program *program, const Plan *plan, const BackendOptions *options, Error *error);
void program_release(Program *program);

/* Returns the bytes of intermediate rows that a workspace holds for a band of this height. */
size_t workspace_bytes(const Plan *plan, int band_rows);

/* Runs every stage on rows in the engine's own memory. A GPU only queues the work. */
bool program_filter(const Program *program, Workspace *workspace, const Band *band, Error *error);

/* These two serve as an engine's `run_band`. */
bool run_band_in_place(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                       Error *error);
bool run_band_on_gpu(const Program *program, Workspace *workspace, const Band *band, BandTimes *times,
                     Error *error);
