/* Takes finished bands: converts them, sums them, and writes them to a file or leaves them in memory. */
#pragma once

#include "filter/weights.h"
#include "pipeline/job.h"

typedef struct {
    Int128 whole;
    long double real;
    bool is_real;
} Checksum;

void checksum_format(const Checksum *checksum, char *text, size_t size);

typedef struct {
    ImageFormat from, to;
    const double *mark; /* of the missing samples in `from`, or NULL */
    int alpha_at;       /* if not 0, the last channel goes back to this place */
    Writer *writer;     /* or NULL */
    Rows memory;        /* the caller's rows, if `data` is set */
    const Steps *steps; /* as in a Source */
    bool on_device;
    Checksum *checksum; /* or NULL */
    double clip_level;  /* if positive, samples of `from` that reach it are counted */
    bool watches_black; /* those that are 0 are counted instead */
    atomic_llong watched, clipped;
    bool watches_limits; /* of a signed type */
    bool watches_nan;
    atomic_bool reached_limit, met_nan;
} Sink;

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
