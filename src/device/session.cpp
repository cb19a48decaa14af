#include "device/session.h"

#include <Python.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "support/hash.h"
#include "support/metrics.h"

namespace lazuli::device {
namespace {

thread_local c10::DeviceIndex current = 0;
thread_local std::optional<c10::DeviceIndex> confinement;
thread_local bool synced_since_optimizer_step = true;

struct Session {
  std::mutex mutex;
  std::atomic<std::thread::id> holder;
  std::atomic<bool> started = false;
  std::atomic<c10::DeviceIndex> device_count = 0;
  std::atomic<bool> expects_cpu_device = false;
  std::atomic<bool> is_eager = false;

  Factories factories;
  std::optional<backend::Inventory> inventory;
  // Several CPU devices are one compiler and one heap, under several runtimes.
  std::map<Executor, std::unique_ptr<backend::Device>> host_devices;
  Executor executor{};
  std::array<std::unique_ptr<trace::Runtime>, kMostDevices + 1> runtimes;  // Null until the device is used.

  void choose_devices() {
    if (inventory) return;
    executor = settings().executor;
    inventory = factories.choose_devices();
    device_count = static_cast<c10::DeviceIndex>(inventory->entries.size());
    for (const std::string& warning : inventory->warnings) TORCH_WARN(warning);
  }

  backend::Device& backend_of(c10::DeviceIndex index) {
    if (executor == Executor::Compiled && inventory->entries[index].device) return *inventory->entries[index].device;
    std::unique_ptr<backend::Device>& device = host_devices[executor];
    if (!device) device = factories.make_host_device(executor);
    return *device;
  }

  void check_index(c10::DeviceIndex index) {
    choose_devices();
    TORCH_CHECK(index < device_count, "There is no device ", c10::Device(c10::kXLA, index), "; ",
                device_count == 1 ? "the only xla device is xla:0" : concat("the last is xla:", device_count - 1));
  }

  void start(c10::DeviceIndex index) {
    check_index(index);
    const std::string& first_kind = inventory->entries[0].kind;
    if (inventory->entries[index].kind != first_kind && !expects_cpu_device) {
      TORCH_WARN(c10::Device(c10::kXLA, index), " is the CPU. Accelerators now come first, so the ", first_kind,
                 " device is xla:0. If you mean the CPU, xm.xla_device(devkind='CPU') gives it without this warning");
    }
    const Settings& chosen = settings();
    const trace::Limits limits{chosen.max_pending_ops, chosen.max_uploaded_bytes, chosen.cached_graphs};
    runtimes[index] = std::make_unique<trace::Runtime>(backend_of(index), limits);
    started = true;
  }

  template <typename Work>
  void for_each_runtime(const Work& work) {
    for (const auto& runtime :
         std::span(runtimes).subspan(confinement.value_or(0), confinement ? 1 : device_count.load())) {
      if (runtime) work(*runtime);
    }
  }
};

struct Region {
  bool is_unbroken;
  uint64_t hash = 0;

  void add(const trace::Tape& tape) {
    if (tape.size() > 0) hash = hash_mix(hash, WordsHash()(tape.key()));
  }
};

thread_local std::vector<Region> regions;  // The innermost last.

bool is_unbroken() { return std::ranges::any_of(regions, &Region::is_unbroken); }

// Never destroyed: tensors, and so buffers, may outlive every static object.
Session& session() {
  static auto* const instance = new Session;
  return *instance;
}

void run_pending(trace::Runtime& runtime) {
  TORCH_CHECK(runtime.tape().size() == 0 || !is_unbroken(),
              "Unexpected execution happens inside the compiled function, which has full_graph=True: ",
              trace::FlushCause::current());
  for (Region& region : regions) region.add(runtime.tape());
  const HostScope scope;
  runtime.flush();
}

void run_all_pending(std::string_view reason) {
  const trace::FlushCause cause(reason);
  session().for_each_runtime(run_pending);
}

void report_failures() {
  session().for_each_runtime([](trace::Runtime& runtime) { runtime.report_failure(); });
}

}  // namespace

void set_factories(Factories factories) { session().factories = std::move(factories); }

bool has_started() { return session().started; }

c10::DeviceIndex known_device_count() { return session().device_count; }

const backend::Inventory& inventory() {
  if (known_device_count() == 0) with_lock([] { session().choose_devices(); });
  return *session().inventory;
}

void expect_cpu_device() { session().expects_cpu_device = true; }

c10::DeviceIndex current_index() { return current; }

c10::DeviceIndex checked_index(c10::Device device) {
  const c10::DeviceIndex index = index_of(device);
  if (index > 0 && index >= known_device_count()) with_lock([&] { session().check_index(index); });
  return index;
}

void set_current_device(c10::Device device) { current = checked_index(device); }

Executor executor() {
  return with_lock([] {
    session().choose_devices();
    return session().executor;
  });
}

void set_executor(Executor executor) {
  with_lock([&] {
    Session& state = session();
    state.choose_devices();
    run_all_pending("the executor changed");
    state.executor = executor;
    for (c10::DeviceIndex index = 0; index < state.device_count; ++index) {
      if (state.runtimes[index]) state.runtimes[index]->set_device(state.backend_of(index));
    }
  });
}

void lock_runtime() {
  Session& state = session();
  if (!state.mutex.try_lock()) [[unlikely]] {
    TORCH_CHECK(state.holder != std::this_thread::get_id(),
                "The xla device cannot be used by a finalizer or a signal handler that interrupts its compiler");
    const PythonPause pause;
    state.mutex.lock();
  }
  state.holder.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

void unlock_runtime() {
  session().holder.store({}, std::memory_order_relaxed);
  session().mutex.unlock();
}

trace::Runtime& locked_runtime(c10::DeviceIndex index) {
  Session& state = session();
  if (index >= state.device_count || !state.runtimes[index]) [[unlikely]] {
    state.start(index);
  }
  return *state.runtimes[index];
}

void raise_in_pytorch(const UserError& error) {
  switch (error.kind()) {
    case ErrorKind::Index: C10_THROW_ERROR(IndexError, error.what());
    case ErrorKind::Value: C10_THROW_ERROR(ValueError, error.what());
    case ErrorKind::Type: C10_THROW_ERROR(TypeError, error.what());
    case ErrorKind::NotImplemented: C10_THROW_ERROR(NotImplementedError, error.what());
    case ErrorKind::OutOfMemory: C10_THROW_ERROR(OutOfMemoryError, error.what());
    case ErrorKind::Runtime: break;
  }
  C10_THROW_ERROR(Error, error.what());
}

PythonPause::PythonPause() : thread_state_(Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr) {}

PythonPause::~PythonPause() {
  if (thread_state_ != nullptr) PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_));
}

