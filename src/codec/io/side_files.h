/* The files that map programs keep beside an image. They are neither read nor written. */
#pragma once

#include "core/error.h"

/* Names a world file that the output lacks, and overviews or statistics that an earlier output left. */
void note_side_files(const char *input, const char *output, const Notes *notes);
