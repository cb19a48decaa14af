#include "pjrt/stablehlo/builder.h"

#include <algorithm>
#include <iomanip>
#include <utility>

#include "ir/verify.h"

namespace lazuli::pjrt::stablehlo {
namespace {

using std::to_string;

template <typename Items, typename Format>
std::string listed(const Items& items, const Format& format) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(format(item));
  return text;
}

std::string listed(const Dims& numbers) {
  return listed(numbers, [](int64_t number) { return to_string(number); });
}

std::string type_text(const ir::Type& type, bool is_complex = false) {
  std::string text = "tensor<";
  for (const int64_t dim : type.dims) text += to_string(dim) + "x";
  if (is_complex) return concat(text, "complex<", name(type.dtype), ">>");
  if (type.dtype == DType::Bool) return text + "i1>";
  if (is_float(type.dtype)) return text.append(name(type.dtype)) + ">";
  return text + (is_signed_integer(type.dtype) ? "i" : "ui") + to_string(8 * byte_size(type.dtype)) + ">";
}

std::string type_of(const Tensor& tensor) { return type_text(tensor.type, tensor.is_complex); }
std::string name_of(const Tensor& tensor) { return "%v" + to_string(tensor.id); }

std::string integer(int64_t value) { return to_string(value) + " : i64"; }
std::string array(const Dims& values) { return values.empty() ? "array<i64>" : "array<i64: " + listed(values) + ">"; }

// A structured attribute whose fields are lists of axes. The parser takes an absent list for an empty one.
std::string axis_lists(std::string_view kind, std::vector<std::pair<std::string_view, Dims>> fields,
                       const std::string& tail = "") {
  std::erase_if(fields, [](const auto& field) { return field.second.empty(); });
  const auto format = [](const auto& field) { return concat(field.first, " = ", ir::to_string(field.second)); };
  return concat("#stablehlo.", kind, "<", listed(fields, format), tail, ">");
}

Function::Attribute precision_config(ir::Precision precision) {
  constexpr const char* kNames[] = {"DEFAULT", "HIGH", "HIGHEST"};
  const std::string each = concat("#stablehlo<precision ", kNames[static_cast<int>(precision)], ">");
  return {"precision_config", concat("[", each, ", ", each, "]")};
}

// `entries` are in row-major order.
std::string table(const Dims& entries, int64_t columns) {
  const int64_t rows = std::ssize(entries) / columns;
  const auto row = [&](int64_t i) { return ir::to_string(ir::pick(entries, ir::sequence(columns, i * columns))); };
  return concat("dense<[", listed(ir::sequence(rows), row), "]> : tensor<", rows, "x", columns, "xi64>");
}

Function::Attribute padding(const Dims& low, const Dims& high) {
  Dims margins;
  for (size_t axis = 0; axis < low.size(); ++axis) margins = ir::join(margins, {low[axis], high[axis]});
  return {"padding", table(margins, 2)};
}

// Floats are written by their bits, which is exact and covers infinities and NaN.
std::string literal_text(DType dtype, ir::Literal value) {
  if (is_float(dtype)) {
    const double number = std::visit([](auto x) { return static_cast<double>(x); }, value);
    const uint64_t bits =
        dtype == DType::F64 ? std::bit_cast<uint64_t>(number) : std::bit_cast<uint32_t>(static_cast<float>(number));
    return concat("0x", std::hex, std::uppercase, bits);
  }
  const int64_t number = std::get<int64_t>(value);
  if (dtype == DType::Bool) return number != 0 ? "true" : "false";
  return is_signed_integer(dtype) ? to_string(number) : to_string(static_cast<uint64_t>(number));
}

Tensor shaped(std::string_view op, const Dims& dims, const std::vector<Tensor>& operands,
              const std::vector<Function::Attribute>& attributes = {}, const Combiner& body = nullptr) {
  return operands[0].function->add(op, {operands[0].dtype(), dims}, operands, attributes, body);
}

Dims sorted(Dims axes) {
  std::ranges::sort(axes);
  return axes;
}

Dims whole_axes(const Tensor& x, const Addressing& addressing) {
  return ir::other_axes(x.rank(), ir::join(addressing.indexed, addressing.batch));
}

}  // namespace

Tensor Function::argument(const ir::Type& type, std::optional<int64_t> successor) {
  Tensor tensor{this, next_id_++, type};
  arguments_.push_back(name_of(tensor) + ": " + type_of(tensor));
  if (successor) arguments_.back() += concat(" {tf.aliasing_output = ", *successor, " : i32}");
  return tensor;
}

Tensor Function::add(std::string_view op, const ir::Type& type, const std::vector<Tensor>& operands,
                     const std::vector<Attribute>& attributes, const Combiner& body) {
  return add_several(op, {type}, operands, attributes, body)[0];
}

