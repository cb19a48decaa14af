// The process's devices, each with its runtime, behind one lock. The lock's holder may take Python's global lock,
// because no thread waits for this one while holding that.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <functional>
#include <memory>

#include "backend/inventory.h"
#include "support/settings.h"
#include "trace/observer.h"
#include "trace/runtime.h"

namespace lazuli::device {

struct Factories {
  std::function<backend::Inventory()> choose_devices;
  // Our CPU compiler, or the reference executor.
  std::function<std::unique_ptr<backend::Device>(Executor)> make_host_device;
};

// Called once, at import. Neither is used until a device is needed.
void set_factories(Factories factories);
// Whether any device has been used.
bool has_started();
// 0 until the devices have been chosen.
c10::DeviceIndex known_device_count();
// Chooses the devices if need be.
const backend::Inventory& inventory();
// Says that the program knows which device is the CPU. One that comes to it by number beside an accelerator is warned.
void expect_cpu_device();

// What "xla" with no index means on this thread.
c10::DeviceIndex current_index();
inline c10::DeviceIndex index_of(c10::Device device) { return device.has_index() ? device.index() : current_index(); }
// These two raise if the device does not exist.
c10::DeviceIndex checked_index(c10::Device device);
void set_current_device(c10::Device device);

Executor executor();
// Pending work runs on the executor under which it was recorded.
void set_executor(Executor executor);

void lock_runtime();
void unlock_runtime();

// Throws the c10 error that becomes the Python exception of the error's kind.
[[noreturn]] void raise_in_pytorch(const UserError& error);

// Starts the device if need be. Needs the lock.
trace::Runtime& locked_runtime(c10::DeviceIndex index);

template <typename Work>
decltype(auto) with_lock(const Work& work) {
  lock_runtime();
  const struct Unlock {
    ~Unlock() { unlock_runtime(); }
  } unlock;
  try {
    return work();
  } catch (const UserError& error) {
    raise_in_pytorch(error);
  } catch (const backend::Interruption& interruption) {
    std::rethrow_exception(interruption.cause);
  }
}

template <typename Work>
decltype(auto) with_runtime(c10::DeviceIndex index, const Work& work) {
  return with_lock([&]() -> decltype(auto) { return work(locked_runtime(index)); });
}

// Lets other Python threads run while it lives, if this one holds Python's global lock.
class PythonPause {
 public:
  PythonPause();
  PythonPause(const PythonPause&) = delete;
  PythonPause& operator=(const PythonPause&) = delete;
  ~PythonPause();

 private:
  void* thread_state_;
};

// For running graphs and CPU kernels on the user's thread: the user's autograd, autocast, transforms and modes do not
// see them, and other Python threads go on.
class HostScope {
 public:
  HostScope();

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  PythonPause pause_;
};

// Runs pending work and raises any error that is owed.
void flush(trace::Runtime& runtime);

void cut_if_due(trace::Runtime& runtime);
// Call before an op is recorded, with the lock.
inline void before_op(trace::Runtime& runtime) {
  if (runtime.may_be_due()) [[unlikely]] {
    cut_if_due(runtime);
  }
}
// Call, with the lock, at a sign that the next step has begun. A step that still waits for its `sync()` runs now, or
// its failure would take the next with it.
void before_next_step(trace::Runtime& runtime);
// Call once an op has been recorded, without the lock.
void after_op();

// Makes this thread the only user of a device, as a rank is. Its steps then end on that device alone.
void confine_thread(c10::Device device);
// Runs the pending work that other ranks may be waiting for.
void flush_exchanges();

// The user's `sync()`. This and the rest are for all devices, unless the thread is confined.
void sync();
// Waits for the work that has been launched.
void wait();
int64_t failed_steps();
void set_recomputing(bool recomputing);
// Ends the step, and runs it unless the program has shown that it will call `sync()` itself, by doing so after the
// optimizer's previous step.
void after_optimizer_step(bool is_first);
// Runs a backward pass that is not its step's first, so that accumulating gradients takes the memory of one batch.
void after_backward_pass();
// Waits for the work that has been launched, and raises any error of which the user has not heard.
void finish();

// In eager mode, each op outside a region runs at once. Setting it returns the previous setting.
bool set_eager_mode(bool enabled);
bool is_eager_mode();

// A region is a stretch of this thread's program that the user wants as one graph: only a read or a bound cuts it.
// In one that is to be `unbroken`, the bounds do not apply, and whatever would run pending work raises instead.
void enter_region(bool unbroken);
// Returns a hash of the ops that the region recorded.
uint64_t leave_region();

}  // namespace lazuli::device
