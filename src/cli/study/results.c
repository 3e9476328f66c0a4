#include "cli/study/results.h"

#include <math.h>
#include <stdlib.h>

#include "cli/quote.h"
#include "cli/study/plot.h"

const char *sweep_name(int sweep) {
    static const char *const names[] = {"image", "block", "blur", "kernel", "dilated", NULL};
    return names[sweep];
}

static const struct {
    const char *title, *column, *axis;
} headings[SWEEPS] = {
    {"3x3 box blur by image size", "image", "Image size (Mpixel, log scale)"},
    {"3x3 box blur by block size", "block", "Side of a thread block (threads)"},
    {"Box blur by radius", "radius", "Blur radius (pixels)"},
    {"Dense kernel by size", "kernel", "Side of the kernel (taps, log scale)"},
    {"Dilated convolution by kernel size", "kernel", "Side of the kernel (taps, log scale)"},
};

static double megapixels_per_second(const imgconv_report *report) {
    return (double)report->width * report->height * 1e3 / report->ms.filter / 1e6;
}

static double roofline_percent(const Result *result) {
    return 100 * result->roof.ms / result->measurement.report.ms.filter;
}

static void describe_sweep(const Result *result, char *text, size_t size) {
    const Workload *work = &result->measurement.workload;
    char shape[32] = "";
    if (result->sweep != SWEEP_IMAGE) {
        snprintf(shape, sizeof shape, "%dx%d, ", work->size.width, work->size.height);
    }
    snprintf(text, size, "%s: %s%d channel%s of %s", headings[result->sweep].title, shape, work->channels,
             work->channels == 1 ? "" : "s", sample_type_name(work->type));
}

/* ---- Table ---- */

static void print_machine(FILE *file, const Machine *machine) {
    fprintf(file, "%s: %.1f GB/s; Gop/s:", machine->name, machine->bytes_per_second / 1e9);
    for (MachineUnit unit = 0; unit < UNITS; unit++) {
        if (machine->operations_per_second[unit] > 0) {
            fprintf(file, "%s %s %.0f", unit ? "," : "", unit_names[unit],
                    machine->operations_per_second[unit] / 1e9);
        }
    }
    fputc('\n', file);
}

static void print_heading(FILE *file, const Result *result, bool counted) {
    char title[160];
    describe_sweep(result, title, sizeof title);
    fprintf(file, "\n%s\n%-11s %-10s %10s %7s %10s %8s %-7s ", title, headings[result->sweep].column,
            "back end", "median ms", "spread", "Mpixel/s", "roofline", "roof");
    if (counted) {
        fprintf(file, "%9s %9s %9s %9s ", "CPU ms", "M cycles", "M instr.", "M misses");
    }
    fprintf(file, "checked    %9s %11s algorithm\n", "upload ms", "download ms");
}

static void print_row(FILE *file, const Result *result, bool counted) {
    const Measurement *measurement = &result->measurement;
    const Workload *work = &measurement->workload;
    const imgconv_report *report = &measurement->report;
    const int side = result->sweep == SWEEP_BLOCK ? result->block : work->side;
    char setting[32];
    if (result->sweep == SWEEP_BLUR) {
        snprintf(setting, sizeof setting, "%d", side / 2);
    } else {
        const bool image = result->sweep == SWEEP_IMAGE;
        snprintf(setting, sizeof setting, "%dx%d", image ? work->size.width : side,
                 image ? work->size.height : side);
    }
    fprintf(file, "%-11s %-10s ", setting, tool_backend(result->backend).name);
    if (result->skipped[0]) {
        fprintf(file, "skipped: %s\n", result->skipped);
        return;
    }
    const double ms = report->ms.filter, spread = (report->ms.filter_p75 - report->ms.filter_p25) / ms;
    fprintf(file, "%10.4f %6.1f%% %10.1f %7.1f%% %-7s ", ms, 100 * spread, megapixels_per_second(report),
            roofline_percent(result), result->roof.limit);
    for (Counter counter = 0; counted && counter < COUNTERS; counter++) {
        if (isfinite(measurement->counts[counter])) {
            fprintf(file, "%9.3f ", measurement->counts[counter] / 1e6);
        } else {
            fprintf(file, "%9s ", "-");
        }
    }
    fprintf(file, "%-10s %9.3f %11.3f %s\n",
            measurement->reference_rows == report->height ? "reference" : "top + cpu", report->ms.upload,
            report->ms.download, report->algorithm);
}

