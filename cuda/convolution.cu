/* Choosing the kernels for a convolution, and running them. */
#include <stdio.h>
#include <stdlib.h>

#include "mma.cuh"
#include "step.cuh"

struct GpuConvolution {
    GpuChoice choice;
    int count;
    Step steps[2];
};

namespace {

/* Kernels count columns in 32-bit bytes, with room for a border on each side. */
constexpr size_t WIDEST_ROW_BYTES = 1 << 29;

/* Multiplying by alpha and dividing again in kernels of their own, with the wide samples that pass between.
 */
constexpr double SEPARATE_ALPHA_COST = 70;

struct Method {
    bool (*prepare)(Step &step, Error *error);
    GpuFamily family;
    const Pass *pass;
};

/* One or two steps that together do the convolution. */
struct Route {
    double cost;
    int count;
    Method methods[2];
};

constexpr Route NO_ROUTE = {INFINITY, 0, {}};

bool uses_tensor_cores(const Route &route) {
    return route.methods[0].family == GPU_TENSOR || route.methods[1].family == GPU_TENSOR;
}

struct Chooser {
    const GpuDevice &device;
    const Convolution &convolution;
    const Pointwise &after;
    bool tensor_allowed, tensor_preferred;

    void consider(Route &best, const Route &other) const {
        const bool by_family = tensor_preferred && uses_tensor_cores(best) != uses_tensor_cores(other);
        if (by_family ? uses_tensor_cores(other) : other.cost < best.cost) {
            best = other;
        }
    }

    Route for_pass(const Pass &pass) const {
        if (pass.bank) {
            return bank_accepts(pass, device) ? Route{0, 1, {{bank_prepare, GPU_SHARED, &pass}}}
                                              : Route{0, 1, {{global_prepare, GPU_GLOBAL, &pass}}};
        }
        Route best = {tile_cost(pass), 1, {{tile_prepare, GPU_SHARED, &pass}}};
        if (dot_accepts(pass)) {
            consider(best, {dot_cost(pass), 1, {{dot_prepare, GPU_SHARED, &pass}}});
        }
        if (tensor_allowed && tensor_rows_accepts(pass)) {
            consider(best, {tensor_rows_cost(pass), 1, {{tensor_rows_prepare, GPU_TENSOR, &pass}}});
        }
        if (tensor_allowed && tensor_columns_accepts(pass, device)) {
            consider(best, {tensor_columns_cost(pass), 1, {{tensor_columns_prepare, GPU_TENSOR, &pass}}});
        }
        return best;
    }

    Route cheapest() const {
        Route best = convolution.has_dense ? for_pass(convolution.dense) : NO_ROUTE;
        if (convolution.has_split) {
            const Route across = for_pass(convolution.across), down = for_pass(convolution.down);
            consider(best, {across.cost + down.cost, 2, {across.methods[0], down.methods[0]}});
        }
        if (box_accepts(convolution)) {
            consider(best, {BOX_COST, 1, {{box_prepare, GPU_SHARED, &convolution.down}}});
        }
        if (tensor_allowed && tensor_split_accepts(convolution, device)) {
            consider(
                best,
                {tensor_split_cost(convolution), 1, {{tensor_split_prepare, GPU_TENSOR, &convolution.down}}});
        }
        if (alpha_accepts(convolution, after, device)) {
            consider(best, {alpha_cost(convolution) - SEPARATE_ALPHA_COST,
                            1,
                            {{alpha_prepare, GPU_SHARED, last_pass(&convolution)}}});
        }
        return best;
    }
};

/* The passes as the reference takes them. */
Route plain_route(const Convolution &convolution, bool (*prepare)(Step &, Error *), GpuFamily family) {
    return convolution.has_dense
               ? Route{0, 1, {{prepare, family, &convolution.dense}}}
               : Route{0, 2, {{prepare, family, &convolution.across}, {prepare, family, &convolution.down}}};
}

const char *why_fastest(const GpuDevice &device, const Convolution &convolution, const Route &route) {
    const Pass &first = *first_pass(&convolution);
    if (uses_tensor_cores(route)) {
        return "whole weights on 8- or 16-bit samples take the fewest operations there";
    }
    if (route.methods[0].prepare == box_prepare) {
        return "for a box this large they cost less than any weighted sum";
    }
    if (route.methods[0].prepare == alpha_prepare) {
        return "one kernel that also weights by alpha moves the fewest bytes";
    }
    if (device.code_capability < TENSOR_CAPABILITY) {
        return device.capability < TENSOR_CAPABILITY
                   ? "this card has no int8 tensor cores of the kind needed (compute capability 8.0)"
                   : "this build has no tensor-core code for this card; rebuild with CUDA_ARCHS set to it";
    }
    return first.whole && !first.bank && first.in.type <= IMGCONV_U16
               ? "for this shape of kernel they take fewer operations than the tensor cores"
               : "the tensor-core kernels are for whole weights on 8- and 16-bit samples, without banks";
}

bool choose(const GpuDevice &device, const Convolution &convolution, const Pointwise &after, GpuFamily family,
            Route &route, Error *error) {
    const Pass &first = *first_pass(&convolution);
    const size_t padded_pixels =
        (size_t)first.in.width + (size_t)(first.width - 1) * first.dilation + first.dilation;
    if (padded_pixels * MAX(first.in.channels, first.out.channels) * sizeof(double) > WIDEST_ROW_BYTES) {
        return FAIL_UNAVAILABLE(error, "it handles rows of up to %zu samples",
                                WIDEST_ROW_BYTES / sizeof(double));
    }
    if (pass_weight_count(&first) > INT32_MAX) {
        return FAIL_UNAVAILABLE(error, "it handles up to %d weights", INT32_MAX);
    }
    if (family == GPU_GLOBAL || family == GPU_CUDNN) {
        route = plain_route(convolution, family == GPU_GLOBAL ? global_prepare : cudnn_prepare, family);
        return true;
    }
    if (family == GPU_TENSOR && (!first.whole || first.bank || first.in.type > IMGCONV_U16)) {
        return FAIL_UNAVAILABLE(error,
                                "it handles 8- and 16-bit samples without banks (--gpu takes everything)");
    }
    route = Chooser{device, convolution, after,
                    family != GPU_SHARED && device.code_capability >= TENSOR_CAPABILITY, family == GPU_TENSOR}
                .cheapest();
    return true;
}

} // namespace

