/* Photoshop's image resources, in which JPEG and TIFF also keep IPTC. */
#pragma once

#include "codec/metadata/metadata.h"

/* Keeps IPTC as a blob of its own, and the rest without previews and second copies of other metadata. */
void photoshop_adopt(Metadata *metadata, const uint8_t *resources, size_t size);

/* Appends the resources, with IPTC among them, as buffer_put does. */
void photoshop_put(const Metadata *metadata, Buffer *out);

/* Paths, guides and slices are places in the picture. Returns whether there were any to remove. */
bool photoshop_remove_places(Blob *resources);
