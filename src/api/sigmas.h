/* Running a batch with a sigma for each image. */
#pragma once

#include "api/images.h"

/* Refuses sigmas that do not suit the job and the batch. */
bool sigmas_check(const Images *images, Sigmas sigmas, bool is_adjoint, Error *error);

/* Returns false for an unsharp mask with a sigma of 0. That must copy its image, but a family's kernel would
 * compute x + (x - x), which turns an infinity into a NaN. */
bool sigmas_suit_family(const Images *images, Sigmas sigmas);

/* Gives each image a call of its own. The batch is as the caller described it, before images_arrange. */
bool sigmas_run_apart(const Images *images, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream,
                      Error *error);
