/* The files that map programs keep beside an image: a world file, a .prj and GDAL's .aux.xml. They travel as
 * blobs of metadata. */
#pragma once

#include "codec/io/output.h"
#include "codec/metadata/metadata.h"

enum { SIDE_FILE_KINDS = SIDE_AUX_XML };

/* Adds those of the image that `metadata->file` names. */
bool side_files_read(Metadata *metadata, Error *error);

/* The name of GDAL's mask file for an image, which the caller frees; NULL if there is none. */
bool side_files_find_mask(const char *image, char **mask, Error *error);

/* Start from {0}. */
typedef struct {
    Output outputs[SIDE_FILE_KINDS];
    int count;
    bool has_aux_xml;
} SideFiles;

/* Writes the side files for the image `output`. None has its name before side_files_commit. */
bool side_files_write(SideFiles *files, const Metadata *metadata, const char *output, Error *error);

/* If the image replaced an older one, this also removes the overviews, mask and statistics of that. */
bool side_files_commit(SideFiles *files, const char *output, bool replaced, Error *error);
void side_files_close(SideFiles *files);
