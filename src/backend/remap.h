/* Remaps in host memory. */
#pragma once

#include "filter/remap.h"

void remap_on_host(const Remap *remap, int most_threads);
