#include "cpu/runtime/launch.h"

#include <algorithm>
#include <array>
#include <limits>

#include "cpu/runtime/libraries.h"

namespace lazuli::cpu {
namespace {

// Waking another thread, and moving the data to its cache, takes about as long as this many instructions.
constexpr double kLeastCostForAThread = 8192;

using Bounds = std::array<int64_t, 2 * std::numeric_limits<LoopSet>::digits>;

}  // namespace

Launch::Launch(std::vector<int64_t> words, const Nest& nest, const Schedule& schedule) : words_(std::move(words)) {
  for (const int64_t loop : schedule.outer) {
    const bool is_serial = nest.loops[loop].role == Role::Serial;
    const int64_t step = is_serial ? nest.loops[loop].extent : schedule.epilogue ? 1 : schedule.step(loop);
    loops_.push_back({nest.loops[loop].extent, step, ceil_div(nest.loops[loop].extent, step)});
    turns_ *= loops_.back().turns;
    if (nest.loops[loop].role == Role::Outer) ++row_loops_;
  }
  grain_ =
      std::max<int64_t>(static_cast<int64_t>(kLeastCostForAThread * static_cast<double>(turns_) / schedule.cost), 1);
}

// Covers `turns`, counted through loops `first` to `last` as through one, with a few boxes.
template <typename Visit>
void Launch::for_each_box(size_t first, size_t last, Span turns, int64_t* bounds, const Visit& visit) const {
  if (first == last) return visit();
  int64_t inside = 1;
  for (size_t loop = first + 1; loop < last; ++loop) inside *= loops_[loop].turns;
  while (turns.size() > 0) {
    const int64_t turn = turns.begin / inside;
    const int64_t begin = turns.begin % inside;
    const int64_t whole = begin == 0 ? turns.size() / inside : 0;
    const int64_t end = std::min(inside, begin + turns.size());
    bounds[2 * first] = turn * loops_[first].step;
    bounds[2 * first + 1] = std::min((turn + std::max<int64_t>(whole, 1)) * loops_[first].step, loops_[first].extent);
    for_each_box(first + 1, last, {begin, end}, bounds, visit);
    turns.begin += whole > 0 ? whole * inside : end - begin;
  }
}

int64_t Launch::points() const {
  int64_t count = 1;
  for (const Dimension& loop : loops_) count *= loop.extent;
  return count;
}

void Launch::run_turns(std::byte* const* buffers, Span turns) const {
  Bounds bounds;
  for_each_box(0, loops_.size(), turns, bounds.data(), [&] { function_(buffers, words_.data(), bounds.data()); });
}

void Launch::run(std::byte* const* buffers) const {
  if (turns_ < 2 * grain_) return run_turns(buffers, {0, turns_});
  parallel_for(turns_, grain_,
               [&](int64_t /*thread*/, int64_t begin, int64_t end) { run_turns(buffers, {begin, end}); });
}

void Launch::run_slice(std::byte* const* buffers, int64_t slice, int64_t count) const {
  const auto start = [&](int64_t index) { return turns_ / count * index + turns_ % count * index / count; };
  if (const Span turns{start(slice), start(slice + 1)}; turns.size() > 0) run_turns(buffers, turns);
}

void Launch::run_tile(std::byte* const* buffers, Span rows, Span columns) const {
  Bounds bounds;
  const auto call = [&] { function_(buffers, words_.data(), bounds.data()); };
  for_each_box(0, row_loops_, rows, bounds.data(),
               [&] { for_each_box(row_loops_, loops_.size(), columns, bounds.data(), call); });
}

}  // namespace lazuli::cpu
