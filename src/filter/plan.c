#include "filter/plan.h"

#include <stdlib.h>

#include "core/memory.h"

bool plan_create(Plan *plan, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                 const PlanOptions *options, Error *error) {
    *plan = (Plan){.in = *in, .out = *in, .stages = allocate_zeroed((size_t)count, sizeof(Stage), error)};
    if (!plan->stages) {
        return false;
    }
    while (plan->count < count) {
        Stage *stage = &plan->stages[plan->count];
        stage->filter = &filters[plan->count++];
        stage->in = plan->out;
        if (!draft_stage(stage, options, plan->count == count, &magnitude, error)) {
            plan_free(plan);
            return false;
        }
        plan->out = stage->out;
    }
    return true;
}

void plan_free(Plan *plan) {
    for (int i = 0; i < plan->count; i++) {
        for (int j = 0; j < plan->stages[i].convolution_count; j++) {
            convolution_free(&plan->stages[i].convolutions[j]);
        }
    }
    free(plan->stages);
    *plan = (Plan){0};
}

Rows plan_input_rows(const Plan *plan, int from_stage, Rows out) {
    Rows rows = {.first = out.first, .count = out.count};
    for (int i = plan->count - 1; i >= from_stage; i--) {
        rows = stage_input_rows(&plan->stages[i], rows);
    }
    return rows;
}

int plan_halo_rows(const Plan *plan) {
    int64_t rows = 0;
    for (int i = 0; i < plan->count; i++) {
        rows += (int64_t)(plan->stages[i].window.height - 1) * plan->stages[i].window.dilation;
    }
    return (int)MIN(rows, plan->in.height);
}

bool plan_wraps(const Plan *plan) {
    for (int i = 0; i < plan->count; i++) {
        if (plan->stages[i].window.border == BORDER_WRAP) {
            return true;
        }
    }
    return false;
}
