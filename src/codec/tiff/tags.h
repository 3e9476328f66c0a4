/* The fields of a TIFF page that describe it, to and from metadata. */
#pragma once

#include "codec/format.h"
#include "codec/metadata/fields.h"

void tiff_take_tags(Metadata *metadata, Directory *directory);

/* For a page whose samples are filtered as they are, so that the table is for display only. */
void tiff_take_colour_table(Metadata *metadata, const Directory *directory);

void tiff_put_tags(const Writer *writer, const Metadata *metadata, Fields *fields);

/* How many pages follow each other where a file lists only one: ImageJ's stacks past 4 GB, and a few others.
 */
uint64_t tiff_unlisted_pages(const Metadata *metadata, const Directory *directory, uint64_t page_samples,
                             bool is_only_directory);
