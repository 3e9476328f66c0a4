#include "backend/workspace.h"

enum { MOST_SLACK_BYTES = 1 << 20, SHORTEST_ALIGNED_ROW = 1024 };

bool workspace_reserve(Workspace *workspace, Slot slot, size_t bytes_per_row, Rows *rows, Error *error) {
    rows->stride = bytes_per_row < SHORTEST_ALIGNED_ROW ? bytes_per_row : ROUND_UP(bytes_per_row, 64);
    const bool reserved =
        buffer_reserve(&workspace->slots[slot], size_product(rows->stride, (size_t)rows->count), error);
    rows->data = workspace->slots[slot].data;
    return reserved;
}

bool workspace_band_memory(Workspace *workspace, Slot slot, bool for_gpu, Rows *rows, Error *error) {
    const size_t bytes = size_product(rows->stride, (size_t)rows->count);
    HostBand *host = slot == SLOT_IN ? &workspace->to_gpu : &workspace->from_gpu;
    /* After a move from the GPU to the CPU, the GPU's host band is still used if it is large enough. */
    if (!for_gpu && bytes > host->pages.capacity) {
        const bool reserved = buffer_reserve(&workspace->slots[slot], bytes, error);
        rows->data = workspace->slots[slot].data;
        return reserved;
    }
    if (bytes > host->pages.capacity) {
        if (host->pinned) {
            workspace->release_on_device(workspace->device, host, NULL);
        }
        pages_unmap(&host->pages);
        /* Bands differ by a few rows, which should not cost a second pinning. */
        pages_map(&host->pages, size_sum(bytes, MIN(bytes / 16, MOST_SLACK_BYTES)), error);
    }
    return (rows->data = host->pages.data) != NULL;
}

void workspace_leave_device(Workspace *workspace) {
    if (workspace->device) {
        workspace->release_on_device(workspace->device, &workspace->to_gpu, NULL);
        workspace->release_on_device(workspace->device, &workspace->from_gpu, workspace->stream);
        workspace->stream = NULL;
        workspace->device = NULL;
    }
}

void workspace_free(Workspace *workspace) {
    workspace_leave_device(workspace);
    for (int i = 0; i < SLOT_COUNT; i++) {
        buffer_free(&workspace->slots[i]);
    }
    buffer_free(&workspace->scratch);
    buffer_free(&workspace->converted);
    buffer_free(&workspace->encoded);
    pages_unmap(&workspace->to_gpu.pages);
    pages_unmap(&workspace->from_gpu.pages);
}
