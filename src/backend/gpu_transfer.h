/* Takes bands and batches through a GPU. The input goes into aligned rows on the device, the
 * stages run, and the result goes where it belongs. A side that lies in such rows already is used in place.
 */
#pragma once

#include "backend/program.h"

/* Queues a batch in device memory on the workspace's stream, in stacks of the program's `queued_images`. If
 * `in` is NULL, this is a dry run for images at aligned addresses. Call it after gpu_enter. */
bool queue_batch_on_gpu(const Program *program, Workspace *workspace, const Batch *batch, const uint8_t *in,
                        uint8_t *out, Error *error);

/* Ties a workspace to a device, so that workspace_free closes its stream there. */
void workspace_enter_device(Workspace *workspace, const GpuDevice *device);

/* Refuses a side that claims to be in this device's memory and is not. */
bool batch_check_memory(const Batch *batch, const GpuDevice *device, const uint8_t *in, const uint8_t *out,
                        Error *error);
