/* The steps that put a Convolution together, whatever its weights. */
#ifndef FILTER_ASSEMBLY_H
#define FILTER_ASSEMBLY_H

#include "filter/linear.h"

bool refuse_large_sums(const LinearRequest *request, Error *error);

/* Fills in the bounds of a pass with whole weights; false if its sums could overflow. */
bool measure_bounds(Pass *pass);

/* Makes `pass` give its whole sums, rounded to `dropped_bits` fewer bits, in the narrowest type that holds
 * them. Returns their bound. */
int64_t give_sums(Pass *pass, int dropped_bits, bool allow_u16);

/* Gives the last pass, whose whole sums are `divisor` times too large, its output type and finish. */
bool finish_sums(const LinearRequest *request, int64_t divisor, Pass *pass, Linear *linear);

void finish_reals(const LinearRequest *request, Pass *pass, Linear *linear);

bool may_split(const Pass *shape);

bool begin_dense(const Pass *shape, Convolution *convolution, Error *error);

/* Lays out the two passes and allocates their weights, whole or real. */
bool begin_split(const Pass *shape, bool whole, Convolution *convolution, Error *error);

void drop_split(Convolution *convolution);

/* Makes the output of `across` the input of `down`. */
bool join_whole_passes(Convolution *convolution, int dropped_bits);

void join_real_passes(const LinearRequest *request, Linear *linear);

#endif
