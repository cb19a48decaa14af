#include "helpers/random_graph.h"

#include <algorithm>

#include "ir/verify.h"

namespace lazuli::testing {
namespace {

using ir::Dims;
using ir::DType;
using ir::Op;
using ir::Value;

constexpr int64_t kMostElements = 20000;

class Generator {
 public:
  explicit Generator(Case& test) : test_(test) {}

  void run(int operations) {
    dtype_ = one_of<DType>({DType::F32, DType::F32, DType::F32, DType::F32, DType::F64, DType::I32, DType::I64});
    pool_.push_back(input(any_dims()));
    while (std::ssize(pool_) <= operations) {
      // Recent values are likelier, which makes chains.
      const Value x = below(3) > 0 ? pool_.back() : one_of(pool_);
      const Value result = below(3) == 0 ? pointwise(x) : below(2) == 0 ? moved(x) : heavy(x);
      if (result.elements() <= kMostElements && result.rank() <= 6) pool_.push_back(result);
    }
    std::vector<Value> free_inputs = inputs_;
    for (const Value value : pool_) {
      if (value != pool_.back() && below(5) > 0) continue;
      const auto old = std::ranges::find(free_inputs, value.type(), &Value::type);
      if (old == free_inputs.end() || below(4) == 0) {
        test_.output(value);
      } else {
        test_.replace(*old, value);
        free_inputs.erase(old);
      }
    }
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(test_.random() % count); }

  template <typename T>
  T one_of(const std::vector<T>& items) {
    return items[below(std::ssize(items))];
  }

  Dims shuffled(Dims dims) {
    std::ranges::shuffle(dims, test_.random);
    return dims;
  }

  Dims some_axes(int64_t rank, int64_t least = 0) {
    Dims axes = shuffled(ir::sequence(rank));
    axes.resize(std::min(rank, std::max(least, below(rank + 1))));
    return axes;
  }

  int64_t extent() { return below(150) == 0 ? 0 : one_of<int64_t>({1, 2, 2, 3, 4, 5, 6, 8, 12, 16, 17, 32, 40, 70}); }

  Dims any_dims() {
    Dims dims(1 + below(4));
    do {
      for (int64_t& dim : dims) dim = extent();
    } while (ir::product(dims) > kMostElements);
    return below(12) == 0 ? one_of<Dims>({{9973}, {601, 19}, {3, 6000}, {1024, 16}}) : dims;
  }

  Value input(const Dims& dims) {
    const Dims order = ir::sequence(std::ssize(dims));
    return inputs_.emplace_back(test_.input(dims, dtype_, below(2) == 0 ? order : shuffled(order)));
  }

  // A value of that shape: an old one if there is any, or a new one, perhaps broadcast.
  Value partner(const Dims& dims) {
    std::vector<Value> fitting = ir::join(pool_, inputs_);
    std::erase_if(fitting, [&](Value value) { return value.dims() != dims; });
    if (!fitting.empty() && below(3) > 0) return one_of(fitting);
    if (below(8) == 0) return broadcast_to(convert(test_.number(static_cast<double>(below(4))), dtype_), dims);
    if (below(2) == 0 && ir::product(dims) <= kMostElements) return input(dims);
    Dims axes = some_axes(std::ssize(dims));
    std::ranges::sort(axes);
    while (ir::product(ir::pick(dims, axes)) > kMostElements) axes.pop_back();
    return broadcast(input(ir::pick(dims, axes)), dims, axes);
  }

  // Back into a small range, without the loss of information that clamping would bring.
  Value tamed(Value x) {
    const Value whole = convert(x, DType::I32);
    return convert((whole & full_like(whole, int64_t{15})) - full_like(whole, int64_t{8}), dtype_);
  }

  Value pointwise(Value x) {
    const Value y = partner(x.dims());
    switch (below(6)) {
      case 0: return tamed(x * y);
      case 1: return select(binary(Op::Less, x, y), x, partner(x.dims()));
      case 2: return binary(one_of<Op>({Op::Max, Op::Min}), x, y);
      case 3:
        return x.rank() == 0 ? -x
                             : tamed(x + convert(iota(test_.graph, {DType::I32, x.dims()}, below(x.rank())), dtype_));
      default: return binary(Op::Max, binary(Op::Min, x - y, full_like(x, 9.0)), full_like(x, -9.0));
    }
  }

