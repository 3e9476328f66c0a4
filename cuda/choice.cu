/* Choosing a stage's algorithms from the table, and running them. */
#include <stdio.h>

#include "endings/unpremultiply.cuh"
#include "launch/repair.cuh"
#include "parts/mma.cuh"

extern "C" {
#include "filter/drafting/shorten.h"
}

struct GpuStage {
    Stage shortened; /* takes the place of a box far larger than the image; it owns its weights */
    bool whole;      /* the first launch does the stage with its load and ending */
    GpuAccess reads, writes, between; /* `between` is for the rows that one kernel leaves to another */
    struct {
        int count;
        Launch launches[2];
    } convolutions[MOST_CONVOLUTIONS];
};

namespace {

/* Kernels count columns in 32-bit bytes, with room for a border on each side. */
constexpr size_t WIDEST_ROW_BYTES = 1 << 29;

/* The cost of a load or an ending in a kernel of its own, with the wide samples that it moves, and the cost
 * of an algorithm that states none. */
constexpr double LOAD_OR_ENDING_COST = 70, LAST_RESORT_COST = 1e12;

#define ENTRY(name, backend, tier, has_block) {&gpu_##name, #name, backend, tier, has_block},

const struct Row {
    const GpuAlgorithm *algorithm;
    const char *name, *backend;
    GpuTier tier;
    bool takes_block;
} table[] = {GPU_ALGORITHMS(ENTRY)};

/* One launch, or one for each pass of the split form. */
struct Candidate {
    double cost = INFINITY;
    int preference = 0; /* a higher preference wins, whatever the cost */
    int count = 0;
    const Row *rows[2] = {};
    const Pass *passes[2] = {};
    bool is_whole_stage = false; /* these two are as in Task */
    EndingKind ending = END_PLAIN;

