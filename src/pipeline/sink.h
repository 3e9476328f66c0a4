/* Takes finished bands: converts them, sums them, and writes them to a file or leaves them in memory. */
#pragma once

#include <stdatomic.h>

#include "backend/workspace.h"
#include "codec/codec.h"
#include "filter/loads/conversion.h"
#include "filter/weights.h"
#include "pipeline/range.h"

enum { WATCHED_ROW_INTERVAL = 16 }; /* a check that only leads to a note looks at one row in this many */

typedef struct {
    Int128 whole;
    long double real;
    bool is_real;
} Checksum;

void checksum_format(const Checksum *checksum, char *text, size_t size);

typedef struct {
    ImageFormat from, to; /* the plan's result, and what the output stores */
    const double *mark;   /* the value of a hole in `from`, or NULL */
    bool mark_is_spare; /* the mark lies outside the samples' range, so holes take the least value of `to` */
    bool drops_mark;    /* the output will not declare the mark, so valid samples need not avoid it */
    bool writes_mask;   /* the writer gets a mask of the holes */
    int alpha_at;       /* if not 0, the last channel is moved to this index */
    const InstructionSet *set; /* converts and watches the samples */
    Writer *writer;            /* or NULL */
    Rows memory;               /* the caller's rows, if `data` is set */
    const Strides *strides;    /* NULL unless the samples at memory.data do not lie in plain rows */
    Checksum *checksum;        /* or NULL */
    RangeWatch watch;          /* gathers the range of the samples of `from` */
    bool watches_limits;       /* looks for samples at either end of a signed integer `to`, or beyond F16's */
    bool watches_nan;
    atomic_bool reached_limit, met_nan; /* what watches_limits and watches_nan found */
} Sink;

/* How samples and their mark go from `from` to `to`. */
Conversion sink_conversion(const Sink *sink);

/* Whether bands are computed straight into `memory`. */
bool sink_is_direct(const Sink *sink);
bool sink_needs_order(const Sink *sink);

/* The bytes that a thread needs to encode this many rows, and those that the writer holds whatever the
 * threads do. */
size_t sink_encoding_bytes(const Sink *sink, int rows);
size_t sink_memory(const Sink *sink);

/* Converts and encodes rows, on any thread. Afterwards `rows` are the converted ones. */
bool sink_encode(Sink *sink, Workspace *workspace, Rows *rows, Error *error);

/* Sums and writes encoded rows. If sink_needs_order, call it for all rows in order, one call at a time. */
bool sink_append(Sink *sink, Workspace *workspace, const Rows *rows, Error *error);
