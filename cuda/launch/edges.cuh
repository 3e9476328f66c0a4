/* The edges of an average beside a zero border, where the plain filter is wrong; see repair.cuh. */
#pragma once

#include "launch/algorithm.cuh"

/* The cost per output sample of the whole image, or INFINITY for a stage that the kernel is not made for. */
double edges_cost(const Task &task);

/* Makes a launch that runs launch.first, and then filters the edges again. */
bool prepare_edges(Launch &launch, Error *error);
