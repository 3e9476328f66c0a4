#include "codec/text/matrix.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* Rows and numbers that a header takes, and the shape that it claims. */
typedef struct {
    int rows, numbers;
    int64_t width, height;
} Header;

static bool is_count(const Number *number) {
    return number->is_whole && number->whole >= 1 && number->whole <= MAX_SIDE;
}

/* What the first rows would say if they were a header; no rows if they cannot be one. */
static Header possible_header(const TextScan *scan) {
    const Number *head = scan->head;
    const int64_t first = scan->rows[0].length;
    const bool has_own_line = scan->row_count >= 2 && scan->rows[0].end.line < scan->rows[1].end.line;
    if (has_own_line && !scan->nested && is_count(&head[0]) && is_count(&head[1])) {
        if (first == 1 && scan->rows[1].length == 1 && scan->row_count > 2) {
            return (Header){2, 2, head[1].whole, head[0].whole};
        }
        if (first >= 2 && first <= HEAD_NUMBERS) {
            return (Header){1, (int)first, head[0].whole, head[1].whole};
        }
    }
    return (Header){0};
}

/* The first row from `first` on that is not `length` long, or NULL. */
static const TextRow *find_misfit(const TextScan *scan, int first, int64_t length) {
    for (int i = first; i < HEAD_ROWS && i < scan->row_count; i++) {
        if (scan->rows[i].length != length) {
            return &scan->rows[i];
        }
    }
    return scan->misfit.length > 0 ? &scan->misfit : NULL;
}

static bool header_matches(const TextScan *scan, const Header *header) {
    const bool on_one_line = header->rows == 2 && scan->row_count == 3;
    return header->rows > 0 && scan->count - header->numbers == header->width * header->height &&
           (on_one_line || !find_misfit(scan, header->rows, header->width));
}

static bool fail_ragged(const TextScan *scan, const Header *header, Error *error) {
    const bool meant_as_header = header->rows > 0 &&
                                 scan->rows[header->rows].length != scan->rows[0].length &&
                                 (header->rows == 2 || scan->rows[1].length == header->width);
    const int64_t length = meant_as_header ? header->width : scan->rows[0].length;
    const TextRow *misfit = find_misfit(scan, meant_as_header ? header->rows : 0, length);
    if (misfit) {
        return FAIL_AT(error, misfit->end, "this row has %" PRId64 " number%s, but %s %" PRId64,
                       misfit->length, misfit->length == 1 ? "" : "s",
                       meant_as_header ? "the header says" : "the first has", length);
    }
    return FAIL(error, "line %" PRId64 ": the last row is row %" PRId64 ", but the header says %" PRId64,
                scan->last_line, scan->row_count - header->rows, header->height);
}

static bool apply_prefix(const TextScan *scan, TextMatrix *matrix, Error *error) {
    matrix->width = scan->prefix_width;
    matrix->height = scan->prefix_height;
    if (scan->count != matrix->width * matrix->height) {
        return FAIL(error,
                    "line %" PRId64 ": %" PRId64 " numbers do not fit the %" PRId64 "x%" PRId64
                    " of the prefix",
                    scan->last_line, scan->count, matrix->width, matrix->height);
    }
    return (scan->anchor_x < matrix->width && scan->anchor_y < matrix->height) ||
           FAIL(error, "the anchor +%d+%d lies outside the kernel", scan->anchor_x, scan->anchor_y);
}

static bool apply_header(const TextScan *scan, const Header *header, TextMatrix *matrix, Error *error) {
    matrix->width = header->width;
    matrix->height = header->height;
    matrix->scale = header->numbers > 2 ? scan->head[2].real : 1;
    matrix->offset = header->numbers > 3 ? scan->head[3].real : 0;
    return matrix->scale != 0 || FAIL_AT(error, scan->rows[0].end, "%s", "the header's scale is 0");
}

