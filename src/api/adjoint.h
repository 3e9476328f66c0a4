/* The adjoint of a job on a batch, as a list of ordinary plans and of remaps between them. */
#pragma once

#include "api/images.h"

typedef struct Adjoint Adjoint;

/* The batch's `in` describes the gradients of the job's results, and its `out` those of the job's images. Its
 * `count` is that of the images. */
Adjoint *adjoint_open(const Images *images, Error *error);

/* `sigmas` is as in imgconv_plan_run_sigmas, and has been checked. Its `values` may be NULL. */
bool adjoint_run(Adjoint *adjoint, Sigmas sigmas, const uint8_t *in, uint8_t *out, void *stream,
                 Error *error);

void adjoint_close(Adjoint *adjoint); /* takes NULL too */

const Plan *fitted_plan(const imgconv_plan *plan); /* NULL for a plan of no images */
