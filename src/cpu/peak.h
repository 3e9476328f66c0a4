/* The ceilings of this processor, for rooflines. */
#ifndef CPU_PEAK_H
#define CPU_PEAK_H

#include "core/error.h"
#include "imgconv_tool.h"

/* Measures the instruction set that the CPU back end would use. Takes some tenths of a second. */
bool cpu_measure_peaks(int threads, CpuPeaks *peaks, Error *error);

#endif
