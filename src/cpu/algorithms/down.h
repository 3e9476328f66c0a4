/* A pass whose input lies in the rows of a ring: a dense kernel, or the second pass of a separable one. */
#pragma once

#include "cpu/algorithms/finisher.h"
#include "cpu/algorithms/taps.h"

/* Whole weights multiply lanes that stack two or four rows. Floats need mirrored weights, and are folded. */
typedef enum { DOWN_STACKED, DOWN_FLOATS, DOWN_DOUBLES, DOWN_KINDS } DownKind;

typedef struct {
    const Pass *pass;
    DownKind kind;
    SumKind stacking;
    Taps taps;
    ColumnProgram column; /* takes the place of the taps if it has pairs */
    FoldedProgram folded;
    int stack;        /* image rows in a row of the ring */
    size_t lane_size; /* of the ring's samples, and of the sums */
    Finisher finisher;
    bool finishes; /* the kernel does that itself */
} DownPass;

/* Per output sample, or INFINITY for a pass that the kind does not suit. */
double down_nanoseconds(const Pass *pass, DownKind kind, const InstructionSet *set);

/* Fills a zeroed DownPass, which is to be released even after a failure. `is_unsigned` promises that no
 * sample is negative. */
bool down_prepare(DownPass *down, const Pass *pass, DownKind kind, bool is_unsigned,
                  const InstructionSet *set, Error *error);
void down_release(DownPass *down);

const char *down_name(const DownPass *down);

/* Where each tap reads, given the ring's rows from the block's first. `room` holds taps.count addresses. */
const uint8_t *const *down_aim(const DownPass *down, const uint8_t *const *rows, const uint8_t **room);

void down_sum(const DownPass *down, const InstructionSet *set, const SumSpan *span);
