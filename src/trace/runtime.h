// Pending work and what becomes of it: the flush, the graph cache, donation, and errors that arrive late.
// One thread at a time may use it, but any may drop a storage or a value at any moment.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "trace/loops.h"
#include "trace/recorder.h"
#include "trace/run.h"

namespace lazuli::trace {

struct Limits {
  size_t pending_ops;
  size_t uploaded_bytes;
  size_t cached_graphs;
};

class Runtime {
 public:
  Runtime(backend::Device& device, const Limits& limits);

  Tape& tape() { return tape_; }
  Recorder& recorder() { return recorder_; }
  backend::Device& device() { return *device_; }
  // Values move over when a graph first needs them. The old device must outlive the runtime.
  void set_device(backend::Device& device) { device_ = &device; }

  ValuePtr upload(const ir::Type& type, const void* elements);

  // Counts from 1. A step ends at a flush and at `end_step`, and is the unit that a failure undoes.
  int64_t step() const { return first_step_ + std::ssize(step_ends_); }
  void end_step();
  bool has_ended_step() const { return !step_ends_.empty(); }
  int64_t failed_steps() const { return failed_steps_; }

  // Whether the step has had a backward pass, so that another would accumulate gradients.
  bool has_backward_pass() const { return has_backward_pass_; }
  void note_backward_pass() { has_backward_pass_ = true; }

  // Quick enough to ask before every op. If it is false, so are the next two.
  bool may_be_due() const { return tape_.size() >= loops_.next_look() || is_full(); }
  bool is_at_loop_cut() { return loops_.is_at_cut(tape_); }
  // A cut that is on its way is worth waiting for.
  bool is_over_limit() const { return is_full() && !(tape_.size() >= limits_.pending_ops && loops_.awaits_cut(tape_)); }

  // Runs the tape and keeps each result that is still referenced. If that fails, the tape is empty all the same:
  // storages are back to what they held before the failed step, and what the step had yet to compute is lost.
  // A failed check waits for `report_failure`, and other errors are thrown. An interruption leaves the tape as it is.
  void flush();
  // Throws the earliest failed check of which the user has not heard.
  void report_failure();

  // What a flush would run now.
  Run pending_run() const { return run_of(tape_.size()); }

 private:
  // An executable, and which of the tape's inputs and numbers it takes.
  struct Program {
    std::unique_ptr<backend::Executable> executable;
    std::vector<int64_t> inputs;
    std::vector<int64_t> numbers;
    size_t donations = 0;
    // The starts that it was compiled with, and which of them it takes as numbers; empty if none.
    std::vector<int64_t> starts;
    std::vector<bool> varies;

    bool serves(std::span<const int64_t> wanted) const;
  };

  bool is_full() const {
    return std::max(tape_.size(), journal_.size()) >= limits_.pending_ops || uploaded_bytes_ > limits_.uploaded_bytes;
  }
  std::vector<Slot> referenced_results(Slot end) const;
  // These two are for the first `ops` ops.
  Run run_of(size_t ops) const;
  void run(size_t ops);
  void run_or_give_up_groups();
  const Program& program_for(Run& run);
  Program compile(const Run& run);
  std::vector<backend::BufferPtr> input_buffers(const Program& program) const;
  void bring_inputs();
  size_t largest_op(size_t ops) const;
  void fail_check(const backend::CheckFailure& failure);
  [[noreturn]] void fail_for_memory(const UserError& error);
  void roll_back(size_t failed_op);
  std::shared_ptr<Loss> abandon(size_t failed_op, const UserError& error);
  void clear();

  backend::Device* device_;
  Limits limits_;
  Tape tape_;
  Journal journal_;
  Recorder recorder_{tape_, journal_};
  Memo<Program> programs_;
  Key key_;
  LoopCutter loops_;
  bool has_backward_pass_ = false;
  size_t uploaded_bytes_ = 0;  // Since the first op on the tape.
  int64_t first_step_ = 1;
  std::vector<size_t> step_ends_;  // How many ops the tape had at each.
  int64_t failed_steps_ = 0;
  std::shared_ptr<Loss> owed_;
  int64_t failures_behind_owed_ = 0;
};

}  // namespace lazuli::trace