HostScope::HostScope()
    : keys_(c10::default_included_set, c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView) {
}

void flush(trace::Runtime& runtime) {
  run_pending(runtime);
  runtime.report_failure();
}

void cut_if_due(trace::Runtime& runtime) {
  if (regions.empty() && runtime.is_at_loop_cut()) {
    const trace::FlushCause cause("a long loop kept repeating its ops");
    flush(runtime);
  } else if (runtime.is_over_limit() && !is_unbroken()) {
    const trace::FlushCause cause("pending work reached LAZULI_MAX_PENDING_OPS or LAZULI_MAX_UPLOADED_BYTES");
    flush(runtime);
  }
}

void before_next_step(trace::Runtime& runtime) {
  if (!runtime.has_ended_step() || !regions.empty()) return;
  const trace::FlushCause cause(trace::FlushCause::kOptimizerStep);
  run_pending(runtime);
}

void after_op() {
  if (!session().is_eager.load(std::memory_order_relaxed) || !regions.empty()) return;
  with_lock([] {
    run_all_pending(trace::FlushCause::kEagerMode);
    report_failures();
  });
}

void confine_thread(c10::Device device) { confinement = current = checked_index(device); }

void flush_exchanges() {
  const trace::FlushCause cause("other ranks were waiting for a collective");
  with_lock([] {
    session().for_each_runtime([](trace::Runtime& runtime) {
      if (!runtime.tape().groups().empty()) flush(runtime);
    });
  });
}

void sync() {
  ++metrics::counter("MarkStep");
  with_lock([] {
    synced_since_optimizer_step = true;
    run_all_pending(trace::FlushCause::kSync);
    report_failures();
  });
}

void wait() {
  with_lock([] {
    if (!session().inventory) return;
    const PythonPause pause;
    for (const auto& entry : session().inventory->entries) {
      if (entry.device) entry.device->wait();
    }
  });
}

int64_t failed_steps() {
  int64_t count = 0;
  with_lock([&] { session().for_each_runtime([&](trace::Runtime& runtime) { count += runtime.failed_steps(); }); });
  return count;
}

void set_recomputing(bool recomputing) {
  with_lock([&] {
    session().for_each_runtime([&](trace::Runtime& runtime) { runtime.tape().set_recomputing(recomputing); });
  });
}

void after_optimizer_step(bool is_first) {
  with_lock([&] {
    session().for_each_runtime([](trace::Runtime& runtime) { runtime.end_step(); });
    // A flush here would split such a program's step in two runs, if it does any work between here and its `sync()`.
    const bool will_sync = std::exchange(synced_since_optimizer_step, false) && !is_first;
    if (will_sync || !regions.empty()) return;
    run_all_pending(trace::FlushCause::kOptimizerStep);
  });
}

void after_backward_pass() {
  if (!regions.empty()) return;
  const trace::FlushCause cause("a second backward pass added to the gradients");
  with_lock([] {
    session().for_each_runtime([](trace::Runtime& runtime) {
      if (runtime.tape().size() == 0) return;
      if (runtime.has_backward_pass()) flush(runtime);
      runtime.note_backward_pass();
    });
  });
}

void finish() {
  wait();
  with_lock(report_failures);
}

bool set_eager_mode(bool enabled) { return session().is_eager.exchange(enabled); }

bool is_eager_mode() { return session().is_eager && regions.empty(); }

void enter_region(bool unbroken) { regions.push_back({unbroken}); }

uint64_t leave_region() {
  TORCH_CHECK(!regions.empty(), "A compiled region must end on the thread on which it began");
  Region region = regions.back();
  regions.pop_back();
  with_lock([&] { session().for_each_runtime([&](trace::Runtime& runtime) { region.add(runtime.tape()); }); });
  return region.hash;
}

}  // namespace lazuli::device
