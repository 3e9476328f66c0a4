/* A large kernel by FFT in double precision, in overlapping tiles, under the CPU's error bound and with its
 * limbs. This file chooses the tiles and takes them through load.cu, the transforms and deliver.cu, a batch
 * at a time. */
#include <stdio.h>

#include "fourier/tiles.cuh"
#include "launch/algorithm.cuh"

namespace {

/* Sides are powers of two, for which cuFFT needs only plain butterflies. */
constexpr int SHORTEST_SIDE = 32, LONGEST_SIDE = 16384, MOST_POINTS = 2048 * 2048;

/* Larger batches gain little, and a band pays for a whole one however few tiles it has. */
constexpr size_t BATCH_BYTES = 32 << 20; /* of each limb */

/* These are costs for each point of a tile. A transform is bound by memory or by arithmetic, and a long side
 * takes one more pass.
 */
constexpr double TRANSFORM_TRAFFIC = 300, LONG_SIDE_TRAFFIC = 150, DOUBLES_PER_BIT = 4, OTHER_TRAFFIC = 220;
constexpr int LONG_SIDE = 2048;

/* Chooses the limbs that give exact sums with the fewest transforms. Returns false if none do. */
bool choose_whole_limbs(const Pass &pass, const WeightSizes &sizes, double points, Limbs &limbs) {
    for (size_t results = 1; results <= MOST_RESULTS; results++) {
        for (size_t samples = 1; samples <= MIN(results, (size_t)MOST_SAMPLE_LIMBS); samples++) {
            limbs.count = {samples, results + 1 - samples, results};
            if (limbs.count.weights <= MOST_WEIGHT_LIMBS &&
                stays_exact(choose_whole_units(&pass, &sizes, &limbs), points)) {
                return true;
            }
        }
    }
    return false;
}

double cost_of_tiles(const Tiles &tiles, const GpuDevice &device) {
    const auto points = (double)tiles.tile_points(),
               transforms = (double)(tiles.limbs.count.samples + tiles.limbs.count.results);
    const double traffic =
        TRANSFORM_TRAFFIC + LONG_SIDE_TRAFFIC * ((tiles.rows >= LONG_SIDE) + (tiles.columns > 2 * LONG_SIDE));
    const double per_point =
        transforms * (MAX(traffic, DOUBLES_PER_BIT * log2(points) * double_cost(device)) + OTHER_TRAFFIC / 2);
    const ImageFormat &out = tiles.pass.out;
    const int64_t tile_count = CEIL_DIV(tiles.part_count(out.height), 2);
    const double batches = ceil((double)tile_count * points * sizeof(double2) / BATCH_BYTES);
    const double launches = batches * ((tiles.pass.real ? 4 : 3) + 2 * transforms);
    return per_point * points * (double)tile_count / ((double)row_samples(&out) * out.height) +
           launches * launch_cost(out);
}

/* Fills in the pass, the sides and the limbs of the cheapest tiles, and returns their cost. */
double choose_tiles(const Task &task, WeightSizes &sizes, Tiles &best) {
    const Pass &pass = *task.pass;
    double least = INFINITY;
    if (!suits_fourier(&pass, &sizes)) {
        return least;
    }
    Tiles tiles = {};
    tiles.pass = pass;
    tiles.limbs.count = count_real_limbs(&pass);
    for (int points = SHORTEST_SIDE * SHORTEST_SIDE; points <= MOST_POINTS; points *= 2) {
        if (pass.whole && !choose_whole_limbs(pass, sizes, points, tiles.limbs)) {
            break;
        }
        for (tiles.rows = SHORTEST_SIDE; tiles.rows <= MIN(points / SHORTEST_SIDE, LONGEST_SIDE);
             tiles.rows *= 2) {
            tiles.columns = points / tiles.rows;
            const bool fits = tiles.rows >= pass.height && tiles.columns >= pass.width &&
                              tiles.columns <= LONGEST_SIDE && tiles.part_count(pass.out.height) < INT32_MAX;
            const double cost = fits ? cost_of_tiles(tiles, *task.device) : INFINITY;
            if (cost < least) {
                least = cost;
                best = tiles;
            }
        }
    }
    return least;
}

const char *objection(const Task &task) {
    return task.pass->bank || task.pass->dilation > 1 ? "it takes neither filter banks nor a dilation"
                                                      : nullptr;
}

/* The FFT takes two kinds of pass only if the user asks for it, so their tiles are not searched. One is a
 * small kernel. The other is an antisymmetric pass or the pass that feeds it, where the FFT's rounding would
 * give a flat image a slope. */
double cost(const Task &task) {
    constexpr double NEVER_CHEAPEST = 1e11;
    WeightSizes sizes;
    Tiles tiles;
    if (pass_weight_count(task.pass) < FEWEST_FOURIER_TAPS || task.pass->is_antisymmetric ||
        task.convolution->down.is_antisymmetric) {
        return suits_fourier(task.pass, &sizes) ? NEVER_CHEAPEST : INFINITY;
    }
    return choose_tiles(task, sizes, tiles);
}

bool reserve(GpuStream *stream, Tiles &tiles, Error *error) {
    const size_t surveys = (size_t)tiles.batch * tiles.rows;
    tiles.points = (double2 *)stream_memory(
        stream, SLOT_WORK_A, sizeof(double2) * tiles.limb_points() * tiles.limbs.count.results, error);
    if (!tiles.points || !tiles.pass.real) {
        return tiles.points != nullptr;
    }
    tiles.flags = stream_memory(
        stream, SLOT_WORK_C,
        tiles.limb_points() + surveys * sizeof(RowSurvey) + tiles.batch * sizeof(TileBound), error);
    if (!tiles.flags) {
        return false;
    }
    tiles.surveys = (RowSurvey *)(tiles.flags + tiles.limb_points());
    tiles.bounds = (TileBound *)(tiles.surveys + surveys);
    return true;
}

bool queue_transforms(GpuStream *stream, const Tiles &tiles, size_t limbs, Error *error) {
    bool queued = true;
    for (size_t limb = 0; queued && limb < limbs; limb++) {
        queued = transform_queue(tiles.transform, stream, tiles.points + limb * tiles.limb_points(), error);
    }
    return queued;
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Tiles tiles = launch.as<Tiles>();
    tiles.in = in;
    tiles.out = out;
    bool queued = reserve(stream, tiles, error);
    for (tiles.first_part = 0; queued && tiles.first_part < tiles.part_count(out.count);
         tiles.first_part += 2 * tiles.batch) {
        queued = queue_loading(stream, tiles, error) &&
                 queue_transforms(stream, tiles, tiles.limbs.count.samples, error) &&
                 queue_products(stream, tiles, error) &&
                 queue_transforms(stream, tiles, tiles.limbs.count.results, error) &&
                 queue_delivery(stream, tiles, error);
    }
    return queued;
}

/* Transforms one limb of the weights in the batch's first tile. The scaling divides by a power of two, so it
 * is exact. */
bool make_spectrum(GpuStream *stream, const Tiles &tiles, const Pass &pass, size_t limb, double2 *spectrum,
                   Error *error) {
    const size_t count = pass_weight_count(&pass), row_size = pass.width * sizeof(double2);
    auto *weights = (double2 *)allocate(count, sizeof(double2), error);
    for (size_t i = 0; weights && i < count; i++) {
        weights[i] = {
            fourier_weight_limb(&tiles.limbs, weight_of(&pass, i), limb) / (double)tiles.tile_points(), 0};
    }
    const size_t bytes = tiles.tile_points() * sizeof(double2);
    auto *points = (uint8_t *)tiles.points;
    const bool made =
        weights &&
        cuda_ok(cudaMemsetAsync(points, 0, bytes * tiles.batch, stream->handle), "clear a tile", error) &&
        gpu_copy(stream, points, tiles.columns * sizeof(double2), (const uint8_t *)weights, row_size,
                 row_size, pass.height, error) &&
        transform_queue(tiles.transform, stream, tiles.points, error) &&
        gpu_copy(stream, (uint8_t *)spectrum, bytes, points, bytes, bytes, 1, error) &&
        gpu_wait(stream, error);
    free(weights);
    return made;
}

/* launch.weights holds the spectra, and then any real weights. */
bool upload(Launch &launch, Tiles &tiles, Error *error) {
    const Pass &pass = *launch.pass;
    const size_t points = tiles.tile_points() * tiles.limbs.count.weights,
                 real_bytes = pass.real ? pass_weight_count(&pass) * sizeof(double) : 0;
    if (!device_allocate(*launch.device, launch.on_callers_stream, &launch.weights,
                         points * sizeof(double2) + real_bytes, "upload the weights", error)) {
        return false;
    }
    auto *spectra = (double2 *)launch.weights;
    tiles.spectra = spectra;
    tiles.pass.real = pass.real ? (double *)(spectra + points) : nullptr;
    GpuStream *stream = gpu_stream_open(launch.device, error);
    if (stream) {
        stream->is_pooled = launch.on_callers_stream;
    }
    bool made = stream && reserve(stream, tiles, error) &&
                (!pass.real || gpu_copy(stream, (uint8_t *)tiles.pass.real, real_bytes,
                                        (const uint8_t *)pass.real, real_bytes, real_bytes, 1, error));
    for (size_t limb = 0; made && limb < tiles.limbs.count.weights; limb++) {
        made = make_spectrum(stream, tiles, pass, limb, spectra + limb * tiles.tile_points(), error);
    }
    gpu_stream_close(stream);
    return made;
}

void release(const Launch &launch) {
    transform_release(launch.as<Tiles>().transform);
}

bool prepare(Launch &launch, Error *error) {
    const Pass &pass = *launch.pass;
    auto &tiles = launch.as<Tiles>();
    WeightSizes sizes;
    if (!isfinite(choose_tiles(launch, sizes, tiles))) {
        return FAIL_UNAVAILABLE(error, "no tile keeps these sums exact");
    }
    const size_t results = tiles.limbs.count.results;
    const auto count = (size_t)CEIL_DIV(tiles.part_count(pass.out.height), 2),
               most = CEIL_DIV(BATCH_BYTES, sizeof(double2) * tiles.tile_points());
    tiles.batch = (int)CEIL_DIV(count, CEIL_DIV(count, most));
    tiles.finisher = make_finisher(pass);
    if (pass.real) {
        tiles.bound = choose_real_units(&pass, &sizes, (double)tiles.tile_points(), &tiles.limbs);
        tiles.peak = (int)sizes.peak;
        /* The errors of two passes add up. */
        tiles.tolerance = real_tolerance(pass.out.type) / (&pass == &launch.convolution->dense ? 1 : 2);
    }
    launch.run = run;
    launch.release = release;
    launch.reads = launch.writes = GPU_ANY_ROWS;
    snprintf(launch.name, sizeof launch.name, "cuFFT, %dx%d tiles, %zu limb%s", tiles.columns, tiles.rows,
             results, results == 1 ? "" : "s");
    return transform_prepare(tiles.transform, launch, tiles.rows, tiles.columns, tiles.batch, error) &&
           upload(launch, tiles, error);
}

} // namespace

const GpuAlgorithm gpu_cufft = {
    ONE_PASS,  prepare, cost,          "for a kernel this large an FFT takes the fewest operations",
    objection, nullptr, transform_load};
