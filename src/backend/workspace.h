/* One thread's buffers and CUDA stream, kept from band to band. */
#pragma once

#include "gpu.h"

typedef enum {
    SLOT_EVEN,
    SLOT_ODD,
    SLOT_LOADED,
    SLOT_MASK,
    SLOT_IN,
    SLOT_OUT,
    SLOT_PLANES, /* in a volume, the sums of each plane */
    SLOT_PARTS,  /* and the parts of a convolution */
    SLOT_SUMS,   /* the first of one slot for each convolution */
    SLOT_COUNT = SLOT_SUMS + MOST_CONVOLUTIONS
} Slot;

/* Host memory for a band on its way to or from a GPU. It is filled while CUDA starts, and then pinned. */
typedef struct {
    Buffer pages;
    bool pinned;
} HostBand;

/* A workspace starts as {0}. */
typedef struct Workspace {
    struct Workspace *next; /* links the job's idle workspaces */
    Buffer slots[SLOT_COUNT], scratch;
    Buffer converted, encoded; /* a band's result on its way to the output */
    HostBand to_gpu, from_gpu;
    /* The rest is set once a GPU uses the workspace. */
    GpuStream *stream;
    const GpuDevice *device;
    /* Unpins `host`, and closes `stream` unless it is NULL. */
    void (*release_on_device)(const GpuDevice *device, HostBand *host, GpuStream *stream);
} Workspace;

/* Gives `rows`, whose count is set, a stride and host memory that lasts until the slot is reserved again. */
bool workspace_reserve(Workspace *workspace, Slot slot, size_t bytes_per_row, Rows *rows, Error *error);

/* Gives `rows`, whose count and stride are set, the memory for a band's SLOT_IN or SLOT_OUT. */
bool workspace_band_memory(Workspace *workspace, Slot slot, bool for_gpu, Rows *rows, Error *error);

/* Unpins the host bands and closes the stream. */
void workspace_leave_device(Workspace *workspace);

/* Frees all that the workspace holds. It can be used again. */
void workspace_free(Workspace *workspace);
