/* The one reader of matrices and kernels written as text. scan.c finds numbers and rows in the lines,
 * and matrix.c decides which of them are a header and what shape the rest have. */
#pragma once

#include "codec/text/scan.h"

typedef struct {
    NumberList values; /* the caller frees their data, also after a failure */
    int64_t width, height;
    double scale, offset;
    bool normalizes;        /* the file asks to be divided by the sum of its weights' magnitudes */
    int anchor_x, anchor_y; /* or -1 */
} TextMatrix;

bool text_matrix_read(Input *input, const TextOptions *options, TextMatrix *matrix, Error *error);
