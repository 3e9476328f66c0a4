#include "cli/timings.h"

#include <errno.h>
#include <strings.h>

#include "cli/console.h"
#include "cli/quote.h"
#include "core/image.h"
#include "core/path.h"
#include "imgconv_tool.h"

enum { PHASES = 7 };

static const char *const phase_names[PHASES] = {"read",     "gpu_init", "upload", "filter",
                                                "download", "write",    "total"};

static double phase_ms(const imgconv_report *report, int phase) {
    const double ms[PHASES] = {report->ms.read,     report->ms.gpu_init, report->ms.upload, report->ms.filter,
                               report->ms.download, report->ms.write,    report->ms.total};
    return ms[phase];
}

/* The rows above the total add up to it. */
static void print_times(const imgconv_report *report, int runs) {
    char pace[96] = "", repeats[64];
    const double pixels = (double)report->width * report->height * report->frames;
    if (report->ms.filter > 0) {
        append_text(pace, sizeof pace, "%.0f Mpixel/s", pixels / report->ms.filter / 1e3);
    }
    if (runs > 1) {
        append_text(pace, sizeof pace, ", the median of %d runs", runs);
    }
    snprintf(repeats, sizeof repeats, runs > 1 ? "the other %d and a warm-up" : "a warm-up", runs - 1);
    const struct {
        const char *name;
        double ms;
        const char *remark;
    } rows[] = {{"read", report->ms.read, ""},
                {"gpu_init", report->ms.gpu_init, ""},
                {"upload", report->ms.upload, ""},
                {"filter", report->ms.filter, pace},
                {"repeats", report->repeats_ms, repeats},
                {"download", report->ms.download, ""},
                {"verify", report->verify_ms, "running the reference and comparing"},
                {"write", report->ms.write, ""}};
    double rest = report->ms.total;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].ms > 0) {
            fprintf(stderr, "  %-9s%10.3f ms%s%s\n", rows[i].name, rows[i].ms, *rows[i].remark ? "  " : "",
                    rows[i].remark);
            rest -= rows[i].ms;
        }
    }
    fprintf(stderr, "  %-9s%10.3f ms  %s\n  %-9s%10.3f ms\n", rest < 0 ? "overlap" : "other", rest,
            rest < 0 ? "saved by running the steps above side by side"
                     : "setting up, and waiting for threads",
            "total", report->ms.total);
}

void timings_print_table(const imgconv_job *job, const char *input, const char *output,
                         const imgconv_report *report) {
    char frames[64] = "";
    if (report->frames > 1) {
        snprintf(frames, sizeof frames, ", %d frames at %.1f/s", report->frames,
                 report->frames * 1e3 / report->ms.total);
    }
    console_say("%s%s%s, %dx%dx%d %s%s", input, output ? " -> " : "", output ? output : "", report->width,
                report->height, report->channels, sample_type_name(report->type), frames);
    fprintf(stderr, "  back end   %s (%s)\n  algorithm  %s\n", report->backend, report->device,
            report->algorithm);
    if (report->stand_in[0]) {
        fprintf(stderr, "  stand-in   %s (slower)\n", report->stand_in);
    }
    tool_describe_filters(job, console_table_line, NULL);
    print_times(report, tool_repeats(job));
}

void timings_keep_note(void *buffer, const char *text) {
    Error error;
    if (!buffer_append(buffer, text, strlen(text) + 1, &error)) {
        console_say("a note is missing from the timings: %s", error.message);
    }
}

bool timings_open(TimingsFile *timings, const char *path, bool append, const Buffer *common_notes,
                  Error *error) {
    *timings = (TimingsFile){.path = path, .common_notes = common_notes};
    if (!path) {
        return true;
    }
    timings->file = strcmp(path, "-") == 0 ? stdout : fopen(path, append ? "ae" : "we");
    if (!timings->file) {
        return FAIL(error, "%s: cannot write: %s", path, strerror(errno));
    }
    timings->csv = strcasecmp(path_extension(path), "csv") == 0;
    if (timings->csv && ftell(timings->file) <= 0) {
        fputs("input,output,width,height,channels,type,frames,backend,device,algorithm,border,threads",
              timings->file);
        for (int phase = 0; phase < PHASES; phase++) {
            fprintf(timings->file, ",%s_ms", phase_names[phase]);
        }
        fputs(",checksum,error\n", timings->file);
    }
    return true;
}

