/* One thread's buffers and CUDA stream, kept from band to band. */
#ifndef BACKEND_LANE_H
#define BACKEND_LANE_H

#include "gpu.h"

typedef enum { SLOT_EVEN, SLOT_ODD, SLOT_BEFORE, SLOT_SUM_A, SLOT_SUM_B, SLOT_IN, SLOT_OUT, SLOT_COUNT } Slot;

/* Host memory for a band on its way to or from a GPU. It is filled while CUDA starts, and pinned afterwards.
 */
typedef struct {
    Buffer pages;
    bool pinned;
} HostBand;

/* Start from {0}. */
typedef struct {
    Buffer slots[SLOT_COUNT], scratch;
    HostBand to_gpu, from_gpu;
    GpuLane *gpu;
    const GpuDevice *device; /* of `gpu` */
} Lane;

/* Gives `rows`, whose count and stride are set, the memory for a band's input or output (SLOT_IN, SLOT_OUT).
 */
bool lane_band_memory(Lane *lane, Slot slot, bool for_gpu, Rows *rows, Error *error);

/* Gives up the lane's stream and pins, if they belong to a device other than this one, which may be NULL. */
void lane_leave_other_device(Lane *lane, const GpuDevice *device);

/* With the device entered and locked: opens a stream if there is none. */
bool lane_attach(Lane *lane, const GpuDevice *device, Error *error);

/* Likewise: pins `host` if `rows` lie in it, and says whether they are pinned now. */
bool lane_pin(HostBand *host, const Rows *rows);

void lane_free(Lane *lane);

#endif
