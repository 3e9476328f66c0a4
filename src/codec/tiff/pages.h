/* Finding the directories of a TIFF that hold pictures, among its previews, overviews and masks. */
#pragma once

#include "codec/metadata/directory.h"

typedef struct {
    TiffFile file;
    Directory directory; /* of the current page; free its entries */
    uint64_t at;         /* where that lies */
    uint64_t next;       /* in the main chain */
    uint64_t steps, milestone;
    bool passed_preview, passed_mask; /* in the last call */
} TiffPages;

bool tiff_pages_open(TiffPages *pages, Input *input, Error *error);

/* The first call always finds a page: if all are previews or masks, the first of them. */
bool tiff_pages_next(TiffPages *pages, bool *found, Error *error);
