/* The files that map programs keep beside an image: a world file, a .prj, GDAL's .aux.xml and a camera model.
 * They travel as blobs of metadata. */
#pragma once

#include "codec/io/output.h"
#include "codec/metadata/metadata.h"

enum { SIDE_FILE_KINDS = SIDE_RPC_TEXT };

/* Adds those of the image that `metadata->file` names. */
bool side_files_read(Metadata *metadata, Error *error);

/* The name of GDAL's mask file for an image, which the caller frees; NULL if there is none. */
bool side_files_find_mask(const char *image, char **mask, Error *error);

/* False if `folder` surely holds no side file. It looks at up to `*budget` names, and counts them off. */
bool side_files_may_lie_in(const char *folder, size_t *budget);

/* Start from {0}. */
typedef struct {
    Output outputs[SIDE_FILE_KINDS];
    int count;
    bool has_kind[SIDE_FILE_KINDS + 1];
} SideFiles;

/* Writes the side files for the image `output`. None has its name before side_files_commit. */
bool side_files_write(SideFiles *files, const Metadata *metadata, const char *output, Error *error);

/* This also removes the overviews, mask and statistics of any older image of that name, and the world file of
 * one that was `replaced`. */
bool side_files_commit(SideFiles *files, const char *output, bool replaced, Error *error);
void side_files_close(SideFiles *files);
