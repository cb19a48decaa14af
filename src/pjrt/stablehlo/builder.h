// A small typed builder of StableHLO text. Each function is one StableHLO op, with StableHLO's meaning.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/attributes.h"

namespace lazuli::pjrt::stablehlo {

using ir::Dims;
using ir::DType;

class Function;

struct Tensor {
  Function* function = nullptr;
  int64_t id = 0;
  ir::Type type;
  bool is_complex = false;  // Then `type` is that of each part. Only `fft` makes or takes such a tensor.

  DType dtype() const { return type.dtype; }
  const Dims& dims() const { return type.dims; }
  int64_t dim(int64_t axis) const { return type.dims.at(axis); }
  int64_t rank() const { return type.rank(); }
};

// The body of a reduction or a scatter, from two elements to one.
using Combiner = std::function<Tensor(const Tensor&, const Tensor&)>;

// A module's one function. Its ops are written in MLIR's generic form, which changes least between releases.
class Function {
 public:
  struct Attribute {
    std::string_view name;
    std::string value;
  };

  // If `successor` is given, that result may be built in the argument's memory.
  Tensor argument(const ir::Type& type, std::optional<int64_t> successor = std::nullopt);
  // `op` has its dialect, as in "stablehlo.add". `body` becomes the op's region.
  Tensor add(std::string_view op, const ir::Type& type, const std::vector<Tensor>& operands,
             const std::vector<Attribute>& attributes = {}, const Combiner& body = nullptr);
  // The same with any number of results. The region has two arguments for each, and `body` gets the first two.
  std::vector<Tensor> add_several(std::string_view op, const std::vector<ir::Type>& types,
                                  const std::vector<Tensor>& operands, const std::vector<Attribute>& attributes = {},
                                  const Combiner& body = nullptr);
  // For an op whose result is complex.
  Tensor add_complex(std::string_view op, const ir::Type& parts, const std::vector<Tensor>& operands,
                     const std::vector<Attribute>& attributes = {});
  std::string module(const std::vector<Tensor>& results) const;

 private:
  void write(std::string_view op, const std::vector<Tensor>& results, const std::vector<Tensor>& operands,
             const std::string& regions, const std::vector<Attribute>& attributes);
  std::string region(const Combiner& body, const std::vector<ir::Type>& types);

  int64_t next_id_ = 0;
  std::vector<std::string> arguments_;
  std::string lines_;
};

Tensor constant(Function& function, const ir::Type& type, ir::Literal value);
Tensor full_like(const Tensor& like, ir::Literal value);
Tensor iota(Function& function, const ir::Type& type, int64_t axis);

// `op` is a name of the StableHLO dialect. The result has the type of the last operand.
Tensor map(std::string_view op, const std::vector<Tensor>& operands);
Tensor convert(const Tensor& x, DType dtype);
Tensor bitcast(const Tensor& x, DType dtype);
// `direction` is EQ, NE, LT or LE.
Tensor compare(std::string_view direction, const Tensor& x, const Tensor& y);
Tensor optimization_barrier(const Tensor& x, const Tensor& after);

// `dims` with `value` along `axis`.
Dims with(Dims dims, int64_t axis, int64_t value);
// The region of `x` that starts at `start` and moves by `step` along `axis`.
ir::Region along(const Tensor& x, int64_t axis, int64_t start, int64_t step = 1);

Tensor broadcast(const Tensor& x, const Dims& dims, const Dims& axes);
Tensor reshape(const Tensor& x, const Dims& dims);
Tensor transpose(const Tensor& x, const Dims& permutation);
Tensor reverse(const Tensor& x, const Dims& axes);
Tensor slice(const Tensor& x, const ir::Region& region, const Dims& dims);
// What `region` puts outside `dims`, at either end, is cut off.
Tensor pad(const Tensor& x, const Tensor& fill, const ir::Region& region, const Dims& dims);
Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis);
Tensor update_slice(const Tensor& base, const Tensor& update, const Dims& start);

// Which of an operand's axes a gather or a scatter addresses. The others are taken whole, and follow the indices' axes.
struct Addressing {
  Dims indexed;        // By the entries along the last axis of the indices.
  Dims batch;          // By the position along...
  Dims indices_batch;  // ...these axes of the indices.
};

Tensor gather(const Tensor& x, const Tensor& indices, const Addressing& addressing);
// Drops an update whose index is out of range, and applies the rest in any order.
Tensor scatter(const Tensor& base, const Tensor& indices, const Tensor& updates, const Addressing& addressing,
               const Combiner& combiner);

Tensor reduce(const Tensor& x, const Tensor& identity, const Dims& axes, const Combiner& combiner);
// Each list has an entry for every axis of `x`. An empty `padding_low` is all zeros.
Tensor reduce_window(const Tensor& x, const Tensor& identity, const Dims& size, const Dims& stride,
                     const Dims& dilation, const Combiner& combiner, const Dims& padding_low = {});
// `values` in the rising order of `keys`, and equal keys in the order that they had.
Tensor sort_by_key(const Tensor& keys, const Tensor& values, int64_t axis);
// Along the last axis of a matrix, which is given and returned as its real part and then any imaginary one.
// `kind` is "FFT", "RFFT" or "IRFFT", and `length` that of the longer side.
std::vector<Tensor> fft(std::string_view kind, const std::vector<Tensor>& parts, int64_t length);

// These are among `ranks` replicas.
Tensor replica_id(Function& function);
Tensor all_reduce(const Tensor& x, int64_t ranks, const Combiner& combiner);
// Splits and joins the first axis.
Tensor all_to_all(const Tensor& x, int64_t ranks);
Tensor collective_permute(const Tensor& x, const Dims& pairs);

Tensor dot(const Tensor& lhs, const Tensor& rhs, const ir::Contraction& contraction, const ir::Type& type,
           ir::Precision precision);

// All three arrays have their spatial axes last.
struct Sliding {
  std::string_view input_axes;   // The two leading axes, as in "b, f" for batch and features.
  std::string_view kernel_axes;  // As in "o, i" for output and input features.
  std::string_view output_axes;
  Dims stride;
  Dims padding_low;
  Dims padding_high;
  Dims input_dilation;
  Dims kernel_dilation;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};

Tensor convolution(const Tensor& input, const Tensor& kernel, const Sliding& sliding, const Dims& dims,
                   ir::Precision precision);

}  // namespace lazuli::pjrt::stablehlo
