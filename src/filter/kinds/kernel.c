/* -k: the user's own weights. The job reads them, since that takes the codecs. */
#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/drafting/draft.h"
#include "filter/drafting/linear.h"
#include "filter/weights.h"

enum { SHOWN_ROWS_LENGTH = 40 };

static bool parse(Filter *filter, const char *text, Error *error) {
    const int shown = (int)MIN(strcspn(text, "\n"), SHOWN_ROWS_LENGTH);
    free(filter->name);
    filter->name = strpbrk(text, ";\n")
                       ? format_text(error, "-k '%.*s%s'", shown, text, text[shown] ? "..." : "")
                       : format_text(error, "%.300s", text);
    return filter->name && (filter->kernel_source = copy_text(text, error));
}

static bool build(Draft *draft, Error *error) {
    return draft_linear(draft, weigh_kernel, error);
}

static bool check(const Filter *filter, const Notes *notes, Error *error) {
    (void)error;
    if (filter->modifiers.normalize && kernel_sums_to_zero(&filter->kernel)) {
        note(notes, "%s: the weights sum to zero, so --normalize leaves them as they are", filter->name);
    }
    return true;
}

const FilterKind kernel_filter = {
    {"kernel", 'k', "K",
     "apply weights: a built-in name such as sharpen (see imgconv info), a file, or '1 2 1;2 4 "
     "2;1 2 1'"},
    BORDER_ZERO,
    parse,
    kernel_gain,
    build,
    check,
    .takes = TAKES_NORMALIZE | TAKES_KERNEL_SIZE};
