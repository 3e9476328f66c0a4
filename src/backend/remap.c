#include "backend/remap.h"

#include "core/memory.h"
#include "core/threads.h"

enum { LEAST_SHARE_SAMPLES = 1 << 16 }; /* fewer are not worth a thread */

typedef struct {
    const Remap *remap;
    int threads;
} Work;

/* Copies the stretch that begins at pixel x, or clears the pixels up to the next one. Returns how many pixels
 * it wrote, which is 0 if they have to be summed. */
static int move_pixels(const Remap *remap, int x, const Sources *y, const Sources *z) {
    static const double zero = 0;
    const RemapAxis *across = &remap->across;
    const int rows = (y->count[0] + y->count[1]) * (z->count[0] + z->count[1]);
    if (rows > 1 || across->gap || !remap_copies(remap)) {
        return 0;
    }
    ImageFormat format = {across->count - x, 1, remap->channels, .type = remap->to.type};
    View from = {(uint8_t *)&zero, .strides = {0}};
    for (const Stretch *copy = across->copies + 2; rows && copy-- > across->copies;) {
        if (copy->count > 0 && copy->to >= x) {
            format.width = copy->to == x ? copy->count : copy->to - x;
            from = copy->to == x ? (View){view_at(&remap->from, copy->from, y->first[0], z->first[0], 0),
                                          .strides = remap->from.strides}
                                 : from;
        }
    }
    if (from.data == (const uint8_t *)&zero && across->border != BORDER_ZERO) {
        return 0;
    }
    strides_copy_row(&format, view_at(&remap->to, x, y->to, z->to, 0), &remap->to.strides, from.data,
                     &from.strides);
    return format.width;
}

static void remap_rows(void *context, int thread) {
    const Work *work = context;
    const Remap *remap = work->remap;
    const int64_t rows = (int64_t)remap->deep.count * remap->down.count;
    for (int64_t row = rows * thread / work->threads; row < rows * (thread + 1) / work->threads; row++) {
        const Sources y = remap_sources(&remap->down, (int)(row % remap->down.count)),
                      z = remap_sources(&remap->deep, (int)(row / remap->down.count));
        for (int index = 0, moved; index < remap->across.count; index += MAX(moved, 1)) {
            const Sources x = remap_sources(&remap->across, index);
            moved = move_pixels(remap, index, &y, &z);
            for (int channel = 0; moved == 0 && channel < remap->channels; channel++) {
                remap_sample(remap, &x, &y, &z, channel);
            }
        }
    }
}

void remap_on_host(const Remap *remap, int most_threads) {
    const int64_t samples =
        (int64_t)remap->deep.count * remap->down.count * remap->across.count * remap->channels;
    Work work = {remap, (int)MIN(1 + samples / LEAST_SHARE_SAMPLES, most_threads)};
    run_in_parallel(work.threads, remap_rows, &work);
}
