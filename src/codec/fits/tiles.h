/* The samples of a tile-compressed FITS image, which CFITSIO expands. */
#pragma once

#include "codec/fits/units.h"
#include "codec/format.h"

typedef struct Tiles Tiles;

/* The reader's input and the unit must outlive the result. */
Tiles *tiles_open(Reader *reader, const FitsUnit *unit, Error *error);

/* What the library holds while it reads the unit. */
size_t tiles_memory(const FitsUnit *unit);

/* Gives `count` rows of a plane from row `first`: as stored, unscaled, and in the machine's byte order. */
bool tiles_read(Tiles *tiles, int64_t plane, int first, int count, void *to, Error *error);
void tiles_close(Tiles *tiles); /* which may be NULL */
