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
bool cpu_algorithm_exists(int index, const InstructionSet *set);

/* An algorithm and its packed weights. It is read-only, so threads share one. It takes every convolution,
 * which must outlive it. */
typedef struct CpuConvolution CpuConvolution;

typedef struct {
    const char *algorithm; /* to take if it accepts the convolution; or NULL for the cheapest */
    size_t room;           /* an algorithm that needs more bytes gives way to any that does not; or 0 */
    /* Unless `room` is 0, tables that would take `used` beyond `memory` are refused before they are made. */
    size_t memory, used;
} CpuWishes;

/* `stage` is NULL, or the stage whose first convolution this is. The profile then says how much more of the
 * stage the algorithm does. */
CpuConvolution *cpu_prepare(const Convolution *convolution, const Stage *stage, const InstructionSet *set,
                            CpuWishes wishes, Error *error);
void cpu_release(CpuConvolution *prepared);

typedef struct {
    char algorithm[160];  /* for people: "direct, 8-bit dot products (avx512)" */
    double nanoseconds;   /* rough time per output sample on one core, for choosing a back end */
    double slowdown;      /* that time over the time of the fastest algorithm, which may have lacked room */
    size_t scratch_bytes; /* the most that cpu_convolve reserves, whatever the band's height */
    size_t shared_bytes;  /* held for all threads, where that is much more than the weights */
    int efficient_band_rows; /* bands much shorter than this waste work */
    int band_row_step;       /* so do bands that are not a multiple of this */
    bool is_as_asked;
    bool has_steps;    /* it does some of the stage's on its own spans; set before it is prepared */
    bool copies_alpha; /* alpha is copied over its output afterwards; set before it is prepared */
    bool ends_stage;   /* it gives the stage's result, with no image of sums in between */
    bool begins_stage; /* and takes the stage's input, with none before the sums either */
} CpuProfile;

const CpuProfile *cpu_profile(const CpuConvolution *prepared);

/* Fills `out` from `in`, which holds at least the rows that pass_input_rows names. Rows are aligned to their
 * sample size only, and no byte outside a row's samples is read or written. `scratch` belongs to the calling
 * thread. `out_is_cold` says that the output is too large to stay in cache and is not read again soon.
 * `source` is the stage's input, for an algorithm that ends the stage. */
bool cpu_convolve(const CpuConvolution *prepared, const Rows *in, const Rows *source, const Rows *out,
                  bool out_is_cold, Buffer *scratch, Error *error);

/* For these two, `out` shares no memory with the other rows. */
void cpu_load(const InstructionSet *set, const Load *load, const Rows *in, const Rows *out);
void cpu_end(const InstructionSet *set, const Ending *ending, const Rows *source, const Rows *sums,
             const Rows *out);
