/* Convolutions in three axes, put together from those of planes. */
#pragma once

#include "filter/drafting/assembly.h"

/* Calls a weigher, and extends what it makes into depth if the request's window has several planes. */
bool weigh_in_depth(Weigher *weigh, const LinearRequest *request, Linear *linear, Error *error);
