/* Runs the plan of a volume on an engine that knows only images. */
#pragma once

#include "backend/engine.h"

/* Prepares a deep stage as stages of images. Release `*prepared` even if this fails. */
bool volume_prepare(Program *program, const Stage *stage, void **prepared, Error *error);
void volume_release(const Program *program, void *prepared);

/* The stride of rows in the memory of volume_reserve. */
size_t volume_row_stride(const Program *program, const ImageFormat *format);

/* Gives a slab, whose rows and planes are counted, memory of the engine's own. */
bool volume_reserve(const Program *program, Workspace *workspace, Slot slot, const ImageFormat *format,
                    Slab *slab, Error *error);

/* Runs any stage of a volume. On a GPU the planes of each slab must be a stack. */
bool volume_run_stage(const StageRun *run, const Slab *in, const Slab *out);

/* About the bytes that the stages need, for each row of each plane that goes in. */
size_t volume_row_bytes(const Plan *plan);

/* How many planes of the result to make at a time on a GPU. */
int volume_gpu_planes(const Plan *plan);
