/* Running loads and endings over spans and rows. The instruction set's kernel does the work if it has one for
 * the case, and otherwise the scalar definition does. */
#include <string.h>

#include "cpu/algorithm.h"

enum { PIECE = 2048 }; /* samples that stay in the first-level cache between finishing and the ending */

/* A span that is shorter than a block goes through the kernels in a copy, unless it has fewer samples than
 * this. */
enum { FEWEST_PADDED = 4 };

typedef struct {
    _Alignas(64) uint8_t bytes[BLOCK_WIDTH * sizeof(double)];
} Block;

static const uint8_t *padded(Block *block, const uint8_t *samples, SampleType type, size_t count) {
    memset(block, 0, BLOCK_WIDTH * sample_size(type));
    return memcpy(block, samples, count * sample_size(type));
}

void load_span(const InstructionSet *set, const Load *load, const uint8_t *from, uint8_t *to, size_t count) {
    const size_t channels = (size_t)load->out.channels;
    Block in, out;
    if (count >= FEWEST_PADDED && count < BLOCK_WIDTH &&
        set->load(load, padded(&in, from, load->in.type, count), out.bytes, BLOCK_WIDTH)) {
        memcpy(to, out.bytes, count * sample_size(load->out.type));
        return;
    }
    if (count < BLOCK_WIDTH || !set->load(load, from, to, count - count % BLOCK_WIDTH)) {
        for (size_t pixel = 0; pixel < count; pixel += channels) {
            for (size_t i = pixel; i < MIN(pixel + channels, count); i++) {
                load_sample(load, from, to, i, pixel + channels - 1);
            }
        }
    } else if (count % BLOCK_WIDTH != 0) {
        /* The last vectors overlap those before them, which does no harm because `to` is not `from`. */
        set->load(load, from + (count - BLOCK_WIDTH) * sample_size(load->in.type),
                  to + (count - BLOCK_WIDTH) * sample_size(load->out.type), BLOCK_WIDTH);
    }
}

void keep_alpha_span(const InstructionSet *set, const Ending *ending, const EndingRows *rows, size_t count) {
    const size_t channels = (size_t)ending->out.channels, size = sample_size(ending->out.type);
    size_t done = 0;
    if (ending->source.type == ending->out.type) {
        done = set->copy_alpha(rows->source, rows->out, count * size, channels * size, size) / size;
    }
    for (size_t i = done + channels - 1; i < count; i += channels) {
        copy_sample(rows->source, ending->source.type, rows->out, ending->out.type, i);
    }
}

static SampleType type_of_sums(const Ending *ending, int k) {
    return k < ending->terms ? ending->sum_type : ending->mask.type;
}

static EndingRows advanced(const Ending *ending, EndingRows rows, size_t samples) {
    rows.source += samples * sample_size(ending->source.type);
    rows.out += samples * sample_size(ending->out.type);
    for (int k = 0; k < ending->terms + ending->mask.count; k++) {
        rows.sums[k] += samples * sample_size(type_of_sums(ending, k));
    }
    return rows;
}

static bool combine_padded(const InstructionSet *set, const Ending *ending, const EndingRows *rows,
                           size_t count) {
    Block source, sums[MOST_CONVOLUTIONS], out;
    /* A bank's source has another number of channels, so its row may be shorter than `count`. */
    const bool lines_up = ending->source.channels == ending->out.channels;
    EndingRows copies = {padded(&source, rows->source, ending->source.type, lines_up ? count : 0),
                         .out = out.bytes};
    for (int k = 0; k < ending->terms + ending->mask.count && rows->sums[k]; k++) {
        copies.sums[k] = padded(&sums[k], rows->sums[k], type_of_sums(ending, k), count);
    }
    if (!set->end(ending, &copies, BLOCK_WIDTH)) {
        return false;
    }
    memcpy(rows->out, out.bytes, count * sample_size(ending->out.type));
    return true;
}

/* Does all of an ending but keep_alpha. The last vectors overlap as those of a load do. */
static void combine_span(const InstructionSet *set, const Ending *ending, const EndingRows *rows,
                         size_t count) {
    const size_t channels = (size_t)ending->out.channels;
    if (count >= FEWEST_PADDED && count < BLOCK_WIDTH && combine_padded(set, ending, rows, count)) {
        return;
    }
    if (count < BLOCK_WIDTH || !set->end(ending, rows, count - count % BLOCK_WIDTH)) {
        for (size_t pixel = 0; pixel < count; pixel += channels) {
            for (size_t i = pixel; i < MIN(pixel + channels, count); i++) {
                end_sample(ending, rows, i, pixel + channels - 1);
            }
        }
    } else if (count % BLOCK_WIDTH != 0) {
        const EndingRows end = advanced(ending, *rows, count - BLOCK_WIDTH);
        set->end(ending, &end, BLOCK_WIDTH);
    }
}

