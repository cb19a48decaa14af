// The ops that have been asked for and have not run. Recording one appends a few words; a graph is built from them only
// when the cache has none.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "support/memo.h"
#include "trace/fragment.h"
#include "trace/value.h"

namespace lazuli::trace {

class Tape {
 public:
  // `operands` and `numbers` stand for the fragment's own. Appends one value to `results` for each of its outputs.
  void record(const FragmentPtr& fragment, std::span<const ValuePtr> operands, std::span<const uint64_t> numbers,
              std::vector<ValuePtr>& results);
  // The same, for a fragment with one output and no numbers.
  ValuePtr record(const FragmentPtr& fragment, std::span<const ValuePtr> operands);

  // Says whether the ops from here on repeat earlier ones to save memory, as checkpointing does. Such ops read all
  // older values through barriers, so that they are neither merged with their twins nor run before what is now the
  // latest work.
  void set_recomputing(bool recomputing);

  // For an op with a product. The graph gets the highest precision that any of its ops was recorded under.
  void require_precision(ir::Precision precision) { precision_ = std::max(precision_, precision); }
  ir::Precision precision() const { return precision_; }

  // Those in which the ops exchange values, each once.
  std::span<const int64_t> groups() const { return groups_; }

  // Makes the value an input if it is not on the tape yet.
  Slot slot_of(const ValuePtr& value);
  const ValuePtr& operator[](Slot slot) const { return slot >= 0 ? results_[slot] : inputs_[~slot]; }

  size_t size() const { return records_.size(); }
  std::span<const ValuePtr> inputs() const { return inputs_; }
  std::span<const ValuePtr> results() const { return results_; }
  std::span<const uint64_t> numbers() const { return numbers_; }
  // Those of each op's fragment in turn.
  std::span<const int64_t> starts() const { return starts_; }
  // Equal for tapes that compute the same from their inputs, numbers and starts.
  const Key& key() const { return key_; }

  // As slots.
  std::span<const int64_t> operands(size_t op) const {
    return std::span(key_).subspan(records_[op].first_operand, fragment(op)->parameters.size());
  }
  const FragmentPtr& fragment(size_t op) const { return records_[op].fragment; }
  // The user's line. Asking Python takes time, so it is empty unless the op has a check, its result is large, its
  // fragment is new, or the observer wants every line.
  std::string_view line(size_t op) const;

  // These two count what the first `ops` ops have.
  size_t checks_before(size_t ops) const { return ops < size() ? records_[ops].checks_before : checks_; }
  Slot results_before(size_t ops) const;
  size_t op_with_check(size_t check) const;

  // All the ops, the first `checks` of their checks, and `outputs`. Parameter i is input i, and Number i is number i.
  // With `labels`, one for each op, they are the origins of the nodes.
  // `varies` is empty, or tells which starts are to be Numbers too; start i then comes i after the last number.
  ir::Graph to_graph(std::span<const Slot> outputs, size_t checks, const std::vector<bool>& varies,
                     std::span<const std::string> labels) const;

  void clear();

 private:
  struct Record {
    FragmentPtr fragment;
    size_t first_operand;  // In the key.
    size_t checks_before;
    Slot results_before;
  };

  struct Line {
    size_t op;
    std::string text;
  };

  ValuePtr new_result();

  std::vector<Record> records_;
  std::vector<Line> lines_;
  int64_t newest_fragment_ = -1;
  // For each record, its fragment's id and then its operands' slots. Between records, `set_recomputing` leaves a mark
  // and the slot to wait for.
  Key key_;
  std::vector<ValuePtr> inputs_;
  std::vector<ValuePtr> results_;
  std::vector<uint64_t> numbers_;
  std::vector<int64_t> starts_;
  std::vector<int64_t> groups_;
  size_t checks_ = 0;
  ir::Precision precision_ = ir::Precision::Medium;
  std::vector<ValuePtr> scratch_;
  std::vector<ValuePtr> spare_;  // Most results die unread, and their objects serve again.
};

}  // namespace lazuli::trace
