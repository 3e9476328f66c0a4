/* The samples of a tile-compressed FITS image, which CFITSIO expands. */
#pragma once

#include "codec/fits/units.h"
#include "codec/format.h"

typedef struct Tiles Tiles;

/* The reader's input and the unit must outlive the result. */
Tiles *tiles_open(Reader *reader, const FitsUnit *unit, Error *error);

/* The bytes that are held while the unit is read. */
size_t tiles_memory(const FitsUnit *unit, size_t max_memory);

/* Gives `count` rows of one plane: as stored, unscaled, and in the machine's byte order. `first` counts the
 * rows of all planes, and every row must be read in turn. */
bool tiles_read(Tiles *tiles, int64_t first, int count, uint8_t *to, Error *error);
void tiles_close(Tiles *tiles); /* which may be NULL */
