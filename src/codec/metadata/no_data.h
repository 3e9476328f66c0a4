/* The values that a file declares as missing, in its own tags or in an .aux.xml, by GDAL's rules. */
#pragma once

#include "codec/metadata/metadata.h"

/* The text of the value for a band, counted from 0; or NULL. */
const char *no_data_text(const Metadata *metadata, int band);

/* The text of a value for each band, which together mark a pixel as missing; or NULL. */
const char *no_data_colour_text(const Metadata *metadata);

/* Reads one value in any spelling that map programs write. Returns what follows it, or NULL. */
const char *no_data_parse(const char *text, double *value);

/* The value of the first band, if there is one that can be read. */
bool no_data_value(const Metadata *metadata, double *value);

/* Replaces all declarations by that of the result. */
void no_data_fit(Metadata *metadata, const Change *change);