static void write_csv(FILE *file, const char *input, const char *output, const imgconv_report *report,
                      const char *failure) {
    write_csv_text(file, input);
    if (failure) {
        fputs(",,,,,,,,,,,,,,,,,,,,", file);
        write_csv_text(file, failure);
        return;
    }
    fputc(',', file);
    write_csv_text(file, output ? output : "");
    fprintf(file, ",%d,%d,%d,%s,%d", report->width, report->height, report->channels,
            sample_type_name(report->type), report->frames);
    const char *const texts[] = {report->backend, report->device, report->algorithm, report->border, NULL};
    for (const char *const *text = texts; *text; text++) {
        fputc(',', file);
        write_csv_text(file, *text);
    }
    fprintf(file, ",%d", report->threads);
    for (int phase = 0; phase < PHASES; phase++) {
        fprintf(file, ",%.5f", phase_ms(report, phase));
    }
    fprintf(file, ",%s,", report->checksum);
}

static void write_member(FILE *file, const char *name, const char *text) {
    fprintf(file, ",\"%s\":", name);
    if (text) {
        write_json_text(file, text);
    } else {
        fputs("null", file);
    }
}

static void write_json(FILE *file, const char *input, const char *output, const imgconv_report *report,
                       const char *failure) {
    fputs("{\"input\":", file);
    write_json_text(file, input);
    if (failure) {
        write_member(file, "error", failure);
        return;
    }
    write_member(file, "output", output);
    fprintf(file, ",\"width\":%d,\"height\":%d,\"channels\":%d,\"frames\":%d,\"threads\":%d", report->width,
            report->height, report->channels, report->frames, report->threads);
    write_member(file, "type", sample_type_name(report->type));
    write_member(file, "backend", report->backend);
    write_member(file, "device", report->device);
    write_member(file, "algorithm", report->algorithm);
    write_member(file, "border", report->border);
    if (report->checksum[0]) {
        write_member(file, "checksum", report->checksum); /* text, as it may not fit a double */
    }
    if (report->ms.filter_p75 > 0) {
        fprintf(file, ",\"filter_quartiles_ms\":[%.5f,%.5f]", report->ms.filter_p25, report->ms.filter_p75);
        fprintf(file, ",\"repeats_ms\":%.5f", report->repeats_ms);
    }
    if (report->verified) {
        fprintf(file, ",\"verify_ms\":%.5f", report->verify_ms);
    }
    for (int phase = 0; phase < PHASES; phase++) {
        fprintf(file, "%s\"%s\":%.5f", phase ? "," : ",\"ms\":{", phase_names[phase],
                phase_ms(report, phase));
    }
    fputc('}', file);
}

static void end_json(FILE *file, const Buffer *common_notes, const Buffer *own_notes) {
    const Buffer *const lists[] = {common_notes, own_notes};
    const char *gap = "";
    fputs(",\"notes\":[", file);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *texts = (const char *)lists[i]->data;
        for (size_t at = 0; at < lists[i]->size; at += strlen(texts + at) + 1, gap = ",") {
            fputs(gap, file);
            write_json_text(file, texts + at);
        }
    }
    fputs("]}", file);
}

void timings_write(TimingsFile *timings, const char *input, const char *output, const imgconv_report *report,
                   const Buffer *notes, const char *failure) {
    if (!timings->file) {
        return;
    }
    (timings->csv ? write_csv : write_json)(timings->file, input, output, report, failure);
    if (!timings->csv) {
        end_json(timings->file, timings->common_notes, notes);
    }
    fputc('\n', timings->file);
    if (fflush(timings->file) != 0 && !timings->failure) {
        timings->failure = errno;
    }
}

bool timings_close(TimingsFile *timings, Error *error) {
    if (!timings->file || timings->file == stdout) {
        return true;
    }
    if (fclose(timings->file) != 0 && !timings->failure) {
        timings->failure = errno;
    }
    return !timings->failure ||
           FAIL(error, "%s: cannot write: %s", timings->path, strerror(timings->failure));
}