std::vector<Tensor> Function::add_several(std::string_view op, const std::vector<ir::Type>& types,
                                          const std::vector<Tensor>& operands, const std::vector<Attribute>& attributes,
                                          const Combiner& body) {
  const std::string regions = body ? region(body, types) : "";
  std::vector<Tensor> results;
  results.reserve(types.size());
  for (const ir::Type& type : types) results.push_back({this, next_id_++, type});
  write(op, results, operands, regions, attributes);
  return results;
}

Tensor Function::add_complex(std::string_view op, const ir::Type& parts, const std::vector<Tensor>& operands,
                             const std::vector<Attribute>& attributes) {
  Tensor result{this, next_id_++, parts, /*is_complex=*/true};
  write(op, {result}, operands, "", attributes);
  return result;
}

void Function::write(std::string_view op, const std::vector<Tensor>& results, const std::vector<Tensor>& operands,
                     const std::string& regions, const std::vector<Attribute>& attributes) {
  const auto format = [](const Attribute& attribute) { return std::string(attribute.name) + " = " + attribute.value; };
  lines_ +=
      concat("  ", listed(results, name_of), " = \"", op, "\"(", listed(operands, name_of), ")", regions, " {",
             listed(attributes, format), "} : (", listed(operands, type_of), ") -> (", listed(results, type_of), ")\n");
}

std::string Function::region(const Combiner& body, const std::vector<ir::Type>& types) {
  std::vector<Tensor> arguments;
  arguments.reserve(2 * types.size());
  for (size_t i = 0; i < 2 * types.size(); ++i) arguments.push_back({this, next_id_++, {types[i / 2].dtype, {}}});
  std::string outer = std::exchange(lines_, "");
  const Tensor result = body(arguments[0], arguments[1]);
  const auto declared = [](const Tensor& argument) { return name_of(argument) + ": " + type_of(argument); };
  return concat(" ({\n  ^bb0(", listed(arguments, declared), "):\n", std::exchange(lines_, std::move(outer)),
                "  \"stablehlo.return\"(", name_of(result), ") : (", type_of(result), ") -> ()\n  })");
}

std::string Function::module(const std::vector<Tensor>& results) const {
  const std::string types = listed(results, type_of);
  return concat("module @lazuli {\nfunc.func @main(", listed(arguments_, std::identity()), ") -> (", types, ") {\n",
                lines_, "  \"func.return\"(", listed(results, name_of), ") : (", types, ") -> ()\n}\n}\n");
}

Tensor constant(Function& function, const ir::Type& type, ir::Literal value) {
  const ir::Type scalar{is_half(type.dtype) ? DType::F32 : type.dtype, {}};
  const std::string text = concat("dense<", literal_text(scalar.dtype, value), "> : ", type_text(scalar));
  const Tensor element = function.add("stablehlo.constant", scalar, {}, {{"value", text}});
  return broadcast(convert(element, type.dtype), type.dims, {});
}

Tensor full_like(const Tensor& like, ir::Literal value) { return constant(*like.function, like.type, value); }

Tensor iota(Function& function, const ir::Type& type, int64_t axis) {
  return function.add("stablehlo.iota", type, {}, {{"iota_dimension", integer(axis)}});
}

Tensor map(std::string_view op, const std::vector<Tensor>& operands) {
  return operands[0].function->add(std::string("stablehlo.").append(op), operands.back().type, operands);
}

Tensor convert(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : x.function->add("stablehlo.convert", {dtype, x.dims()}, {x});
}

Tensor bitcast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : x.function->add("stablehlo.bitcast_convert", {dtype, x.dims()}, {x});
}

Tensor compare(std::string_view direction, const Tensor& x, const Tensor& y) {
  // The type is optional, but without it XLA folds a comparison of constant integers as if they had no sign.
  const char* const type = is_float(x.dtype()) ? "FLOAT" : is_signed_integer(x.dtype()) ? "SIGNED" : "UNSIGNED";
  return x.function->add("stablehlo.compare", {DType::Bool, x.dims()}, {x, y},
                         {{"compare_type", concat("#stablehlo<comparison_type ", type, ">")},
                          {"comparison_direction", concat("#stablehlo<comparison_direction ", direction, ">")}});
}

Tensor optimization_barrier(const Tensor& x, const Tensor& after) {
  return x.function->add_several("stablehlo.optimization_barrier", {x.type, after.type}, {x, after})[0];
}

Dims with(Dims dims, int64_t axis, int64_t value) {
  dims[axis] = value;
  return dims;
}