  // A random part of a shape.
  std::pair<ir::Region, Dims> region_in(const Dims& whole) {
    ir::Region region{Dims(whole.size(), 0), Dims(whole.size(), 1)};
    Dims dims = whole;
    for (const int64_t axis : some_axes(std::ssize(whole))) {
      if (whole[axis] == 0) continue;
      region.start[axis] = below(whole[axis]) / 2;
      region.step[axis] = one_of<int64_t>({1, 1, 2, 3});
      const int64_t most = (whole[axis] - 1 - region.start[axis]) / region.step[axis] + 1;
      dims[axis] = most - below(most) / 2;
    }
    return {region, dims};
  }

  Dims refactored(int64_t elements) {
    Dims dims;
    for (int64_t rank = below(4); rank > 0 && elements > 0; --rank) {
      const int64_t factor = std::gcd(elements, one_of<int64_t>({1, 2, 3, 4, 6, 10, 16, 48}));
      dims.push_back(factor);
      elements /= factor;
    }
    dims.push_back(elements);
    return shuffled(dims);
  }

  ir::Windows windows_on(const Dims& axes) {
    ir::Windows windows{axes};
    for (size_t i = 0; i < axes.size(); ++i) {
      windows.size.push_back(1 + below(4));
      windows.stride.push_back(1 + below(3));
      windows.dilation.push_back(below(4) == 0 ? 2 : 1);
      windows.padding.push_back(below(3));
    }
    return windows;
  }

  std::vector<Value> indices(const Dims& source, const Dims& axes, const Dims& dims) {
    std::vector<Value> result;
    for (const int64_t axis : axes) {
      const bool counts = !dims.empty() && below(3) == 0;
      const Value raw =
          counts ? iota(test_.graph, {DType::I64, dims}, below(std::ssize(dims))) : convert(partner(dims), DType::I64);
      result.push_back(below(2) == 0 ? raw : raw + full_like(raw, source[axis] / 2));
    }
    return result;
  }

  Value moved(Value x) {
    const int64_t rank = x.rank();
    switch (below(9)) {
      case 0: return transpose(x, shuffled(ir::sequence(rank)));
      case 1:
      case 2: return reshape(x, refactored(x.elements()));
      case 3: return reverse(x, some_axes(rank));
      case 4: {
        const auto [region, dims] = region_in(x.dims());
        return slice(x, region, dims);
      }
      case 5: {
        const auto [region, dims] = region_in(x.dims());
        const Value update = below(2) == 0 ? partner(dims) : -slice(x, {Dims(rank, 0), Dims(rank, 1)}, dims);
        return below(3) == 0 ? pad(update, partner({}), region, x.dims()) : update_slice(x, update, region);
      }
      case 6: {
        Dims dims = x.dims();
        const int64_t axis = below(rank + 1);
        dims.insert(dims.begin() + axis, extent());
        return broadcast(x, dims, ir::other_axes(rank + 1, {axis}));
      }
      default: {
        if (rank == 0) return x;
        Dims dims = x.dims();
        const int64_t axis = below(rank);
        dims[axis] = extent();
        return below(2) == 0 ? ir::concatenate({x, partner(dims)}, axis)
                             : ir::concatenate({partner(dims), x, -x}, axis);
      }
    }
  }

  Value heavy(Value x) {
    if (x.rank() == 0) return x;
    Dims axes = some_axes(x.rank(), 1);
    switch (below(11)) {
      case 10: {
        const Value lengths = convert(partner({1 + extent()}), DType::I64);
        const Value ends = scan(Op::Add, unary(Op::Abs, lengths), 0);
        return tamed(sum_segments(x, ends - full_like(ends, below(3))));
      }
      case 0: return tamed(reduce(one_of<Op>({Op::Add, Op::Max, Op::Min}), x, x.elements() == 0 ? Dims{} : axes));
      case 1: {
        // As a normalisation does.
        const Dims kept = ir::other_axes(x.rank(), axes);
        const Value centred = x - broadcast(tamed(reduce(Op::Add, x, axes)), x.dims(), kept);
        return tamed(centred + broadcast(reduce(Op::Add, centred * centred, axes), x.dims(), kept));
      }
      case 2: return windowed(x, axes);
      case 3: return indexed(x, axes);
      case 4:
      case 5: return tamed(product(x));
      case 6: return swept(x, axes[0]);
      case 7: return below(2) == 0 ? barrier(x, one_of(pool_)) : swept(x, axes[0]);
      default: return x.rank() < 3 || x.rank() > 5 ? x : convolved(x);
    }
  }

