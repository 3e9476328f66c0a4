#include "backend/lane.h"

enum { MOST_SLACK_BYTES = 1 << 20 };

/* Unpins `host`, and with `all` closes the stream too. A device that cannot be entered has lost both. */
static void release_on_device(Lane *lane, HostBand *host, bool all) {
    void *callers_context;
    Error ignored;
    if ((host->pinned || (all && lane->gpu)) && gpu_enter(lane->device, &callers_context, &ignored)) {
        gpu_lock(lane->device);
        if (host->pinned) {
            gpu_unpin(host->pages.data);
        }
        gpu_lane_close(all ? lane->gpu : NULL);
        gpu_unlock(lane->device);
        gpu_leave(callers_context);
    }
    host->pinned = false;
    lane->gpu = all ? NULL : lane->gpu;
}

bool lane_band_memory(Lane *lane, Slot slot, bool for_gpu, Rows *rows, Error *error) {
    const size_t bytes = size_product(rows->stride, (size_t)rows->count);
    HostBand *host = slot == SLOT_IN ? &lane->to_gpu : &lane->from_gpu;
    /* After a move to the CPU, the pages that are there still serve. */
    if (!for_gpu && bytes > host->pages.capacity) {
        const bool reserved = buffer_reserve(&lane->slots[slot], bytes, error);
        rows->data = lane->slots[slot].data;
        return reserved;
    }
    if (bytes > host->pages.capacity) {
        release_on_device(lane, host, false);
        pages_unmap(&host->pages);
        /* Bands differ by a few rows, which should not cost a second pinning. */
        pages_map(&host->pages, size_sum(bytes, MIN(bytes / 16, MOST_SLACK_BYTES)), error);
    }
    return (rows->data = host->pages.data) != NULL;
}

void lane_leave_other_device(Lane *lane, const GpuDevice *device) {
    if (lane->device != device) {
        release_on_device(lane, &lane->to_gpu, false);
        release_on_device(lane, &lane->from_gpu, true);
    }
}

bool lane_attach(Lane *lane, const GpuDevice *device, Error *error) {
    lane->device = device;
    return lane->gpu || (lane->gpu = gpu_lane_open(device, error));
}

bool lane_pin(HostBand *host, const Rows *rows) {
    return rows->data == host->pages.data &&
           (host->pinned || (host->pinned = gpu_pin(host->pages.data, host->pages.capacity)));
}

void lane_free(Lane *lane) {
    lane_leave_other_device(lane, NULL);
    for (int i = 0; i < SLOT_COUNT; i++) {
        buffer_free(&lane->slots[i]);
    }
    buffer_free(&lane->scratch);
    pages_unmap(&lane->to_gpu.pages);
    pages_unmap(&lane->from_gpu.pages);
}