ir::Region along(const Tensor& x, int64_t axis, int64_t start, int64_t step) {
  return {with(Dims(x.rank(), 0), axis, start), with(Dims(x.rank(), 1), axis, step)};
}

Tensor broadcast(const Tensor& x, const Dims& dims, const Dims& axes) {
  return x.dims() == dims ? x
                          : shaped("stablehlo.broadcast_in_dim", dims, {x}, {{"broadcast_dimensions", array(axes)}});
}

Tensor reshape(const Tensor& x, const Dims& dims) {
  return x.dims() == dims ? x : shaped("stablehlo.reshape", dims, {x});
}

Tensor transpose(const Tensor& x, const Dims& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return shaped("stablehlo.transpose", ir::pick(x.dims(), permutation), {x}, {{"permutation", array(permutation)}});
}

Tensor reverse(const Tensor& x, const Dims& axes) {
  return shaped("stablehlo.reverse", x.dims(), {x}, {{"dimensions", array(sorted(axes))}});
}

Tensor slice(const Tensor& x, const ir::Region& region, const Dims& dims) {
  if (x.dims() == dims) return x;
  Dims limit = region.start;
  for (size_t axis = 0; axis < dims.size(); ++axis) limit[axis] += (dims[axis] - 1) * region.step[axis] + 1;
  return shaped(
      "stablehlo.slice", dims, {x},
      {{"start_indices", array(region.start)}, {"limit_indices", array(limit)}, {"strides", array(region.step)}});
}

Tensor pad(const Tensor& x, const Tensor& fill, const ir::Region& region, const Dims& dims) {
  Dims high = dims;
  Dims interior = region.step;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    high[axis] -= region.start[axis] + (x.dims()[axis] - 1) * region.step[axis] + 1;
    --interior[axis];
  }
  const Dims zeros(dims.size(), 0);
  if (region.start == zeros && high == zeros && interior == zeros) return x;
  return shaped("stablehlo.pad", dims, {x, fill},
                {{"edge_padding_low", array(region.start)},
                 {"edge_padding_high", array(high)},
                 {"interior_padding", array(interior)}});
}

Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  Dims dims = parts[0].dims();
  dims[axis] = 0;
  for (const Tensor& part : parts) dims[axis] += part.dim(axis);
  return shaped("stablehlo.concatenate", dims, parts, {{"dimension", integer(axis)}});
}

Tensor update_slice(const Tensor& base, const Tensor& update, const Dims& start) {
  std::vector<Tensor> operands = {base, update};
  for (const int64_t index : start) operands.push_back(constant(*base.function, {DType::I64, {}}, index));
  return shaped("stablehlo.dynamic_update_slice", base.dims(), operands);
}

Tensor gather(const Tensor& x, const Tensor& indices, const Addressing& addressing) {
  const int64_t last = indices.rank() - 1;
  const Dims whole = whole_axes(x, addressing);
  Dims sizes(x.rank(), 1);
  for (const int64_t axis : whole) sizes[axis] = x.dim(axis);
  const std::string numbers = axis_lists("gather",
                                         {{"offset_dims", ir::sequence(std::ssize(whole), last)},
                                          {"collapsed_slice_dims", sorted(addressing.indexed)},
                                          {"operand_batching_dims", addressing.batch},
                                          {"start_indices_batching_dims", addressing.indices_batch},
                                          {"start_index_map", addressing.indexed}},
                                         concat(", index_vector_dim = ", last));
  return shaped("stablehlo.gather", ir::join(ir::reduced_dims(indices.dims(), {last}), ir::pick(x.dims(), whole)),
                {x, indices}, {{"dimension_numbers", numbers}, {"slice_sizes", array(sizes)}});
}

Tensor scatter(const Tensor& base, const Tensor& indices, const Tensor& updates, const Addressing& addressing,
               const Combiner& combiner) {
  const int64_t last = indices.rank() - 1;
  const std::string numbers = axis_lists("scatter",
                                         {{"update_window_dims", ir::sequence(updates.rank() - last, last)},
                                          {"inserted_window_dims", sorted(addressing.indexed)},
                                          {"input_batching_dims", addressing.batch},
                                          {"scatter_indices_batching_dims", addressing.indices_batch},
                                          {"scatter_dims_to_operand_dims", addressing.indexed}},
                                         concat(", index_vector_dim = ", last));
  return shaped("stablehlo.scatter", base.dims(), {base, indices, updates}, {{"scatter_dimension_numbers", numbers}},
                combiner);
}

Tensor reduce(const Tensor& x, const Tensor& identity, const Dims& axes, const Combiner& combiner) {
  if (axes.empty()) return x;
  return shaped("stablehlo.reduce", ir::reduced_dims(x.dims(), axes), {x, identity}, {{"dimensions", array(axes)}},
                combiner);
}

