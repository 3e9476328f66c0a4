/* The processor's ceilings, for the command's rooflines. */
#include "cpu/peak.h"
#include "imgconv_tool.h"

bool tool_measure_cpu(int threads, CpuPeaks *peaks, imgconv_error *error) {
    return cpu_measure_peaks(threads, peaks, error);
}
