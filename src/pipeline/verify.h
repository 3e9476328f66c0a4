/* --verify: comparing a result with the reference's. */
#ifndef PIPELINE_VERIFY_H
#define PIPELINE_VERIFY_H

#include "pipeline/stream.h"

/* The source is loaded. Sets report->verified; a difference is also an error that describes the first one. */
bool verify_result(Job *job, Source *source, const Plan *plan, const Rows *result, size_t used_memory,
                   imgconv_report *report, Error *error);

#endif