void results_print_table(FILE *file, const void *content) {
    const Results *results = content;
    const bool counted = results->conditions.has_counters;
    print_machine(file, &results->cpu);
    if (results->gpu.name[0]) {
        print_machine(file, &results->gpu);
    }
    fprintf(
        file,
        "Filter time on a resident image: the median of %d runs, and the distance between the quartiles.\n"
        "Upload and download are one copy each, from memory that is not pinned.\n"
        "Each output is checked against the reference, or its top rows are and the rest against cpu.\n",
        results->conditions.repeat);
    for (size_t i = 0; i < results->count; i++) {
        if (i == 0 || results->items[i].sweep != results->items[i - 1].sweep) {
            print_heading(file, &results->items[i], counted);
        }
        print_row(file, &results->items[i], counted);
    }
}

/* ---- CSV and JSON ---- */

/* Text, else a number, else (NAN) nothing. */
typedef struct {
    const char *name, *text;
    double number;
} Field;

enum { FIELDS = 26 };

typedef struct {
    Field fields[FIELDS];
} Record;

static Record record_of(const Result *result) {
    const Measurement *measurement = &result->measurement;
    const Workload *work = &measurement->workload;
    const imgconv_report *report = &measurement->report;
    const bool ran = !result->skipped[0];
    const double *counts = measurement->counts;
    return (Record){{
        {"sweep", sweep_name(result->sweep), NAN},
        {"backend", tool_backend(result->backend).name, NAN},
        {"width", NULL, work->size.width},
        {"height", NULL, work->size.height},
        {"channels", NULL, work->channels},
        {"type", sample_type_name(work->type), NAN},
        {"kernel_side", NULL, work->side},
        {"block", NULL, result->block ? (double)result->block : NAN},
        {"median_ms", NULL, ran ? report->ms.filter : NAN},
        {"p25_ms", NULL, ran ? report->ms.filter_p25 : NAN},
        {"p75_ms", NULL, ran ? report->ms.filter_p75 : NAN},
        {"mpixel_per_s", NULL, ran ? megapixels_per_second(report) : NAN},
        {"roofline_ms", NULL, ran ? result->roof.ms : NAN},
        {"roofline_percent", NULL, ran ? roofline_percent(result) : NAN},
        {"roof", result->roof.limit, NAN},
        {"reference_rows", NULL, ran ? (double)measurement->reference_rows : NAN},
        {"cpu_ms", NULL, counts[COUNTER_CPU_NS] / 1e6},
        {"cycles", NULL, round(counts[COUNTER_CYCLES])},
        {"instructions", NULL, round(counts[COUNTER_INSTRUCTIONS])},
        {"cache_misses", NULL, round(counts[COUNTER_CACHE_MISSES])},
        {"ran_on", ran ? report->backend : NULL, NAN},
        {"device", ran ? report->device : NULL, NAN},
        {"algorithm", ran ? report->algorithm : NULL, NAN},
        {"skipped", ran ? NULL : result->skipped, NAN},
        {"upload_ms", NULL, ran ? report->ms.upload : NAN},
        {"download_ms", NULL, ran ? report->ms.download : NAN},
    }};
}

static void print_value(FILE *file, const Field *field, void (*write_text)(FILE *, const char *),
                        const char *nothing) {
    if (field->text) {
        write_text(file, field->text);
    } else if (isfinite(field->number)) {
        fprintf(file, field->number == floor(field->number) ? "%.0f" : "%.6g", field->number);
    } else {
        fputs(nothing, file);
    }
}

