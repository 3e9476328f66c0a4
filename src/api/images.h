/* Filtering images in the caller's memory: what imgconv_filter_buffer and the caller's plans share. */
#pragma once

#include "api/calls.h"

/* Checks a caller's description of an image, and sets the placement's `format` and `on_device`. */
bool placement_of_shape(const imgconv_image *image, Placement *placement, Error *error);

/* As placement_of_shape, but also checks `pixels` and `stride`, and sets the strides and the span. */
bool placement_of_buffer(const imgconv_image *image, Placement *placement, Error *error);

/* A job's work on one batch. */
typedef struct {
    Job *job;
    Batch batch;
    int checked_maxval; /* a sample above this is refused; 0 if the input's type holds none */
    int joined;         /* this many images are filtered at once, as the channels of one */
} Images;

/* Describes a batch of one input, for a prepared job. The caller then sets `batch.out`. */
Images images_of(Job *job, const Placement *in);

/* Where channels do not mix, this takes the planes of a complete batch as images, and joins small images. */
void images_arrange(Images *images);

/* Threads take an image each, unless the images are few and large enough to be cut into bands. */
int images_at_once(const Images *images);

/* Checks the samples at `in`, and finds or makes their plan, as cache_take does. If `in` is NULL, the
 * numbers of an i64 matrix are taken to fit 32 bits. */
Prepared *images_take_plan(const Images *images, const uint8_t *in, Error *error);

/* Finds the format of the result. `in` is as for images_take_plan. */
bool images_result(const Images *images, const uint8_t *in, ImageFormat *result, Error *error);

/* Filters the batch and returns when it is done. If `in` is NULL, this only prepares the program. `report`
 * may be NULL. With a report, a checksum or device memory, the batch must have one image. */
bool images_filter(const Images *images, Prepared *prepared, const uint8_t *in, uint8_t *out,
                   imgconv_report *report, Error *error);
