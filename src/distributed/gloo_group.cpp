#include "distributed/gloo_group.h"

#include <ATen/ops/from_blob.h>

#include <cstring>
#include <thread>

#include "device/tensor.h"

namespace lazuli::distributed {
namespace {

using Pattern = ir::Collective::Pattern;
using Clock = std::chrono::steady_clock;

constexpr int64_t kPurposeBytes = 512;
// Starts the purpose of a rank that gives up.
constexpr char kRefusal = '!';
// Beyond those that users may choose.
constexpr int kPermuteTag = std::numeric_limits<int>::max();
// Closing a connection drops what the other end has yet to read, so a rank that leaves lets the others finish.
constexpr std::chrono::seconds kTimeToLeave(2);

struct Combiner {
  c10d::ReduceOp::RedOpType op;
  std::string_view name;
};

Combiner combiner_for(ir::Op op) {
  switch (op) {
    case ir::Op::Add: return {c10d::ReduceOp::SUM, "sum"};
    case ir::Op::Mul: return {c10d::ReduceOp::PRODUCT, "product"};
    case ir::Op::Max: return {c10d::ReduceOp::MAX, "maximum"};
    case ir::Op::Min: return {c10d::ReduceOp::MIN, "minimum"};
    case ir::Op::And: return {c10d::ReduceOp::BAND, "bitwise and"};
    case ir::Op::Or: return {c10d::ReduceOp::BOR, "bitwise or"};
    default: return {c10d::ReduceOp::BXOR, "bitwise xor"};
  }
}

at::Tensor bytes_at(void* start, int64_t count) { return at::from_blob(start, {count}, at::kByte); }
at::Tensor bytes_of(std::string& text) { return bytes_at(text.data(), std::ssize(text)); }

// A text that is too long is cut after an ASCII character.
std::string padded(std::string text) {
  if (std::ssize(text) >= kPurposeBytes) {
    text.resize(kPurposeBytes - 1);
    while (static_cast<signed char>(text.back()) < 0) text.pop_back();
  }
  text.resize(kPurposeBytes);
  return text;
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

template <typename... Parts>
UserError failed(const Parts&... parts) {
  return {ErrorKind::Runtime, concat(kCollectiveFailed, parts...)};
}

backend::Transfer ended(const std::optional<UserError>& error) {
  std::promise<void> promise;
  error ? promise.set_exception(std::make_exception_ptr(*error)) : promise.set_value();
  return promise.get_future();
}

}  // namespace

std::string describe(const ir::Collective& collective, const ir::Type& type) {
  const std::string value = to_string(type);
  switch (collective.pattern) {
    case Pattern::Reduce: return concat("a ", combiner_for(collective.combiner).name, " of ", value);
    case Pattern::Broadcast: return concat("a broadcast of ", value, " from member ", collective.peers[0]);
    case Pattern::AllToAll: return concat("an all_gather or all_to_all of ", value);
    case Pattern::Permute: return concat("a permute of ", value, " along ", ir::to_string(collective.peers));
    default: return concat("a message of ", value);
  }
}

backend::Transfer GlooGroup::start(const ir::Collective& collective, const ir::Type& type,
                                   std::shared_ptr<std::byte> elements) {
  const std::string purpose = describe(collective, type);
  if (!collective.is_between_two()) {
    return enqueue(
        {}, purpose, [this, purpose = purpose, collective = collective, type = type, elements = std::move(elements)] {
          agree(purpose);
          move_among_all(collective, at::from_blob(elements.get(), {type.elements()}, device::scalar_type(type.dtype)));
        });
  }
  const Lane lane = ir::join({static_cast<int64_t>(collective.pattern)}, collective.peers);
  const auto peer = static_cast<int>(collective.peers[0]);
  const auto tag = static_cast<int>(collective.peers[1]);
  if (collective.pattern == Pattern::Receive) {
    return enqueue(lane, purpose, [=, this, purpose = purpose, type = type, elements = std::move(elements)] {
      std::string theirs = padded("");
      std::vector parts = {bytes_of(theirs)};
      gloo_->recv(parts, peer, tag)->wait();
      expect_same(purpose, peer, theirs.substr(0, theirs.find('\0')));
      parts = {bytes_at(elements.get(), type.bytes())};
      gloo_->recv(parts, peer, tag)->wait();
    });
  }
  std::string copy(reinterpret_cast<const char*>(elements.get()), type.bytes());
  enqueue(lane, purpose, [=, this, header = padded(purpose), copy = std::move(copy)]() mutable {
    for (std::string* const text : {&header, &copy}) {
      std::vector parts = {bytes_of(*text)};
      gloo_->send(parts, peer, tag)->wait();
    }
  });
  const std::scoped_lock lock(mutex_);
  return ended(failure_);
}

backend::Transfer GlooGroup::meet(const std::string& purpose) {
  return enqueue({}, purpose, [this, purpose = purpose] { agree(purpose); });
}

void GlooGroup::give_up(std::string_view cause) {
  if (getpid() != process_) return;
  const std::scoped_lock lock(mutex_);
  if (failure_) return;
  failure_ = failed("this rank has left the group: ", first_line(cause));
  farewell_ = post(
      {}, std::packaged_task<void()>([this, refusal = concat(kRefusal, first_line(cause))] { tell_all(refusal); }));
}

void GlooGroup::close() {
  if (getpid() != process_) return;
  std::vector<backend::Transfer> unfinished;
  std::unique_lock lock(mutex_);
  for (const auto& [lane, queue] : busy_) {
    if (!failure_) unfinished.push_back(queue.last);
  }
  lock.unlock();
  std::ranges::for_each(unfinished, backend::await);
  give_up("it had come to its end");
  if (farewell_.valid()) farewell_.wait_for(kTimeToLeave);
}

backend::Transfer GlooGroup::post(const Lane& lane, std::packaged_task<void()> job) {
  if (!busy_.contains(lane)) std::thread([self = shared_from_this(), lane = lane] { self->serve(lane); }).detach();
  Queue& queue = busy_[lane];
  queue.last = job.get_future();
  queue.jobs.push_back(std::move(job));
  return queue.last;
}

void GlooGroup::serve(const Lane& lane) {
  std::unique_lock lock(mutex_);
  for (auto& jobs = busy_[lane].jobs; !jobs.empty(); jobs.pop_front()) {
    std::packaged_task<void()>& job = jobs.front();
    lock.unlock();
    job();
    lock.lock();
  }
  busy_.erase(lane);
}

backend::Transfer GlooGroup::enqueue(const Lane& lane, std::string purpose, std::function<void()> work) {
  if (getpid() != process_) {
    throw UserError(ErrorKind::Runtime, "A process that was forked from a rank cannot take part in its collectives");
  }
  const std::scoped_lock lock(mutex_);
  if (failure_) return ended(failure_);
  // The work lets go of its memory before anyone hears of its end.
  return post(lane, std::packaged_task<void()>([this, purpose = std::move(purpose), work = std::move(work)]() mutable {
                attempt(purpose, std::exchange(work, nullptr));
              }));
}

void GlooGroup::attempt(const std::string& purpose, const std::function<void()>& work) {
  std::unique_lock lock(mutex_);
  if (failure_) throw UserError(*failure_);
  lock.unlock();
  const Clock::time_point start = Clock::now();
  const int64_t own = members_[gloo_->getRank()];
  std::optional<UserError> error;
  try {
    return work();
  } catch (const UserError& disagreement) {
    error = disagreement;
  } catch (const std::exception& trouble) {
    error = Clock::now() - start >= timeout_
                ? failed("rank ", own, " waited ", timeout_.count(), " s for ", purpose,
                         ", and another rank never came. LAZULI_COLLECTIVE_TIMEOUT sets how long to wait")
                : failed("rank ", own, " lost touch with another during ", purpose,
                         ". That one has ended, or has stopped waiting. Gloo says: ", first_line(trouble.what()));
  }
  lock.lock();
  if (!failure_) failure_ = error;
  throw UserError(*error);
}

std::vector<std::string> GlooGroup::tell_all(const std::string& purpose) {
  std::string told;
  for (size_t i = 0; i < members_.size(); ++i) told += padded(purpose);
  std::string heard(told.size(), '\0');
  at::Tensor input = bytes_of(told);
  at::Tensor output = bytes_of(heard);
  std::vector<int64_t> even;
  gloo_->alltoall_base(output, input, even, even)->wait();
  std::vector<std::string> purposes;
  purposes.reserve(members_.size());
  for (size_t i = 0; i < members_.size(); ++i) purposes.emplace_back(heard.c_str() + i * kPurposeBytes);
  return purposes;
}

void GlooGroup::expect_same(const std::string& own, int64_t rank, const std::string& theirs) const {
  if (theirs.starts_with(kRefusal)) {
    throw failed("rank ", members_[rank], " left the group before ", own, ": ", theirs.substr(1));
  }
  if (padded(theirs) == padded(own)) return;
  throw failed("the ranks disagree. Rank ", members_[gloo_->getRank()], " came for ", own, ", and rank ",
               members_[rank], " for ", theirs);
}

void GlooGroup::agree(const std::string& purpose) {
  const std::vector<std::string> purposes = tell_all(purpose);
  for (int64_t rank = 0; rank < std::ssize(purposes); ++rank) expect_same(purpose, rank, purposes[rank]);
}

void GlooGroup::move_among_all(const ir::Collective& collective, const at::Tensor& elements) {
  at::Tensor bytes = bytes_at(elements.data_ptr(), static_cast<int64_t>(elements.nbytes()));
  if (collective.pattern == Pattern::Permute) return permute(collective.peers, bytes);
  if (collective.pattern == Pattern::Reduce) {
    std::vector values = {elements};
    gloo_->allreduce(values, {.reduceOp = combiner_for(collective.combiner).op})->wait();
  } else if (collective.pattern == Pattern::Broadcast) {
    std::vector values = {bytes};
    gloo_->broadcast(values, {.rootRank = collective.peers[0]})->wait();
  } else {
    std::string copy(bytes.const_data_ptr<uint8_t>(), bytes.const_data_ptr<uint8_t>() + bytes.numel());
    at::Tensor input = bytes_of(copy);
    std::vector<int64_t> even;
    gloo_->alltoall_base(bytes, input, even, even)->wait();
  }
}

void GlooGroup::permute(const ir::Dims& pairs, const at::Tensor& bytes) {
  const int own = gloo_->getRank();
  std::string copy(bytes.const_data_ptr<uint8_t>(), bytes.const_data_ptr<uint8_t>() + bytes.numel());
  std::memset(bytes.data_ptr(), 0, copy.size());
  std::vector sent = {bytes_of(copy)};
  std::vector received = {bytes};
  std::vector<c10::intrusive_ptr<c10d::Work>> works;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const auto source = static_cast<int>(pairs[i]);
    const auto target = static_cast<int>(pairs[i + 1]);
    if (source == own && target == own) {
      std::ranges::copy(copy, bytes.data_ptr<uint8_t>());
    } else if (source == own) {
      works.push_back(gloo_->send(sent, target, kPermuteTag));
    } else if (target == own) {
      works.push_back(gloo_->recv(received, source, kPermuteTag));
    }
  }
  for (const auto& work : works) work->wait();
}

}  // namespace lazuli::distributed
