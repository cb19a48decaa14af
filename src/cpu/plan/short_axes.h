// An innermost axis that is too short to fill vectors, as a group's channels are when channels come last, runs as one
// loop with the axis outside it. These rewrites remove what would keep the two apart.
#pragma once

#include "cpu/plan/layout.h"
#include "cpu/target.h"

namespace lazuli::cpu {

// If the short axis is reduced and the next is kept, reduces the other axes first. Long sums are split in any case.
ir::Value reduce_short_axis_last(const LaidOutGraph& graph, ir::Value reduction, const Target& target);

// If a small operand is broadcast along the short axis but not along the next, repeats it in memory along the former.
ir::Value repeat_along_short_axis(LaidOutGraph& graph, ir::Value elementwise, const Target& target);

}  // namespace lazuli::cpu
