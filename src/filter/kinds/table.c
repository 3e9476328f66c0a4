/* The filters, in the order of --help. */
#include "filter/filter.h"

#define FILTERS(ROW)                                                                                         \
    ROW(box) ROW(kernel) ROW(gaussian) ROW(unsharp) ROW(sobel) ROW(log) ROW(dog) ROW(highpass)

#define DECLARE(name) extern const FilterKind name##_filter;
#define ADDRESS(name) &name##_filter,

FILTERS(DECLARE)

const FilterKind *filter_kind_at(int index) {
    static const FilterKind *const kinds[] = {FILTERS(ADDRESS) NULL};
    return kinds[index];
}
