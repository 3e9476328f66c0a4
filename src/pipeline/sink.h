/* Takes finished bands: converts them, sums them, and writes them to a file or leaves them in memory. */
#pragma once

#include "filter/loads/conversion.h"
#include "filter/weights.h"
#include "pipeline/job.h"
#include "pipeline/range.h"

enum { WATCHED_ROW_STEP = 16 }; /* for a note, one row in this many is enough to look at */

typedef struct {
    Int128 whole;
    long double real;
    bool is_real;
} Checksum;

void checksum_format(const Checksum *checksum, char *text, size_t size);

typedef struct {
    ImageFormat from, to;
    const double *mark;     /* of the missing samples in `from`, or NULL */
    bool mark_is_spare;     /* it lies outside the samples' range, so holes take the least value of `to` */
    bool drops_mark;        /* the output will not declare it, so valid samples need not avoid it */
    bool writes_mask;       /* of the holes, to the writer */
    int alpha_at;           /* if not 0, the last channel goes back to this place */
    Writer *writer;         /* or NULL */
    Rows memory;            /* the caller's rows, if `data` is set */
    const Strides *strides; /* as in a Source */
    bool on_device;
    Checksum *checksum;  /* or NULL */
    RangeWatch watch;    /* of the samples of `from` */
    bool watches_limits; /* of a signed type */
    bool watches_nan;
    atomic_bool reached_limit, met_nan;
} Sink;

/* How samples and their mark go from `from` to `to`. */
Conversion sink_conversion(const Sink *sink);

/* Whether bands are computed straight into `memory`. */
bool sink_is_direct(const Sink *sink);
bool sink_needs_order(const Sink *sink);

/* What a thread takes to encode this many rows, and what the writer holds whatever the threads do. */
size_t sink_encoding_bytes(const Sink *sink, int rows);
size_t sink_memory(const Sink *sink);

/* On any thread. Afterwards `rows` are the converted ones. */
bool sink_encode(Sink *sink, Worker *worker, Rows *rows, Error *error);

/* In row order, one call at a time, if sink_needs_order. */
bool sink_append(Sink *sink, Worker *worker, const Rows *rows, Error *error);
