/* The numbers of a text and how they fall into rows, before any header is told from the data. */
#pragma once

#include <inttypes.h>

#include "codec/io/input.h"
#include "codec/text/doubts.h"
#include "codec/text/number_list.h"

typedef struct {
    const char *name;  /* its extension can promise a header */
    int width, height; /* shape of one-line text, or 0 */
    bool is_kernel;    /* no nan or inf, and one line may be a square */
    size_t max_memory;
    const Notes *notes; /* of readings that are a guess */
} TextOptions;

enum { HEAD_NUMBERS = 4, HEAD_ROWS = 3 };

typedef struct {
    int64_t line, column;
} TextPlace;

typedef struct {
    int64_t length;
    TextPlace end;
} TextRow;

typedef struct {
    /* The first numbers stay out of the list, whose type a header's counts would widen. */
    Number head[HEAD_NUMBERS];
    NumberList rest;
    int64_t count, row_count;
    TextRow rows[HEAD_ROWS];
    TextRow misfit;    /* the first later row whose length is not that of the last of `rows` */
    int64_t last_line; /* that ended a row */
    bool nested;       /* brackets within brackets spell out the shape */
    int64_t prefix_width, prefix_height; /* ImageMagick's, or 0 */
    int anchor_x, anchor_y;
    bool normalizes;    /* by SExtractor's first line */
    int64_t bare_count; /* of the numbers that are written with digits alone */
    /* A title with numbers in it, which would be a faulty row if it were as long as the others. */
    struct {
        int64_t numbers, words;
    } doubtful;
    Error doubt;
    TextDoubts doubts;
} TextScan;

/* The caller frees scan->rest.data, also after a failure. */
bool text_scan(Input *input, const TextOptions *options, TextScan *scan, Error *error);

#define FAIL_AT(error, place, format, ...)                                                                   \
    FAIL(error, "line %" PRId64 ", column %" PRId64 ": " format, (place).line, (place).column, ##__VA_ARGS__)
