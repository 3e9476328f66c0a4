/* For kernels that take a stage of several separable convolutions over one tile. */
#pragma once

#include "parts/launch.cuh"

constexpr Scope scope_of(EndingKind ending) {
    return ending == END_PLAIN ? BOTH_PASSES : WHOLE_STAGE;
}

inline bool has_plain_splits(const Stage &stage) {
    bool suits = !stage.ending.keep_alpha && stage.ending.source_x == 0 && stage.ending.source_y == 0;
    for (int i = 0; i < stage.convolution_count; i++) {
        const Convolution &convolution = stage.convolutions[i];
        suits = suits && convolution.has_split && !convolution.down_first &&
                !has_antisymmetric_pass(&convolution);
    }
    return suits;
}

/* The tile is laid out for the stage's window, within which a narrower term starts at `first_tap`. */
inline Geometry make_stage_geometry(const Stage &stage, Pass down) {
    Pass across = stage.convolutions->across;
    across.width = stage.window.width;
    across.left = stage.window.left;
    down.height = stage.window.height;
    down.top = stage.window.top;
    return make_geometry(across, down);
}

inline int first_tap(const Stage &stage, const Convolution &convolution, bool down) {
    return (down ? stage.window.top - convolution.down.top : stage.window.left - convolution.across.left) /
           stage.window.dilation;
}

inline int sign_of_term(const Ending &step, int term) {
    return step.gains[term] < 0 ? -1 : 1;
}

/* For divide_narrow, of a step that is in_whole_numbers. */
inline Finisher make_shifting_finisher(const Ending &step) {
    Finisher finisher = {};
    finisher.exact = step.finish;
    finisher.factor = 1;
    finisher.addend = step.finish.offset;
    finisher.shift = __builtin_ctzll(step.finish.divisor);
    finisher.high = (int)step.finish.high;
    return finisher;
}

inline const char *name_of_ending(EndingKind ending) {
    switch (ending) {
    case END_PLAIN:
    case END_MARK_HOLES:
    case END_MAGNITUDE: break;
    case END_ENCODE: return " in linear light";
    case END_AVERAGE: return " and a mask";
    case END_SUM: return " and a sum";
    case END_UNSHARP: return " and unsharp";
    case END_UNPREMULTIPLY: return " weighted by alpha";
    }
    return "";
}