GpuConvolution *gpu_prepare(const GpuDevice *device, const Convolution *convolution, const Pointwise *after,
                            GpuFamily family, int block, Error *error) {
    Route route = NO_ROUTE;
    if (!choose(*device, *convolution, *after, family, route, error)) {
        return nullptr;
    }
    auto *prepared = (GpuConvolution *)allocate_zeroed(1, sizeof(GpuConvolution), error);
    if (!prepared) {
        return nullptr;
    }
    GpuChoice &choice = prepared->choice;
    for (int i = 0; i < route.count; prepared->count = ++i) {
        const Method &method = route.methods[i];
        Step &step = prepared->steps[i];
        step.device = device;
        step.convolution = convolution;
        step.pass = method.pass;
        step.after = after;
        step.block_side = block;
        choice.family = MAX(choice.family, method.family);
        if (!method.prepare(step, error)) {
            gpu_release(prepared);
            return nullptr;
        }
    }
    const char *first = prepared->steps[0].name, *second = prepared->steps[1].name;
    if (route.count == 1 || strcmp(first, second) == 0) {
        snprintf(choice.algorithm, sizeof choice.algorithm, "%s%s", first,
                 route.count == 2 ? ", two passes" : "");
    } else {
        snprintf(choice.algorithm, sizeof choice.algorithm, "%s, then %s", first, second);
    }
    choice.whole_stage = route.methods[0].prepare == alpha_prepare;
    choice.reason = family == GPU_FASTEST ? why_fastest(*device, *convolution, route) : nullptr;
    return prepared;
}

const GpuChoice *gpu_choice(const GpuConvolution *prepared) {
    return &prepared->choice;
}

void gpu_release(GpuConvolution *prepared) {
    for (int i = 0; prepared && i < 2; i++) {
        if (prepared->steps[i].weights) {
            cudaFree(prepared->steps[i].weights);
        }
    }
    free(prepared);
}

bool gpu_convolve(GpuLane *lane, const GpuConvolution *prepared, const Rows *in, const Rows *out,
                  Error *error) {
    const Step &last = prepared->steps[prepared->count - 1];
    const Convolution &convolution = *last.convolution;
    Rows operand = *in;
    if (prepared->count == 2) {
        const Step &across = prepared->steps[0];
        Rows pieces[2];
        operand = pass_input_rows(&convolution.down, out->first, out->count);
        if (!gpu_reserve_rows(lane, SLOT_BETWEEN_PASSES, row_bytes(&convolution.down.in), &operand, error)) {
            return false;
        }
        const int count = rows_cut_at_end(&operand, convolution.down.in.height, pieces);
        for (int i = 0; i < count; i++) {
            if (!across.run(across, lane, *in, pieces[i], error)) {
                return false;
            }
        }
    }
    if (!last.run(last, lane, operand, *out, error)) {
        return false;
    }
    if (!convolution.keep_alpha || last.as<Geometry>().kept_mask) {
        return true;
    }
    const Pointwise step = keep_alpha_step(&convolution);
    return gpu_pointwise(lane, &step, in, nullptr, nullptr, out, error);
}