static bool has_extension(const char *name, const char *extension) {
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

/* Sets `*skipped` to the numbers that belong to a header. */
static bool find_shape(TextScan *scan, const TextOptions *options, TextMatrix *matrix, int64_t *skipped,
                       Error *error) {
    if (scan->prefix_width > 0) {
        return apply_prefix(scan, matrix, error);
    }
    const Header header = possible_header(scan);
    const bool is_rectangle = !find_misfit(scan, 0, scan->rows[0].length);
    const bool promised = has_extension(options->name, "mat") || has_extension(options->name, "con") ||
                          (header.rows == 2 && has_extension(options->name, "in"));
    if (header_matches(scan, &header) && (promised || !is_rectangle)) {
        *skipped = header.numbers;
        return apply_header(scan, &header, matrix, error);
    }
    if (!is_rectangle) {
        return fail_ragged(scan, &header, error);
    }
    matrix->width = scan->rows[0].length;
    matrix->height = scan->row_count;
    /* pandas numbers the columns above a frame of floats, and writes each of those with a point. */
    int64_t *doubts = scan->doubts.lines;
    if (doubts[DOUBT_NUMBERED_HEADER] && scan->row_count > 1 && scan->bare_count == matrix->width) {
        doubts[DOUBT_PANDAS_HEADER] = doubts[DOUBT_NUMBERED_HEADER];
        doubts[DOUBT_NUMBERED_HEADER] = 0;
        *skipped = matrix->width;
        matrix->height--;
        return true;
    }
    const int64_t side = llround(sqrt((double)scan->count));
    if (options->is_kernel && options->width == 0 && matrix->height == 1 && !scan->nested && side % 2 == 1 &&
        side * side == scan->count) {
        matrix->width = matrix->height = side;
    }
    return true;
}

static bool apply_given_size(const TextOptions *options, TextMatrix *matrix, Error *error) {
    const bool is_list = matrix->width == 1 || matrix->height == 1;
    if (options->width == 0) {
        return true;
    }
    if (matrix->width * matrix->height != (int64_t)options->width * options->height ||
        (!is_list && matrix->width != options->width)) {
        return FAIL(error, "holds %" PRId64 "x%" PRId64 " numbers, which %s %dx%d does not fit",
                    matrix->width, matrix->height, options->is_kernel ? "--kernel-size" : "--size",
                    options->width, options->height);
    }
    matrix->width = options->width;
    matrix->height = options->height;
    return true;
}

/* Whether the title could be a row with a slip in it: its words may replace numbers or stand beside them. */
static bool title_may_be_row(const TextScan *scan) {
    const int64_t numbers = scan->doubtful.numbers, width = scan->rows[0].length;
    return numbers > 0 &&
           (width == 0 || (width > 1 && numbers <= width && width <= numbers + scan->doubtful.words));
}

bool text_matrix_read(Input *input, const TextOptions *options, TextMatrix *matrix, Error *error) {
    TextScan scan;
    const bool scanned = text_scan(input, options, &scan, error);
    *matrix = (TextMatrix){.values = scan.rest,
                           .scale = 1,
                           .normalizes = scan.normalizes,
                           .anchor_x = scan.anchor_x,
                           .anchor_y = scan.anchor_y};
    if (!scanned) {
        return false;
    }
    if (title_may_be_row(&scan)) {
        *error = scan.doubt;
        return false;
    }
    if (scan.count == 0) {
        return FAIL(error, options->is_kernel
                               ? "holds no numbers"
                               : "neither an image format that imgconv reads nor rows of numbers");
    }
    int64_t skipped = 0;
    if (!find_shape(&scan, options, matrix, &skipped, error) || !apply_given_size(options, matrix, error)) {
        return false;
    }
    if (skipped > HEAD_NUMBERS) {
        list_drop_first(&matrix->values, (size_t)(skipped - HEAD_NUMBERS));
    }
    for (int i = (int)MIN(scan.count, HEAD_NUMBERS) - 1; i >= skipped; i--) {
        if (!list_prepend(&matrix->values, &scan.head[i], error)) {
            return false;
        }
    }
    doubts_report(&scan.doubts, options->name, options->notes);
    return true;
}
