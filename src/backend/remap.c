/* The work is cut into blocks in which neighbouring samples have neighbouring sources. A block is done line
 * by line, along its longer side. */
#include "backend/remap.h"

#include "core/memory.h"
#include "core/threads.h"

enum { LEAST_SHARE_SAMPLES = 1 << 16 }; /* fewer are not worth a thread */
enum { LONGEST_LINE = 1024, BLOCK_ROWS = 64 };

typedef struct {
    const Remap *remap;
    int threads;
} Work;

/* `count` samples, from one with these sources on. */
typedef struct {
    Sources x, y, z;
    int count;
    bool is_down;
} Line;

static ptrdiff_t stride_along(const View *view, const Line *line) {
    return line->is_down ? view->strides.row : view->strides.pixel;
}

/* Adds samples times `weight` to the sums, or stores the sums. A constant `type` takes its switch out of the
 * loop. */
static inline __attribute__((always_inline)) void move_as(SampleType type, bool stores, double weight,
                                                          uint8_t *samples, ptrdiff_t stride, int count,
                                                          double *sums) {
    for (int i = 0; stores && i < count; i++) {
        store_real(samples + i * stride, type, 0, sums[i]);
    }
    for (int i = 0; !stores && i < count; i++) {
        sums[i] += weight * load_real(samples + i * stride, type, 0);
    }
}

static void move(const View *view, bool stores, double weight, uint8_t *samples, const Line *line,
                 double *sums) {
    const ptrdiff_t stride = stride_along(view, line);
    switch (view->type) {
    case IMGCONV_F32: move_as(IMGCONV_F32, stores, weight, samples, stride, line->count, sums); break;
    case IMGCONV_F16: move_as(IMGCONV_F16, stores, weight, samples, stride, line->count, sums); break;
    case IMGCONV_BF16: move_as(IMGCONV_BF16, stores, weight, samples, stride, line->count, sums); break;
    default: move_as(IMGCONV_F64, stores, weight, samples, stride, line->count, sums); break;
    }
}

/* As `move`, for the samples of a view that lie where the line is written. */
static void move_own(const View *view, bool stores, const Line *line, int channel, double *sums) {
    if (view->data) {
        move(view, stores, 1, view_at(view, line->x.to, line->y.to, line->z.to, channel), line, sums);
    }
}

static void sum_line(const Remap *remap, const Line *line, int channel) {
    double sums[LONGEST_LINE], weights[LONGEST_LINE];
    for (int i = 0; i < line->count; i++) {
        sums[i] = remap->from.data ? 0 : 1;
        weights[i] = 0;
    }
    for (int c = 0; remap->from.data && c < source_count(&line->z); c++) {
        for (int b = 0; b < source_count(&line->y); b++) {
            for (int a = 0; a < source_count(&line->x); a++) {
                move(&remap->from, false, 1,
                     view_at(&remap->from, source_at(&line->x, a), source_at(&line->y, b),
                             source_at(&line->z, c), channel),
                     line, sums);
            }
        }
    }
    move_own(&remap->weights, false, line, channel, weights);
    for (int i = 0; (remap->weights.data || remap->factor != 1) && i < line->count; i++) {
        sums[i] *= remap_factor(remap, weights[i]);
    }
    move_own(&remap->addend, false, line, channel, sums);
    move_own(&remap->to, true, line, channel, sums);
}

static void remap_line(const Remap *remap, const Line *line) {
    static const double zero = 0;
    const int64_t sources = (int64_t)source_count(&line->x) * source_count(&line->y) * source_count(&line->z);
    if (sources > 1 || !remap_copies(remap)) {
        for (int channel = 0; channel < remap->channels; channel++) {
            sum_line(remap, line, channel);
        }
        return;
    }
    const View *from = &remap->from, *to = &remap->to;
    strides_copy_row(&(ImageFormat){line->count, 1, remap->channels, .type = to->type},
                     view_at(to, line->x.to, line->y.to, line->z.to, 0),
                     &(Strides){.pixel = stride_along(to, line), .channel = to->strides.channel},
                     sources ? view_at(from, line->x.first[0], line->y.first[0], line->z.first[0], 0)
                             : (const uint8_t *)&zero,
                     sources ? &(Strides){.pixel = stride_along(from, line), .channel = from->strides.channel}
                             : &(Strides){0});
}

