/* Running a batch with a sigma for each image. */
#pragma once

#include "api/images.h"

/* Refuses sigmas that do not suit the job and the batch. */
bool sigmas_check(const Images *images, Sigmas sigmas, bool is_adjoint, Error *error);

/* A sigma of 0 is to copy its image. A family's unsharp mask would turn an infinity into a NaN there. */
bool sigmas_suit_family(const Images *images, Sigmas sigmas);

/* Gives each image a call of its own. The batch is as the caller described it, before images_arrange. */
bool sigmas_run_apart(const Images *images, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream,
                      Error *error);
