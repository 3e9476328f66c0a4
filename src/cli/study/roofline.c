#include "cli/study/roofline.h"

#include <string.h>

const char *const unit_names[UNITS] = {"f32", "f64", "int32", "dot16", "dot8", "tensor8"};

MachineUnit machine_best_unit(const Machine *machine, SampleType type) {
    if (sample_is_float(type)) {
        return type == IMGCONV_F32 ? UNIT_F32 : UNIT_F64;
    }
    MachineUnit best = UNIT_INT32;
    for (MachineUnit unit = UNIT_INT32; unit < UNITS; unit++) {
        best = machine->operations_per_second[unit] > machine->operations_per_second[best] ? unit : best;
    }
    return best;
}

/* The unit that the algorithm's description names, else the fastest that its back end can use. */
static MachineUnit unit_used(const Measurement *measurement, const Machine *machine) {
    typedef struct {
        const char *words;
        MachineUnit unit;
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
    const MachineUnit unit = unit_used(measurement, machine);
    /* Running sums and transforms do not multiply each tap, so only memory is sure to bound them. */
    if (work->kind == WORK_BOX || strstr(report->algorithm, "FFT") ||
        machine->operations_per_second[unit] == 0) {
        return memory;
    }
    const double operations = outputs * (2.0 * work->side * work->side - 1);
    const double ms = operations / machine->operations_per_second[unit] * 1e3;
    return ms > memory.ms ? (Roof){ms, unit_names[unit]} : memory;
}
