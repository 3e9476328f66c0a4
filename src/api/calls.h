/* What every public call on a job does first and last. */
#pragma once

#include "pipeline/cache.h"

/* Every public call goes between these two, even if the first fails, as it does for a NULL job. The second
 * copies a failure to the caller's error, which may be NULL. */
bool job_enter(Job *job, Error *error);
imgconv_status job_leave(Job *job, bool succeeded, const Error *failure, imgconv_error *callers);

/* Makes a job with the options of a prepared one and a copy of one filter. It is prepared too, and has nobody
 * to give notes to. */
Job *job_derive(const Job *job, const Filter *filter, Error *error);

/* Reads the kernels and checks the options, unless that is done already. */
bool job_prepare(Job *job, Error *error);

#define REQUIRE(argument, error) ((argument) || FAIL_CALL(error, "the argument `%s` is NULL", #argument))