Tensor reduce_window(const Tensor& x, const Tensor& identity, const Dims& size, const Dims& stride,
                     const Dims& dilation, const Combiner& combiner, const Dims& padding_low) {
  const Dims zeros(x.rank(), 0);
  const Dims& low = padding_low.empty() ? zeros : padding_low;
  Dims dims = x.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = (low[axis] + dims[axis] - (size[axis] - 1) * dilation[axis] - 1) / stride[axis] + 1;
  }
  return shaped("stablehlo.reduce_window", dims, {x, identity},
                {{"window_dimensions", array(size)},
                 {"window_strides", array(stride)},
                 {"window_dilations", array(dilation)},
                 padding(low, zeros)},
                combiner);
}

Tensor replica_id(Function& function) { return function.add("stablehlo.replica_id", {DType::U32, {}}, {}); }

Tensor all_reduce(const Tensor& x, int64_t ranks, const Combiner& combiner) {
  return shaped("stablehlo.all_reduce", x.dims(), {x}, {{"replica_groups", table(ir::sequence(ranks), ranks)}},
                combiner);
}

Tensor all_to_all(const Tensor& x, int64_t ranks) {
  return shaped("stablehlo.all_to_all", x.dims(), {x},
                {{"split_dimension", integer(0)},
                 {"concat_dimension", integer(0)},
                 {"split_count", integer(ranks)},
                 {"replica_groups", table(ir::sequence(ranks), ranks)}});
}

Tensor collective_permute(const Tensor& x, const Dims& pairs) {
  return shaped("stablehlo.collective_permute", x.dims(), {x}, {{"source_target_pairs", table(pairs, 2)}});
}

std::vector<Tensor> fft(std::string_view kind, const std::vector<Tensor>& parts, int64_t length) {
  Function& function = *parts[0].function;
  const Tensor signal = parts.size() == 1 ? parts[0] : function.add_complex("stablehlo.complex", parts[0].type, parts);
  const ir::Type type{signal.dtype(), {signal.dim(0), kind == "RFFT" ? length / 2 + 1 : length}};
  const std::vector<Function::Attribute> attributes = {{"fft_type", concat("#stablehlo<fft_type ", kind, ">")},
                                                       {"fft_length", array({length})}};
  if (kind == "IRFFT") return {function.add("stablehlo.fft", type, {signal}, attributes)};
  const Tensor spectrum = function.add_complex("stablehlo.fft", type, {signal}, attributes);
  return {function.add("stablehlo.real", type, {spectrum}), function.add("stablehlo.imag", type, {spectrum})};
}

Tensor sort_by_key(const Tensor& keys, const Tensor& values, int64_t axis) {
  const auto is_less = [](const Tensor& x, const Tensor& y) { return compare("LT", x, y); };
  return keys.function->add_several("stablehlo.sort", {keys.type, values.type}, {keys, values},
                                    {{"dimension", integer(axis)}, {"is_stable", "true"}}, is_less)[1];
}

Tensor dot(const Tensor& lhs, const Tensor& rhs, const ir::Contraction& contraction, const ir::Type& type,
           ir::Precision precision) {
  const std::string numbers = axis_lists("dot", {{"lhs_batching_dimensions", contraction.lhs_batch},
                                                 {"rhs_batching_dimensions", contraction.rhs_batch},
                                                 {"lhs_contracting_dimensions", contraction.lhs_summed},
                                                 {"rhs_contracting_dimensions", contraction.rhs_summed}});
  return lhs.function->add("stablehlo.dot_general", type, {lhs, rhs},
                           {{"dot_dimension_numbers", numbers}, precision_config(precision)});
}

Tensor convolution(const Tensor& input, const Tensor& kernel, const Sliding& sliding, const Dims& dims,
                   ir::Precision precision) {
  const Dims space = ir::sequence(input.rank() - 2);
  const auto axes = [&](std::string_view leading) { return concat("[", leading, ", ", listed(space), "]"); };
  return shaped("stablehlo.convolution", dims, {input, kernel},
                {{"dimension_numbers", concat("#stablehlo.conv<", axes(sliding.input_axes), "x",
                                              axes(sliding.kernel_axes), "->", axes(sliding.output_axes), ">")},
                 {"window_strides", array(sliding.stride)},
                 padding(sliding.padding_low, sliding.padding_high),
                 {"lhs_dilation", array(sliding.input_dilation)},
                 {"rhs_dilation", array(sliding.kernel_dilation)},
                 {"feature_group_count", integer(sliding.feature_groups)},
                 {"batch_group_count", integer(sliding.batch_groups)},
                 precision_config(precision)});
}

}  // namespace lazuli::pjrt::stablehlo
