/* The pass that reads the rows of a ring: a dense kernel, or the second pass of a separable one. */
#pragma once

#include "cpu/parts/taps.h"

typedef enum {
    DOWN_STACKED, /* whole weights, by dot products with lanes that hold two or four rows */
    DOWN_FLOATS, /* mirrored weights: the two rows under each pair are added or subtracted, then multiplied */
    DOWN_DOUBLES, /* the same in float64 */
    DOWN_TAPS     /* any column of weights, tap by tap as a stencil sums it */
} DownKind;

typedef struct {
    const Pass *pass;
    DownKind kind;
    int stack;        /* the rows of the image that one row of the ring holds */
    SampleType lane;  /* the type of the ring's lanes */
    SumKind sum_kind; /* of the taps */
    /* One of these three holds the weights, and the others have no taps. */
    Taps taps;
    ColumnProgram column;
    FoldedProgram folded;
    Finisher finisher;
    bool finishes;         /* the kernel applies that finisher itself */
    Finisher after_kernel; /* what is left to do: that finisher, or else a copy */
} DownPass;

/* The time per output sample. It is INFINITY for DOWN_TAPS, and for a pass that the kind does not suit. */
double down_nanoseconds(const Pass *pass, DownKind kind, const InstructionSet *set);

/* `across` is the pass that reads the image. */
bool down_prepare(DownPass *down, const Pass *pass, DownKind kind, const Pass *across, Setup *setup);

/* Whether down_switch_to_ints will succeed for a pass that is its own `across`. */
bool down_can_read_ints(const Pass *pass);

/* Makes a pass in doubles read rows of I32, which halves the ring, if it has a kernel for that. Returns
 * whether it does. */
bool down_switch_to_ints(DownPass *down);

const char *down_name(const DownPass *down, const InstructionSet *set);

/* The span's taps are those that locate_taps gives if the pass has `taps`, and else the rows of the ring. */
void down_sum(const DownPass *down, const InstructionSet *set, const SumSpan *span);
