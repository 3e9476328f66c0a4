#include <limits.h>
#include <string.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/patterns.h"
#include "core/machine.h"
#include "core/memory.h"
#include "core/parse.h"
#include "core/path.h"
#include "imgconv_tool.h"

typedef struct {
    imgconv_job *job;
    Pattern pattern;
    const char *output, *format;
    Size size;
    int filters;
    bool has_type;
} Call;

static bool set_pattern(const CommandOption *option, const char *value, Error *error) {
    if (*(PatternKind *)option->target != PATTERN_COUNT) {
        return FAIL_CALL(
            error,
            "generate takes one pattern, not also '%s'; put -o before a file, and --size before a size",
            value);
    }
    Guess guess = {value, .length = strlen(value)};
    for (PatternKind kind = 0; kind < PATTERN_COUNT; kind++) {
        guess_offer(&guess, pattern_names[kind]);
        if (strcmp(value, pattern_names[kind]) == 0) {
            *(PatternKind *)option->target = kind;
            return true;
        }
    }
    return guess.name
               ? FAIL_CALL(error, "there is no pattern '%s'; did you mean %s?", value, guess.name)
               : FAIL_CALL(error, "there is no pattern '%s'; 'imgconv generate --help' lists them", value);
}

static bool set_type(const CommandOption *option, const char *value, Error *error) {
    Call *call = option->target;
    call->has_type = true;
    return parse_sample_type(option->name, value, &call->pattern.type, error);
}

static bool set_format(const CommandOption *option, const char *value, Error *error) {
    Call *call = option->target;
    call->format = value + (*value == '.');
    return imgconv_set(call->job, option->name, value, error) == IMGCONV_OK;
}

static void fill_defaults(Call *call) {
    Pattern *pattern = &call->pattern;
    const bool bank = pattern->kind == PATTERN_RAMP_BANK;
    pattern->width = call->size.width ? call->size.width : bank ? 3 : 800;
    pattern->height = call->size.height ? call->size.height : bank ? 3 : 600;
    if (!pattern->channels) {
        pattern->channels = pattern->kind == PATTERN_RAND ? 1 : 3;
    }
    if (!call->has_type) {
        pattern->type = pattern->kind >= PATTERN_RAMP ? IMGCONV_F64 : IMGCONV_U8;
    }
}

static bool generate_bank(const Call *call, Error *error) {
    const bool npy = strcasecmp(path_extension(call->output), "npy") == 0 || strcmp(call->output, "-") == 0;
    if (!npy || call->pattern.type != IMGCONV_F64) {
        return FAIL_CALL(error,
                         "a bank is written as f64 in a .npy file: imgconv generate ramp-bank -o bank.npy");
    }
    return tool_check_terminal(call->output, "npy", error) &&
           pattern_save_bank(&call->pattern, call->filters ? call->filters : 64, call->output, error);
}

static bool generate(Call *call, Error *error) {
    const Pattern *pattern = &call->pattern;
    if (pattern->kind == PATTERN_COUNT || !call->output) {
        return FAIL_CALL(error, "generate needs a pattern and an output: imgconv generate card -o card.png");
    }
    fill_defaults(call);
    if (pattern->kind == PATTERN_RAMP_BANK) {
        return generate_bank(call, error);
    }
    if (call->filters) {
        return FAIL_CALL(error, "--filters goes with ramp-bank only");
    }
    if (pattern->kind == PATTERN_RAMP && sample_fits_int32(pattern->type)) {
        return FAIL_CALL(error, "a ramp can outgrow %s; use --type i64, f32 or f64",
                         sample_type_name(pattern->type));
    }
    const ImageFormat format = {pattern->width, pattern->height, pattern->channels, pattern->type, 0, false};
    if (image_bytes(&format) > machine_memory() / 4 * 3) {
        return FAIL(error, "%s: a %dx%d pattern does not fit in memory", call->output, format.width,
                    format.height);
    }
    Buffer memory = {0};
    imgconv_image image;
    const bool is_matrix = pattern->kind >= PATTERN_RAND || sample_white(pattern->type) == 0;
    const bool saved = tool_check_terminal(call->output,
                                           call->format ? call->format
                                           : is_matrix  ? "txt"
                                                        : "pnm",
                                           error) &&
                       pattern_draw(pattern, &memory, &image, error) &&
                       tool_save(call->job, &image, call->output, error);
    buffer_free(&memory);
    return saved;
}

int generate_command(int argc, char **argv) {
    Call call = {.job = imgconv_new(console_note, NULL),
                 .pattern = {.kind = PATTERN_COUNT, .seed = 1, .cell = 50}};
    Pattern *pattern = &call.pattern;
    const CommandOption options[] = {
        {.help = "Options:"},
        {"output", 'o', "FILE", "a file, or - for standard output", set_text, .target = &call.output},
        {"size", 0, "WxH", "image size; default 800x600, or 3x3 for ramp-bank", set_size,
         .target = &call.size},
        {"channels", 0, "N", "image channels; default 3, or 1 for rand; 2 and 4 give pictures alpha", set_int,
         &pattern->channels, 1, .high = MAX_CHANNELS},
        {"type", 0, "TYPE",
         "sample type: u8, u16, i16, i32, i64, f16, bf16, f32 or f64; default u8, or f64 for ramps", set_type,
         .target = &call},
        {"filters", 0, "K", "filters in ramp-bank; default 64", set_int, &call.filters, 1,
         .high = MAX_CHANNELS},
        {"seed", 0, "N", "random seed; default 1", set_int, &pattern->seed, 0, .high = INT_MAX},
        {"cell", 0, "N", "side of checkerboard squares; default 50", set_int, &pattern->cell, 1,
         .high = MAX_SIDE},
        {"format", 0, "EXT", "output format; default by the output's name", set_format, .target = &call},
        {"quality", 0, "Q", "JPEG and WebP quality, 1 to 100", set_on_job, .target = call.job},
        {"compression", 0, "L", "PNG, TIFF and lossless WebP compression, 0 to 9", set_on_job,
         .target = call.job},
        {0},
    };
    const Command command = {"imgconv generate",
                             "Examples:\n"
                             "  imgconv generate card -o in.png\n"
                             "  imgconv generate rand --size 4096x4096 -o 4096.in\n"
                             "\n"
                             "Usage: imgconv generate PATTERN [OPTION...] -o FILE\n"
                             "\n"
                             "Pictures: checkerboard, noise, card (a colourful test card).\n"
                             "Matrices: rand       glibc's rand() % 256 after srand(SEED)\n"
                             "          ramp       c (x + y) in channel c\n"
                             "          ramp-bank  a filter bank, (c + k) (x + y) in filter k\n",
                             options, .operand = {.set = set_pattern, .target = &pattern->kind}};
    Error error = {IMGCONV_FAILED, "out of memory"};
    const bool done = call.job && options_parse(&command, argc, argv, &error) && generate(&call, &error);
    imgconv_free(call.job);
    return done ? IMGCONV_OK : console_fail(&error);
}