  Value swept(Value x, int64_t axis) {
    if (below(3) == 0) {
      const int64_t count = below(2) == 0 ? x.dim(axis) : std::min(x.dim(axis), 1 + below(3));
      return tamed(argsort(convert(x, below(2) == 0 ? DType::I32 : DType::I64), axis, count));
    }
    // Products of these are exact.
    const Value signs = select(binary(Op::Less, x, partner(x.dims())), full_like(x, -1.0), full_like(x, 1.0));
    if (is_float(dtype_) && below(3) == 0) return tamed(recurrence(signs, x, axis));
    const Op combiner = one_of<Op>({Op::Add, Op::Mul, Op::Max, Op::Min});
    return tamed(scan(combiner, combiner == Op::Mul ? signs : x, axis));
  }

  Value windowed(Value x, Dims axes) {
    axes.resize(std::min<size_t>(axes.size(), 2));
    const ir::Windows windows = windows_on(axes);
    Dims counts;
    for (size_t i = 0; i < axes.size(); ++i) counts.push_back(1 + x.dim(axes[i]) / windows.stride[i] * below(4) / 3);
    const Value taps = window(x, test_.scalar(static_cast<double>(below(2)), dtype_), windows, counts);
    if (below(3) == 0) return taps;
    if (below(2) == 0) return reduce(Op::Max, taps, ir::sequence(std::ssize(axes), x.rank()));
    return tamed(fold(taps * partner(taps.dims()), windows, ir::pick(x.dims(), axes)));
  }

  Value indexed(Value x, const Dims& axes) {
    if (x.elements() == 0) return x;
    Dims dims(below(3));
    for (int64_t& dim : dims) dim = 1 + below(9);
    const std::vector<Value> where = indices(x.dims(), axes, dims);
    if (below(2) == 0) return gather(x, axes, where);
    const Value updates = partner(ir::indexed_dims(x.dims(), axes, dims));
    return tamed(scatter(one_of<Op>({Op::Add, Op::Max, Op::Copy}), x, axes, where, updates));
  }

  Value product(Value x) {
    const Dims shared = some_axes(x.rank(), 1);
    const Dims dims = ir::join(ir::pick(x.dims(), shared), Dims(below(3), one_of<int64_t>({1, 3, 7, 33, 64})));
    const Dims order = shuffled(ir::sequence(std::ssize(dims)));
    const Dims places = ir::inverse_permutation(order);
    const int64_t batch = below(2) * below(std::ssize(shared) + 1);
    const Dims first = ir::sequence(batch);
    const Dims rest = ir::sequence(std::ssize(shared) - batch, batch);
    const Value y = partner(ir::pick(dims, order));
    return dot(x, y,
               {ir::pick(shared, first), ir::pick(places, first), ir::pick(shared, rest), ir::pick(places, rest)});
  }

  Value convolved(Value x) {
    if (x.elements() == 0) return x;
    const ir::Windows windows = windows_on(ir::sequence(x.rank() - 2, 2));
    const int64_t groups = one_of<int64_t>({1, 1, std::gcd<int64_t>(x.dim(1), 2), x.dim(1)});
    ir::Convolution convolution{windows.stride, windows.padding, windows.dilation, groups};
    if (below(2) == 0) convolution.stride = Dims(x.rank() - 2, 1);
    for (int64_t i = 0; i < x.rank() - 2; ++i) {
      const int64_t missing = windows.dilation[i] * (windows.size[i] - 1) + 1 - x.dim(i + 2);
      convolution.padding[i] = std::max(convolution.padding[i], (missing + 1) / 2);
    }
    // No multiple of 16, which would allow Winograd's method: that is not exact.
    const Dims channels = {groups * one_of<int64_t>({1, 5, 24, 36}), x.dim(1) / groups};
    const Value weight = partner(ir::join(channels, windows.size));
    const Value result = tamed(conv(x, weight, convolution));
    if (result.elements() > kMostElements || below(3) == 0) return result;
    return tamed(below(2) == 0 ? conv_input_grad(result, weight, x.dims(), convolution)
                               : conv_weight_grad(result, x, weight.dims(), convolution));
  }

  Case& test_;
  DType dtype_ = DType::F32;
  std::vector<Value> pool_;
  std::vector<Value> inputs_;
};

}  // namespace

void fill_randomly(Case& test, int operations) { Generator(test).run(operations); }

void expect_random_graphs_right(backend::Device& device, uint64_t first, uint64_t count) {
  if (GTEST_FLAG_GET(shuffle)) first += 1000 * static_cast<uint64_t>(::testing::UnitTest::GetInstance()->random_seed());
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Case test(seed);
    fill_randomly(test, 2 + static_cast<int>(seed % 11));
    SCOPED_TRACE(concat("seed ", seed, "\n", to_string(test.graph)));
    ASSERT_NO_THROW(expect_same_results(test, 0, device));
    if (::testing::Test::HasFailure()) return;
  }
}

}  // namespace lazuli::testing
