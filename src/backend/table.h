/* The table of back ends, and the names of their algorithms. */
#pragma once

#include "backend/program.h"

const Backend *backend_at(int index); /* NULL past the last; the first is the default */
const Backend *backend_named(const char *name);

const char *algorithm_name(int index); /* the GPU's, then the CPU's; NULL past the last */