/* How many positions from `index` on are one stretch of copies, or of zeros. Gathered ones stand alone. */
static int count_alike(const RemapAxis *axis, int index, int most) {
    int end = axis->border == BORDER_ZERO ? axis->count : index + 1;
    for (const Stretch *copy = axis->copies + 2; !axis->gap && copy-- > axis->copies;) {
        if (copy->count > 0 && index < copy->to + copy->count) {
            end = index < copy->to ? MIN(end, copy->to) : copy->to + copy->count;
        }
    }
    return MIN(end - index, most);
}

static void remap_block(const Remap *remap, Line line, int width, int height) {
    line.is_down = height > width;
    line.count = MAX(width, height);
    Sources *other = line.is_down ? &line.x : &line.y;
    for (int i = 0; i < MIN(width, height); i++, other->to++, other->first[0]++) {
        remap_line(remap, &line);
    }
}

static void remap_rows(void *context, int thread) {
    const Work *work = context;
    const Remap *remap = work->remap;
    const int64_t rows = (int64_t)remap->deep.count * remap->down.count,
                  end = rows * (thread + 1) / work->threads;
    for (int64_t row = rows * thread / work->threads, height; row < end; row += height) {
        const int y = (int)(row % remap->down.count);
        Line line = {.y = remap_sources(&remap->down, y),
                     .z = remap_sources(&remap->deep, (int)(row / remap->down.count))};
        height = count_alike(&remap->down, y, (int)MIN(end - row, BLOCK_ROWS));
        for (int x = 0, width; x < remap->across.count; x += width) {
            line.x = remap_sources(&remap->across, x);
            width = count_alike(&remap->across, x, LONGEST_LINE);
            remap_block(remap, line, width, (int)height);
        }
    }
}

/* ---- Edges that are summed directly ---- */

/* Filters the stretch `line` of one edge. Its neighbours towards the middle of the image are summed into one
 * line, which is then summed along its length. */
static void filter_edge(const Remap *remap, const Line *line, int channel) {
    const int along = line->is_down, sizes[2] = {remap->across.count, remap->down.count};
    const EdgeWeights *lengthwise = &remap->edges[along], *sideways = &remap->edges[!along];
    int at[2] = {line->x.to, line->y.to};
    const int start = at[along], edge = at[!along], reach = lengthwise->reach;
    Line padded = *line; /* with the samples that the ends of the line reach */
    at[along] = MAX(start - reach, 0);
    padded.count = MIN(start + line->count + reach, sizes[along]) - at[along];
    double sums[LONGEST_LINE + MOST_EDGE_WEIGHTS] = {0}, results[LONGEST_LINE] = {0};
    const float *weights = sideways->weights + edge_weights_of(sideways, edge, sizes[!along]);
    for (int tap = -sideways->reach; tap <= sideways->reach; tap++) {
        at[!along] = edge + tap;
        if (weights[tap] != 0 && at[!along] >= 0 && at[!along] < sizes[!along]) {
            move(&remap->from, false, weights[tap], view_at(&remap->from, at[0], at[1], line->z.to, channel),
                 &padded, sums + at[along] - start + reach);
        }
    }
    for (int i = 0; i < line->count; i++) {
        weights = lengthwise->weights + edge_weights_of(lengthwise, start + i, sizes[along]);
        for (int tap = -reach; tap <= reach; tap++) {
            results[i] += weights[tap] != 0 ? weights[tap] * sums[i + reach + tap] : 0;
        }
    }
    move_own(&remap->to, true, line, channel, results);
}

static void filter_edges(void *context, int thread) {
    const Work *work = context;
    const Remap *remap = work->remap;
    const int sizes[2] = {remap->across.count, remap->down.count};
    for (int64_t plane = thread; plane < (int64_t)remap->deep.count * remap->channels;
         plane += work->threads) {
        for (int along = 0; along < 2; along++) {
            const int low = remap->edges[!along].low, edges = low + remap->edges[!along].high;
            for (int i = 0; i < edges; i++) {
                const int edge = i < low ? i : sizes[!along] - edges + i;
                for (int start = 0; start < sizes[along]; start += LONGEST_LINE) {
                    const Line line = {{.to = along ? edge : start},
                                       {.to = along ? start : edge},
                                       {.to = (int)(plane / remap->channels)},
                                       MIN(sizes[along] - start, LONGEST_LINE),
                                       along};
                    filter_edge(remap, &line, (int)(plane % remap->channels));
                }
            }
        }
    }
}

void remap_on_host(const Remap *remap, int most_threads) {
    const int64_t samples =
        (int64_t)remap->deep.count * remap->down.count * remap->across.count * remap->channels;
    Work work = {remap, (int)MIN(1 + samples / LEAST_SHARE_SAMPLES, most_threads)};
    run_in_parallel(work.threads, remap->edges ? filter_edges : remap_rows, &work);
}
