#include "trace/tape.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/build.h"
#include "support/user_line.h"
#include "trace/observer.h"
#include "trace/starts.h"

namespace lazuli::trace {
namespace {

// No fragment has this id.
constexpr int64_t kRecomputationMark = -1;

// A result this large may get the blame for a lack of memory. Beside its work, finding its line costs nothing.
constexpr int64_t kLargeResultBytes = 16 << 20;

bool may_fail(const Fragment& fragment) {
  return !fragment.graph.checks.empty() || fragment.largest_output_bytes >= kLargeResultBytes;
}

// The stretch of a tape that starts at a mark.
struct Recomputation {
  ir::Value after;  // None if these are ordinary ops.
  int64_t first_result = 0;
  std::map<int64_t, ir::Value> held_back;

  ir::Value read(int64_t slot, ir::Value value) {
    if (!after || slot >= first_result) return value;
    ir::Value& held = held_back[slot];
    if (!held) held = ir::barrier(value, after);
    return held;
  }
};

}  // namespace

void Tape::record(const FragmentPtr& fragment, std::span<const ValuePtr> operands, std::span<const uint64_t> numbers,
                  std::vector<ValuePtr>& results) {
  for (const ValuePtr& operand : operands) operand->throw_if_lost();
  if (fragment->has_work) {
    if (fragment->id > newest_fragment_ || may_fail(*fragment) || observer.wants_every_line) {
      newest_fragment_ = std::max(newest_fragment_, fragment->id);
      lines_.push_back({records_.size(), user_line()});
    }
    records_.push_back({fragment, key_.size() + 1, checks_, static_cast<Slot>(results_.size())});
    checks_ += fragment->graph.checks.size();
    key_.push_back(fragment->id);
    for (const ValuePtr& operand : operands) key_.push_back(slot_of(operand));
    for (const uint64_t number : numbers) numbers_.push_back(number);
    for (const int64_t start : fragment->starts) starts_.push_back(start);
    if (fragment->group && std::ranges::count(groups_, *fragment->group) == 0) groups_.push_back(*fragment->group);
  }
  for (const int64_t parameter : fragment->handed_on) {
    results.push_back(parameter == Fragment::kComputed ? new_result() : operands[parameter]);
  }
}

ValuePtr Tape::new_result() {
  if (spare_.empty()) spare_.push_back(std::make_shared<Value>());
  spare_.back()->slot = static_cast<Slot>(results_.size());
  results_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  // A run has passed through the cache since this was last touched.
  if (!spare_.empty()) __builtin_prefetch(spare_.back().get());
  return results_.back();
}

ValuePtr Tape::record(const FragmentPtr& fragment, std::span<const ValuePtr> operands) {
  record(fragment, operands, {}, scratch_);
  ValuePtr result = std::move(scratch_.back());
  scratch_.clear();
  return result;
}

void Tape::set_recomputing(bool recomputing) {
  // In a backward pass, the latest result that is still wanted is the incoming gradient or a sibling of it.
  Slot after = recomputing ? static_cast<Slot>(results_.size()) - 1 : -1;
  while (after >= 0 && results_[after].use_count() == 1) --after;
  if (!records_.empty()) key_.insert(key_.end(), {kRecomputationMark, after >= 0 ? after : kNoSlot});
}

Slot Tape::slot_of(const ValuePtr& value) {
  if (value->slot == kNoSlot) {
    value->slot = ~static_cast<Slot>(inputs_.size());
    inputs_.push_back(value);
  }
  return value->slot;
}

std::string_view Tape::line(size_t op) const {
  const auto found = std::ranges::lower_bound(lines_, op, {}, &Line::op);
  return found != lines_.end() && found->op == op ? found->text : std::string_view();
}

Slot Tape::results_before(size_t ops) const {
  return ops < size() ? records_[ops].results_before : static_cast<Slot>(results_.size());
}

size_t Tape::op_with_check(size_t check) const {
  return std::ranges::upper_bound(records_, check, {}, &Record::checks_before) - records_.begin() - 1;
}

ir::Graph Tape::to_graph(std::span<const Slot> outputs, size_t checks, const std::vector<bool>& varies,
                         std::span<const std::string> labels) const {
  ir::Graph graph;
  std::vector<ir::Value> inputs(inputs_.size());
  std::vector<ir::Value> results;
  const auto value_at = [&](int64_t slot) {
    if (slot >= 0) return results[slot];
    ir::Value& input = inputs[~slot];
    if (!input) input = ir::parameter(graph, ~slot, inputs_[~slot]->buffer->type());
    return input;
  };
  auto word = key_.begin();
  int64_t next_number = 0;
  int64_t next_start = 0;
  Recomputation recomputation;
  for (const Record& record : records_) {
    const Fragment& fragment = *record.fragment;
    for (; *word == kRecomputationMark; word += 2) {
      recomputation = {word[1] == kNoSlot ? ir::Value() : results[word[1]], record.results_before};
    }
    ++word;
    graph.origin = {};
    std::vector<ir::Value> operands(fragment.parameters.size());
    for (ir::Value& operand : operands) {
      const int64_t slot = *word++;
      operand = recomputation.read(slot, value_at(slot));
    }
    std::vector<ir::Value> numbers;
    numbers.reserve(fragment.numbers.size());
    for (const ir::DType dtype : fragment.number_dtypes) numbers.push_back(ir::number(graph, next_number++, dtype));
    if (!labels.empty()) graph.origin = labels[&record - records_.data()];
    std::optional<ir::Graph> general;
    if (!varies.empty()) {
      const std::vector<bool> own(varies.begin() + next_start,
                                  varies.begin() + next_start + std::ssize(fragment.starts));
      if (std::ranges::count(own, true) > 0) general = with_starts_as_numbers(fragment.graph, own, std::ssize(numbers));
      for (size_t i = 0; i < own.size(); ++i) {
        numbers.push_back(ir::number(graph, std::ssize(numbers_) + next_start++, ir::DType::I64));
      }
    }
    const std::vector<ir::Value> values = graph.inline_graph(general ? *general : fragment.graph, operands, numbers);
    for (size_t i = 0; i < values.size(); ++i) {
      if (fragment.handed_on[i] == Fragment::kComputed) results.push_back(values[i]);
    }
  }
  graph.origin = {};
  graph.checks.resize(checks);
  graph.precision = precision_;
  for (const Slot slot : outputs) graph.outputs.push_back(value_at(slot).id);
  return graph;
}

void Tape::clear() {
  for (const ValuePtr& value : inputs_) value->slot = kNoSlot;
  for (ValuePtr& value : results_) {
    value->slot = kNoSlot;
    if (value.use_count() > 1) continue;
    *value = {};
    spare_.push_back(std::move(value));
  }
  records_.clear();
  lines_.clear();
  key_.clear();
  inputs_.clear();
  results_.clear();
  numbers_.clear();
  starts_.clear();
  groups_.clear();
  checks_ = 0;
  precision_ = ir::Precision::Medium;
}

}  // namespace lazuli::trace