    void consider(const Candidate &other) {
        if (isfinite(other.cost) &&
            (other.preference == preference ? other.cost < cost : other.preference > preference)) {
            *this = other;
        }
    }
};

bool same(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

bool suits_tensor_cores(const Pass &pass) {
    return pass.whole && !pass.bank && sample_size(pass.in.type) <= 2;
}

/* Whether a stage is one convolution with a load or an ending that only changes the type. A finisher adds a
 * conversion's nudge to its bias, which is exact only if one of them is 0. */
bool only_converts(const Stage &stage) {
    const Ending &ending = stage.ending;
    const Pass &last = *last_pass(stage.convolutions);
    if (!loads_values(stage) || stage.in.type == IMGCONV_I64 || stage.out.type == IMGCONV_I64) {
        return false;
    }
    if (ending.kind != END_CONVERT) {
        return ending.kind == END_PLAIN && stage.load.kind != LOAD_PLAIN && !ending.keep_alpha;
    }
    return only_changes_type(&ending.conversion) && sample_is_float(last.out.type) &&
           (last.real || last.finish.real_bias == 0 || ending.conversion.nudge == 0);
}

struct Chooser {
    Task task;
    const GpuOptions &options;
    GpuTier tier;                 /* the highest that may be used */
    const char *reason = nullptr; /* why an algorithm of the requested back end declined */
    bool failed_to_load[COUNT_OF(table)] = {};

    Candidate best_for(int scope, const Pass &pass) {
        Candidate best;
        task.pass = &pass;
        task.is_whole_stage = scope & (WHOLE_STAGE | CONVERTING | THREE_PASSES);
        task.ending = scope == WHOLE_STAGE ? task.stage->ending.kind : END_PLAIN;
        for (const Row &row : table) {
            const GpuAlgorithm &algorithm = *row.algorithm;
            const bool is_own = same(row.backend, options.backend);
            const int wanted = (task.ending == END_AVERAGE ? 0 : scope) | (task.family ? FAMILY : 0);
            if ((algorithm.scopes & wanted) != wanted ||
                !(is_own || (row.tier != TIER_ALONE && row.tier <= tier))) {
                continue;
            }
            const char *objection = failed_to_load[&row - table] ? algorithm.load()
                                    : algorithm.absence          ? algorithm.absence(*task.device)
                                                                 : nullptr;
            objection = objection || !algorithm.objection ? objection : algorithm.objection(task);
            if (objection) {
                reason = objection;
                continue;
            }
            const double cost = task.ending == END_AVERAGE ? average_cost(task, algorithm)
                                : algorithm.cost           ? algorithm.cost(task)
                                                           : LAST_RESORT_COST;
            best.consider({cost,
                           same(row.name, options.algorithm) ? 2 : is_own,
                           1,
                           {&row},
                           {&pass},
                           task.is_whole_stage,
                           task.ending});
        }
        return best;
    }

    Candidate best_for(const Convolution &convolution) {
        task.convolution = &convolution;
        Candidate best = convolution.has_dense ? best_for(ONE_PASS, convolution.dense) : Candidate();
        if (convolution.has_split) {
            const Candidate first = best_for(ONE_PASS, *split_pass(&convolution, 0)),
                            second = best_for(ONE_PASS, *split_pass(&convolution, 1));
            best.consider({first.cost + second.cost,
                           MAX(first.preference, second.preference),
                           2,
                           {first.rows[0], second.rows[0]},
                           {first.passes[0], second.passes[0]}});
            best.consider(best_for(BOTH_PASSES, convolution.down));
        }
        return best;
    }

    /* Fills in a candidate for each convolution, or just the first if that takes the whole stage. */
    bool choose(Candidate (&chosen)[MOST_CONVOLUTIONS]) {
        const Stage &stage = *task.stage;
        if (stage_is_deep(&stage)) {
            task.convolution = stage.convolutions;
            chosen[0] = best_for(THREE_PASSES, *last_pass(stage.convolutions));
            return chosen[0].count > 0 &&
                   (!options.algorithm || same(options.algorithm, chosen[0].rows[0]->name));
        }
        const int own_kernels = (stage.load.kind != LOAD_PLAIN) + (stage.mask_load.kind != LOAD_PLAIN) +
                                (stage.ending.kind != END_PLAIN);
        Candidate best = {own_kernels * (LOAD_OR_ENDING_COST + launch_cost(stage.out) / task.images)};
        for (int i = stage.convolution_count - 1; i >= 0; i--) {
            chosen[i] = best_for(stage.convolutions[i]);
            best.cost += chosen[i].cost;
            best.preference = MAX(best.preference, chosen[i].preference);
        }
        if (stage.ending.kind != END_PLAIN) {
            best.consider(best_for(WHOLE_STAGE, *last_pass(stage.convolutions)));
        }
        const Convolution &convolution = *stage.convolutions;
        if (only_converts(stage) && convolution.has_dense) {
            best.consider(best_for(ONE_PASS | CONVERTING, convolution.dense));
        }
        if (only_converts(stage) && convolution.has_split) {
            best.consider(best_for(BOTH_PASSES | CONVERTING, convolution.down));
        }
        if (best.count) {
            for (Candidate &candidate : chosen) {
                candidate = &candidate == chosen ? best : Candidate();
            }
        }
        return isfinite(best.cost);
    }

    /* If a library is missing, the next choice leaves its algorithm out. */
    bool load(const Candidate (&chosen)[MOST_CONVOLUTIONS]) {
        for (const Candidate &candidate : chosen) {
            for (const Row *row : candidate.rows) {
                if (row && row->algorithm->load && row->algorithm->load()) {
                    failed_to_load[row - table] = true;
                    return false;
                }
            }
        }
        return true;
    }
};

const char *why_fastest(const GpuDevice &device, const Stage &stage, const Row &row) {
    return row.algorithm->merit ? row.algorithm->merit
           : row.tier == TIER_TENSOR
               ? "whole weights on 8- or 16-bit samples take the fewest operations there"
           : lacks_tensor_cores(device) ? lacks_tensor_cores(device)
           : suits_tensor_cores(*first_pass(stage.convolutions))
               ? "for this shape of kernel they take fewer operations than the tensor cores"
               : "the tensor-core kernels are for whole weights on 8- and 16-bit samples, without banks";
}

bool choose(const Task &task, const GpuOptions &options, Candidate (&chosen)[MOST_CONVOLUTIONS],
            Error *error) {
    const Window &window = task.stage->window;
    const Pass &first = *first_pass(task.stage->convolutions);
    const size_t padded_pixels = (size_t)first.in.width + (size_t)window.width * window.dilation;
    if (padded_pixels * MAX(first.in.channels, first.out.channels) * sizeof(double) > WIDEST_ROW_BYTES) {
        return FAIL_UNAVAILABLE(error, "it handles rows of up to %zu samples",
                                WIDEST_ROW_BYTES / sizeof(double));
    }
    if (pass_weight_count(&first) > INT32_MAX) {
        return FAIL_UNAVAILABLE(error, "it handles up to %d weights", INT32_MAX);
    }
    Chooser chooser = {task, options, TIER_FOURIER};
    for (const Row &row : table) {
        if (same(row.backend, options.backend) && row.tier == TIER_ALONE && task.on_callers_stream) {
            return FAIL_UNAVAILABLE(error, "%s waits for other work, so it cannot be queued; use gpu",
                                    row.backend);
        }
        if (same(row.backend, options.backend)) {
            chooser.tier = row.tier == TIER_FOURIER ? TIER_ALONE : row.tier;
        }
    }
    if (chooser.tier == TIER_TENSOR && !suits_tensor_cores(first)) {
        return FAIL_UNAVAILABLE(error,
                                "it handles 8- and 16-bit samples without banks (--gpu takes everything)");
    }
    while (chooser.choose(chosen)) {
        if (chooser.load(chosen)) {
            return true;
        }
    }
    return FAIL_UNAVAILABLE(error, "%.900s",
                            chooser.reason ? chooser.reason : "it is not made for this filter");
}

/* The plan leaves a box as it is, for the sake of running sums. On a GPU, running sums pay for the whole
 * window on every line, which is too much where the lines are far shorter. */
bool is_box_beyond_image(const Stage &stage) {
    constexpr int FAR = 4;
    return stage.convolutions[0].box && !stage_is_deep(&stage) &&
           (stage.window.width > FAR * stage.in.width || stage.window.height > FAR * stage.in.height);
}

bool shorten_box(const Stage &stage, Stage &shortened, Error *error) {
    shortened = stage;
    Convolution &convolution = shortened.convolutions[0];
    Pass *passes[] = {&convolution.across, &convolution.down};
    convolution.box = convolution.has_dense = false;
    for (Pass *pass : passes) {
        pass->whole = (int64_t *)allocate_copy(pass->whole, pass_weight_count(pass), sizeof(int64_t), error);
    }
    return passes[0]->whole && passes[1]->whole && shorten_pass(passes[0], error) &&
           shorten_pass(passes[1], error);
}

void name_launches(const Launch (&launches)[2], char *name, size_t size) {
    const bool differ = launches[1].run && !same(launches[0].name, launches[1].name);
    snprintf(name, size, "%s%s%s", launches[0].name,
             differ            ? ", then "
             : launches[1].run ? ", two passes"
                               : "",
             differ ? launches[1].name : "");
}

/* Each side must suit all the kernels that touch it. Those of loads and endings take any rows, but move an
 * RGBA8 pixel as one word. */
void find_access(const Stage &stage, GpuStage &prepared) {
    const GpuAccess pointwise = is_rgba8(stage.in) ? GPU_WORD_ROWS : GPU_ANY_ROWS;
    const bool loads = !prepared.whole && stage.load.kind != LOAD_PLAIN,
               ends = !prepared.whole && (stage.ending.kind != END_PLAIN || stage.ending.keep_alpha);
    prepared.reads = loads || ends ? pointwise : GPU_ANY_STRIDES;
    prepared.writes = ends ? pointwise : GPU_ANY_STRIDES;
    prepared.between = GPU_ANY_ROWS;
    for (const auto &[count, launches] : prepared.convolutions) {
        for (int i = 0; i < MIN(count, (int)COUNT_OF(launches)); i++) {
            const Launch &launch = launches[i];
            GpuAccess &input = i == 0 && !loads ? prepared.reads : prepared.between;
            GpuAccess &output = i == count - 1 && (!ends || stage.ending.kind == END_PLAIN)
                                    ? prepared.writes
                                    : prepared.between;
            input = MIN(input, launch.reads);
            output = MIN(output, launch.writes);
            prepared.between = launch.pitch ? GPU_ALIGNED_ROWS : prepared.between;
        }
    }
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    const GpuStack stack = stream->stack;
    bool queued = true;
    for (int i = 0; queued && i < (launch.takes_stacks ? 1 : stack.images); i++) {
        queued = launch.run(launch, stream, rows_of_image(in, stack, i), rows_of_image(out, stack, i), error);
    }
    return queued;
}

} // namespace

const char *gpu_algorithm_absence(int row, const GpuDevice *device) {
    const GpuAlgorithm &algorithm = *table[row].algorithm;
    const char *absence = algorithm.absence ? algorithm.absence(*device) : nullptr;
    return absence || !algorithm.load ? absence : algorithm.load();
}

GpuStage *gpu_prepare(const GpuDevice *device, const Stage *stage, const GpuOptions *options,
                      GpuChoice *choice, Error *error) {
    auto *prepared = (GpuStage *)allocate_zeroed(1, sizeof(GpuStage), error);
    if (!prepared) {
        return nullptr;
    }
    const bool shortens = is_box_beyond_image(*stage),
               is_ready = !shortens || shorten_box(*stage, prepared->shortened, error);
    stage = shortens ? &prepared->shortened : stage;
    const bool ends_plainly = stage->ending.kind == END_PLAIN && !stage->ending.keep_alpha,
               is_plain = ends_plainly && stage->load.kind == LOAD_PLAIN;
    const Task task = {device,
                       stage,
                       nullptr,
                       nullptr,
                       false,
                       END_PLAIN,
                       options->block,
                       MAX(options->images, 1),
                       options->on_callers_stream,
                       is_plain ? options->in_strides : nullptr,
                       ends_plainly ? options->out_strides : nullptr,
                       options->family};
    Candidate chosen[MOST_CONVOLUTIONS];
    choice->declined = is_ready && !choose(task, *options, chosen, error);
    if (!is_ready || choice->declined) {
        gpu_release(prepared);
        return nullptr;
    }
    const Row *highest = chosen[0].rows[0];
    for (int i = 0; i < MOST_CONVOLUTIONS; i++) {
        auto &convolution = prepared->convolutions[i];
        for (; convolution.count < chosen[i].count; convolution.count++) {
            const Row *row = chosen[i].rows[convolution.count];
            Launch &launch = convolution.launches[convolution.count];
            (Task &)launch = task;
            launch.convolution = &stage->convolutions[i];
            launch.pass = chosen[i].passes[convolution.count];
            launch.is_whole_stage = chosen[i].is_whole_stage;
            launch.ending = chosen[i].ending;
            if (!(launch.ending == END_AVERAGE ? prepare_average(launch, *row->algorithm, error)
                                               : row->algorithm->prepare(launch, error))) {
                gpu_release(prepared);
                return nullptr;
            }
            highest = row->tier > highest->tier ? row : highest;
            choice->takes_block |= row->takes_block;
            choice->is_as_asked |= same(row->name, options->algorithm);
        }
        name_launches(convolution.launches, choice->algorithms[i], sizeof choice->algorithms[i]);
    }
    prepared->whole = chosen[0].is_whole_stage || prepared->convolutions[0].launches[0].keeps_alpha;
    find_access(*stage, *prepared);
    choice->backend = highest->backend;
    choice->reason =
        options->backend || choice->is_as_asked ? nullptr : why_fastest(*device, *stage, *highest);
    return prepared;
}

bool gpu_takes_whole_stage(const GpuStage *prepared) {
    return prepared->whole;
}

GpuAccess gpu_access(const GpuStage *prepared, bool of_output) {
    return !prepared ? GPU_ANY_ROWS : of_output ? prepared->writes : prepared->reads;
}

bool gpu_needs_padding(const GpuStage *prepared) {
    return prepared && MIN(prepared->between, MIN(prepared->reads, prepared->writes)) == GPU_ALIGNED_ROWS;
}

void gpu_release(GpuStage *prepared) {
    for (const auto &convolution : prepared->convolutions) {
        for (const Launch &launch : convolution.launches) {
            launch_release(launch);
        }
    }
    free(prepared->shortened.convolutions[0].across.whole);
    free(prepared->shortened.convolutions[0].down.whole);
    free(prepared);
}

bool gpu_convolve(GpuStream *stream, const GpuStage *prepared, int index, const Rows *in, const Rows *out,
                  Error *error) {
    const auto &[count, launches] = prepared->convolutions[index];
    const Launch &last = launches[count - 1];
    Rows operand = *in;
    if (count == 2) {
        Rows pieces[2];
        operand = pass_input_rows(last.pass, out->first, out->count);
        if (!gpu_reserve_rows(stream, SLOT_BETWEEN_PASSES, row_bytes(&last.pass->in), &operand, error)) {
            return false;
        }
        const int piece_count = rows_cut_at_end(&operand, last.pass->in.height, pieces);
        for (int i = 0; i < piece_count; i++) {
            if (!run(launches[0], stream, *in, pieces[i], error)) {
                return false;
            }
        }
    }
    return run(last, stream, operand, *out, error);
}
