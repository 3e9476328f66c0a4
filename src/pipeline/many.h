/* Filtering a batch of images in host memory, across threads. */
#pragma once

#include "backend/queue.h"
#include "pipeline/job.h"

/* `shelf` keeps the plans. With an `in` of NULL this only puts one there, ready to run. */
bool filter_many(Job *job, Shelf *shelf, const Batch *batch, const uint8_t *in, uint8_t *out, Error *error);
