/* Cutting an image into bands, and choosing the threads for them, within the memory that is left. */
#pragma once

#include "backend/program.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

enum { LEAST_BAND_BYTES = 64 << 10 }; /* a smaller band is not worth a thread of its own */

typedef enum {
    INPUT_COPIED,   /* each thread reads a band's rows into memory of its own */
    INPUT_IN_PLACE, /* bands use the whole image where it lies */
    INPUT_SLIDING   /* one thread filters the rows in a sequential source's history */
} InputMode;

typedef struct {
    const Source *source;
    const Sink *sink;
    const Plan *plan;
    const ProgramInfo *host; /* all zero if the CPU is not expected to filter */
    bool for_gpu;
    int most_threads;
    size_t most_memory;

    InputMode input;
    int band_rows, band_count, threads;
    int history_rows; /* how many rows a sequential source must keep */
    /* A GPU's bands are few and tall, so each is encoded in pieces, by up to this many threads. */
    int piece_rows, encoders;
    size_t bytes;    /* the size of all threads' buffers */
    double slowdown; /* how many times longer the CPU takes than with all the memory that it could use */
} Layout;

/* Fills in the second group of members. `used` of most_memory is taken already. */
bool layout_choose(Layout *layout, size_t used, Error *error);

/* These return the `first` and `count` of a band's rows. */
Rows layout_output(const Layout *layout, int band);
Rows layout_input(const Layout *layout, int band);