void results_print_csv(FILE *file, const void *content) {
    const Results *results = content;
    for (size_t i = 0; i < results->count; i++) {
        const Record record = record_of(&results->items[i]);
        for (int f = 0; i == 0 && f < FIELDS; f++) {
            fprintf(file, "%s%c", record.fields[f].name, f + 1 < FIELDS ? ',' : '\n');
        }
        for (int f = 0; f < FIELDS; f++) {
            print_value(file, &record.fields[f], write_csv_text, "");
            fputc(f + 1 < FIELDS ? ',' : '\n', file);
        }
    }
}

static void print_json_machine(FILE *file, const Machine *machine) {
    if (!machine->name[0]) {
        fputs("null", file);
        return;
    }
    fputs("{\"name\":", file);
    write_json_text(file, machine->name);
    fprintf(file, ",\"bytes_per_second\":%.6g", machine->bytes_per_second);
    for (MachineUnit unit = 0; unit < UNITS; unit++) {
        fprintf(file, "%s\"%s\":%.6g", unit ? "," : ",\"operations_per_second\":{", unit_names[unit],
                machine->operations_per_second[unit]);
    }
    fputs("}}", file);
}

void results_print_json(FILE *file, const void *content) {
    const Results *results = content;
    fprintf(file, "{\"repeat\":%d,\n\"cpu\":", results->conditions.repeat);
    print_json_machine(file, &results->cpu);
    fputs(",\n\"gpu\":", file);
    print_json_machine(file, &results->gpu);
    fputs(",\n\"results\":[", file);
    for (size_t i = 0; i < results->count; i++) {
        const Record record = record_of(&results->items[i]);
        fputs(i ? ",\n" : "\n", file);
        for (int f = 0; f < FIELDS; f++) {
            fprintf(file, "%c\"%s\":", f ? ',' : '{', record.fields[f].name);
            print_value(file, &record.fields[f], write_json_text, "null");
        }
        fputc('}', file);
    }
    fputs("\n]}\n", file);
}

/* ---- Plots ---- */

static Point point_of(const Result *result) {
    const Workload *work = &result->measurement.workload;
    const imgconv_report *report = &result->measurement.report;
    const int setting = result->sweep == SWEEP_BLOCK  ? result->block
                        : result->sweep == SWEEP_BLUR ? work->side / 2
                                                      : work->side;
    const double x =
        result->sweep == SWEEP_IMAGE ? (double)work->size.width * work->size.height / 1e6 : setting;
    return (Point){x, report->ms.filter, report->ms.filter_p25, report->ms.filter_p75};
}

static bool plot_sweep(const Results *results, Sweep sweep, const char *folder, Error *error) {
    Plot plot = {.x_label = headings[sweep].axis,
                 .y_label = "Filter time (ms, log scale)",
                 .x_is_linear = sweep == SWEEP_BLUR};
    for (int backend = 0; tool_backend(backend).name; backend++) {
        plot_add_series(&plot, tool_backend(backend).name, backend, LINE_MEASURED);
    }
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        if (result->sweep == sweep && !result->skipped[0]) {
            describe_sweep(result, plot.title, sizeof plot.title);
            series_add(&plot.series[result->backend], point_of(result));
        }
    }
    if (!plot.title[0]) {
        return true;
    }
    snprintf(plot.subtitle, sizeof plot.subtitle, "%s%s%s; median and quartiles of %d runs",
             results->gpu.name, results->gpu.name[0] ? "; " : "", results->cpu.name,
             results->conditions.repeat);
    char *path = format_text(error, "%s/%s.svg", folder, sweep_name(sweep));
    const bool saved = path && plot_save(&plot, path, error);
    free(path);
    return saved;
}

bool results_plot(const Results *results, const char *folder, Error *error) {
    bool saved = true;
    for (Sweep sweep = 0; saved && sweep < SWEEPS; sweep++) {
        saved = plot_sweep(results, sweep, folder, error);
    }
    return saved;
}
