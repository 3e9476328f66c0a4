/* The CPU back end. Each call works on one band on the calling thread; the caller brings the threads. */
#pragma once

#include "core/memory.h"
#include "filter/stage.h"

typedef struct InstructionSet InstructionSet;

/* The sets that this build and this processor can run, slowest first; NULL past the last. */
const InstructionSet *cpu_instruction_set(int index);
const char *cpu_instruction_set_name(int index); /* portable, avx2, avx512, neon */

/* The set that IMGCONV_ISA names, else the fastest. A name that cannot run here is a wrong call. */
const InstructionSet *cpu_default_instruction_set(Error *error);

const char *cpu_algorithm_name(int index); /* NULL past the last */

/* What an algorithm is asked to do. The convolution and the stage must outlive what is prepared for them. */
typedef struct {
    const Convolution *convolution;
    const Stage *stage; /* the stage whose first convolution that is; NULL if only the sums are wanted */
    const InstructionSet *set;
} CpuTask;

typedef struct {
    const char *algorithm; /* the one to take if it accepts the task; NULL for the cheapest */
    size_t room; /* an algorithm that needs more bytes gives way to any that does not; 0 for no limit */
    /* Unless `room` is 0, tables that would take `used` beyond `memory` are refused before they are made. */
    size_t memory, used;
} CpuOptions;

/* An algorithm with its packed weights. It is read-only, so threads share one. */
typedef struct CpuConvolution CpuConvolution;

/* Some algorithm accepts every task, so this fails only for want of memory. */
CpuConvolution *cpu_prepare(CpuTask task, CpuOptions options, Error *error);
void cpu_release(CpuConvolution *prepared);

/* How much of its stage cpu_convolve does. The caller does the rest, with cpu_load and cpu_end. */
typedef enum { CPU_SUMS, CPU_SUMS_AND_ENDING, CPU_WHOLE_STAGE } CpuScope;

typedef struct {
    char algorithm[160]; /* for people: "direct, 8-bit dot products (avx512)" */
    CpuScope scope;
    bool is_as_asked;     /* the algorithm is the one that the options name */
    double nanoseconds;   /* rough time per output sample on one core, for choosing a back end */
    double slowdown;      /* that time over the time of the fastest algorithm, which may have lacked room */
    size_t scratch_bytes; /* the most that cpu_convolve reserves, whatever the band's height */
    size_t shared_bytes; /* of the tables that all threads share, if those are much larger than the weights */
    int efficient_band_rows; /* bands much shorter than this waste work */
    int band_row_multiple;   /* bands whose height is not a multiple of this waste work */
    bool is_cheap_in_slices; /* a band takes no longer if it is cut into slices of efficient_band_rows */
} CpuProfile;

const CpuProfile *cpu_profile(const CpuConvolution *prepared);

/* Fills `out` from `in`, which holds at least the rows that pass_input_rows names. Rows are aligned to their
 * sample size only, and no byte outside a row's samples is read or written. `source` is the stage's input,
 * which only an ending reads. `out_is_cold` says that the output is too large to stay in the cache and is not
 * read again soon. `scratch` belongs to the calling thread. */
bool cpu_convolve(const CpuConvolution *prepared, const Rows *in, const Rows *source, const Rows *out,
                  bool out_is_cold, Buffer *scratch, Error *error);

/* Skips samples that lie from `low` to `high`, a few vectors at a time, from sample `first` of a row of
 * `count`. Returns the index at which it stopped. The samples from there to the next multiple of SKIPPED_RUN
 * are unchecked. */
enum { SKIPPED_RUN = 256 };
size_t cpu_skip_within(const InstructionSet *set, SampleType type, const uint8_t *row, size_t first,
                       size_t count, double low, double high);

/* A load or an ending by itself. `out` shares no memory with the other rows. */
void cpu_load(const InstructionSet *set, const Load *load, const Rows *in, const Rows *out);
void cpu_end(const InstructionSet *set, const Ending *ending, const Rows *source, const Rows *sums,
             const Rows *out);
