/* The one reader of matrices and kernels written as text. scan.c finds numbers and rows in the lines,
 * and matrix.c decides which of them are a header and what shape the rest have. */
#ifndef CODEC_TEXT_MATRIX_H
#define CODEC_TEXT_MATRIX_H

#include "codec/io/input.h"
#include "codec/text/number_list.h"

typedef struct {
    const char *name;  /* its extension can promise a header */
    int width, height; /* shape of one-line text, or 0 */
    bool is_kernel;    /* no nan or inf, and one line may be a square */
    size_t max_memory;
    const Notes *notes; /* of readings that are a guess */
} TextOptions;

typedef struct {
    NumberList values; /* the caller frees their data, also after a failure */
    int64_t width, height;
    double scale, offset;
    int anchor_x, anchor_y; /* or -1 */
} TextMatrix;

bool text_matrix_read(Input *input, const TextOptions *options, TextMatrix *matrix, Error *error);

#endif