void end_span(const InstructionSet *set, const Ending *ending, const EndingRows *rows, size_t count) {
    if (ending->kind != END_PLAIN) {
        combine_span(set, ending, rows, count);
    }
    if (ending->keep_alpha) {
        keep_alpha_span(set, ending, rows, count);
    }
}

/* Whether the rows of an operand are short, as long as the output's, and follow each other with no gap. If
 * that holds for every operand, the rows are joined into one span. */
static bool can_join(const ImageFormat *out, const Rows *rows, SampleType type) {
    return row_samples(out) < PIECE && rows->stride == row_samples(out) * sample_size(type);
}

/* How many of the `left` output rows from y can be joined. The source's rows wrap if it holds the whole
 * image. */
static int joinable_rows(const Rows *source, int source_y, int y, int left, int height) {
    const int count = MIN(left, height - y);
    return source_y < source->first ? MIN(count, source->first - source_y) : count;
}

void cpu_load(const InstructionSet *set, const Load *load, const Rows *in, const Rows *out) {
    const int height = load->out.height;
    const bool joins = can_join(&load->out, in, load->in.type) && can_join(&load->out, out, load->out.type);
    for (int n = 0, count; n < out->count; n += count) {
        const int y = (out->first + n) % height;
        count = joins ? joinable_rows(in, y, y, out->count - n, height) : 1;
        load_span(set, load, row_at(in, y, height), row_at(out, y, height),
                  row_samples(&load->out) * (size_t)count);
    }
}

void cpu_end(const InstructionSet *set, const Ending *ending, const Rows *source, const Rows *sums,
             const Rows *out) {
    bool joins =
        can_join(&ending->out, source, ending->source.type) && can_join(&ending->out, out, ending->out.type);
    for (int k = 0; k < ending->terms + ending->mask.count; k++) {
        joins = joins && can_join(&ending->out, &sums[k], type_of_sums(ending, k));
    }
    for (int n = 0, count; n < out->count; n += count) {
        const int y = (out->first + n) % ending->out.height;
        const EndingRows rows = ending_rows(ending, source, sums, out, y);
        count =
            joins ? joinable_rows(source, y + ending->source_y, y, out->count - n, ending->out.height) : 1;
        end_span(set, ending, &rows, row_samples(&ending->out) * (size_t)count);
    }
}

size_t cpu_skip_within(const InstructionSet *set, SampleType type, const uint8_t *row, size_t first,
                       size_t count, double low, double high) {
    const size_t size = sample_size(type), body = (count - first) / BLOCK_WIDTH * BLOCK_WIDTH;
    if (type == IMGCONV_I64 || !(low <= high) || count < BLOCK_WIDTH) {
        return first;
    }
    /* Most rows lie within as a whole. The last vectors overlap those before them. */
    if (first == 0 && set->lie_within(type, row, body, low, high) &&
        set->lie_within(type, row + (count - BLOCK_WIDTH) * size, BLOCK_WIDTH, low, high)) {
        return count;
    }
    while (first + SKIPPED_RUN <= count &&
           set->lie_within(type, row + first * size, SKIPPED_RUN, low, high)) {
        first += SKIPPED_RUN;
    }
    return first;
}

void band_deliver(const CpuBand *band, const Finisher *finisher, const uint8_t *sums, int row, size_t sample,
                  size_t count) {
    if (!band->ending) {
        finish_span(finisher, band->set, sums, band_output(band, row, sample), count);
        return;
    }
    for (size_t done = 0; done < count; done += PIECE) {
        _Alignas(64) uint8_t buffer[PIECE * sizeof(double)];
        const size_t piece = MIN(count - done, PIECE);
        EndingRows rows = band_ending_rows(band, row, sample + done);
        rows.sums[0] =
            finished_span(finisher, band->set, sums + done * sample_size(finisher->sum), buffer, piece);
        end_span(band->set, band->ending, &rows, piece);
    }
}
