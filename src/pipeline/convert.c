#include "pipeline/convert.h"

enum { MOST_COLOUR_CHANNELS = 4 };

static bool rescales(const ImageFormat *from, const ImageFormat *to) {
    return from->maxval && to->maxval && from->maxval != to->maxval;
}

static bool ends_in_alpha(const ImageFormat *format) {
    return format->channels % 2 == 0;
}

bool conversion_is_needed(const ImageFormat *from, const ImageFormat *to) {
    return from->type != to->type || from->channels != to->channels || rescales(from, to);
}

bool conversion_check(const ImageFormat *from, const ImageFormat *to, const char *extension,
                      const Notes *notes, Error *error) {
    if (from->channels != to->channels && from->channels > MOST_COLOUR_CHANNELS) {
        return FAIL(error, ".%s cannot hold %d channels; write .npy", extension, from->channels);
    }
    if (ends_in_alpha(from) && !ends_in_alpha(to)) {
        note(notes, ".%s holds no alpha, so the picture is laid over white", extension);
    }
    if (from->channels >= 3 && to->channels < 3) {
        note(notes, ".%s holds no colour, so the picture is turned to grey", extension);
    }
    if (rescales(from, to)) {
        note(notes, ".%s cannot hold %s samples of 0..%d, so they are rescaled to 0..%d", extension,
             sample_type_name(from->type), from->maxval, to->maxval);
    } else if (from->type != to->type && to->maxval > 0 && !sample_is_float(to->type)) {
        note(notes, ".%s cannot hold %s values, so they are rounded and clamped to 0..%d; .npy keeps them",
             extension, sample_type_name(from->type), to->maxval);
    } else if (from->type != to->type && to->type != IMGCONV_F64 && to->type != IMGCONV_I64) {
        note(notes, ".%s cannot hold %s values, so they are stored as %s", extension,
             sample_type_name(from->type), sample_type_name(to->type));
    }
    return true;
}

static void convert_channels(const Conversion *given, const uint8_t *in, uint8_t *out) {
    const Conversion change = *given; /* a copy, which stores to `out` cannot change */
    const ImageFormat *from = &change.from, *to = &change.to;
    const double *mark = change.missing.is_marked ? &change.missing.in : NULL;
    const double white = change.white, new_white = change.new_white;
    const int to_colours = to->channels - ends_in_alpha(to);
    for (size_t x = 0; x < (size_t)from->width; x++) {
        const size_t source = x * (size_t)from->channels, target = x * (size_t)to->channels;
        const double alpha =
            ends_in_alpha(from) ? load_real(in, from->type, source + from->channels - 1) : white;
        double colour[3];
        bool is_missing[3];
        for (int c = 0; c < 3; c++) {
            colour[c] = load_real(in, from->type, source + (from->channels >= 3 ? c : 0));
            is_missing[c] = mark && is_mark(*mark, colour[c]);
        }
        if (from->channels >= 3 && to_colours == 1) {
            colour[0] = (299 * colour[0] + 587 * colour[1] + 114 * colour[2]) / 1000;
            is_missing[0] |= is_missing[1] || is_missing[2];
        }
        for (int c = 0; c < to_colours && c < 3; c++) {
            const double value =
                ends_in_alpha(to) ? colour[c] : (colour[c] * alpha + white * (white - alpha)) / white;
            conversion_store(&change, out, target + c, value * new_white / white);
            if (mark) {
                missing_settle(&change.missing, is_missing[c], out, to->type, target + c);
            }
        }
        if (ends_in_alpha(to)) {
            conversion_store(&change, out, target + to_colours, alpha * new_white / white);
        }
    }
}

void convert_rows(const InstructionSet *set, const Conversion *conversion, const Rows *in, const Rows *out) {
    const ImageFormat *from = &conversion->from, *to = &conversion->to;
    if (from->channels == to->channels) {
        Load load = {LOAD_CONVERT, *from, *to, .conversion = *conversion};
        load.conversion.to.has_alpha = from->has_alpha; /* a format may take a last band for alpha */
        host_load(set, &load, in, out);
        return;
    }
    for (int y = out->first; y < out->first + out->count; y++) {
        convert_channels(conversion, row_at(in, y, from->height), row_at(out, y, to->height));
    }
}
