/* The back ends. */
#pragma once

#include "backend/program.h"

const Backend *backend_at(int index); /* NULL past the last; the first is the default */
const Backend *backend_named(const char *name);

/* The algorithm that IMGCONV_ALGORITHM names, or NULL. A name that no table has is a wrong call. */
bool algorithm_from_environment(const char **algorithm, Error *error);
