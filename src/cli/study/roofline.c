#include "cli/study/roofline.h"

#include <stdio.h>
#include <string.h>

const char *const unit_names[UNITS] = {"f32", "f64", "int32", "dot16", "dot8", "tensor8"};

bool machine_measure_cpu(int threads, Machine *machine, Error *error) {
    CpuPeaks peaks;
    if (!tool_measure_cpu(threads, &peaks, error)) {
        return false;
    }
    *machine = (Machine){.bytes_per_second = peaks.bytes_per_second,
                         .operations_per_second = {[UNIT_F32] = peaks.f32,
                                                   [UNIT_F64] = peaks.f64,
                                                   [UNIT_DOT2] = peaks.dot2,
                                                   [UNIT_DOT4] = peaks.dot4}};
    snprintf(machine->name, sizeof machine->name, "CPU (%s, %d thread%s)", peaks.instruction_set, threads,
             threads == 1 ? "" : "s");
    return true;
}

bool machine_measure_gpu(int device, Machine *machine, Error *error) {
    GpuPeaks peaks;
    if (!tool_measure_gpu(device, &peaks, error)) {
        return false;
    }
    /* dp2a issues at the rate of dp4a and does half as much. */
    *machine = (Machine){.bytes_per_second = peaks.bytes_per_second,
                         .operations_per_second = {peaks.f32, peaks.f64, peaks.int32, peaks.dot4 / 2,
                                                   peaks.dot4, peaks.tensor_int8}};
    snprintf(machine->name, sizeof machine->name, "%s", peaks.name);
    return true;
}

Unit machine_best_unit(const Machine *machine, SampleType type) {
    if (sample_is_float(type)) {
        return type == IMGCONV_F32 ? UNIT_F32 : UNIT_F64;
    }
    Unit best = UNIT_INT32;
    for (Unit unit = UNIT_INT32; unit < UNITS; unit++) {
        best = machine->operations_per_second[unit] > machine->operations_per_second[best] ? unit : best;
    }
    return best;
}

/* The unit that the algorithm's description names, else the fastest that its back end can use. */
static Unit unit_used(const Measurement *measurement, const Machine *machine) {
    typedef struct {
        const char *words;
        Unit unit;
    } Clue;
    static const Clue in_algorithm[] = {
        {"16-bit dot", UNIT_DOT2}, {"dp4a, 16-bit", UNIT_DOT2}, {"8-bit dot", UNIT_DOT4}, {"dp4a", UNIT_DOT4},
        {"float32", UNIT_F32},     {"f32", UNIT_F32},           {"float64", UNIT_F64},    {"f64", UNIT_F64}};
    const imgconv_report *report = &measurement->report;
    for (size_t i = 0; i < COUNT_OF(in_algorithm); i++) {
        if (strstr(report->algorithm, in_algorithm[i].words)) {
            return in_algorithm[i].unit;
        }
    }
    const SampleType type = measurement->workload.type;
    const bool has_plain_sums =
        strncmp(report->backend, "gpu-", 4) == 0 && !strstr(report->backend, "tensor");
    return has_plain_sums && !sample_is_float(type) ? UNIT_INT32 : machine_best_unit(machine, type);
}

Roof roof_over(const Measurement *measurement, const Machine *machine) {
    const Workload *work = &measurement->workload;
    const imgconv_report *report = &measurement->report;
    const double inputs = (double)work->size.width * work->size.height * work->channels;
    const double outputs = (double)report->width * report->height * report->channels;
    const double bytes =
        inputs * (double)sample_size(work->type) + outputs * (double)sample_size(report->type);
    const Roof memory = {bytes / machine->bytes_per_second * 1e3, "memory"};
    const Unit unit = unit_used(measurement, machine);
    /* Running sums and transforms do not multiply each tap, so only memory is sure to bound them. */
    if (work->kind == WORK_BOX || strstr(report->algorithm, "FFT") ||
        machine->operations_per_second[unit] == 0) {
        return memory;
    }
    const double operations = outputs * (2.0 * work->side * work->side - 1);
    const double ms = operations / machine->operations_per_second[unit] * 1e3;
    return ms > memory.ms ? (Roof){ms, unit_names[unit]} : memory;
}
