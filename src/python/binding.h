// What the files that make up `torch_xla._XLAC` share.
#pragma once

#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "device/tensor.h"

namespace lazuli::python {

namespace py = pybind11;

// Raises PyTorch's errors and warnings as Python's.
template <typename Function>
void define(py::module_& module, const char* name, Function function) {
  module.def(name, torch::wrap_pybind_function(std::move(function)));
}

inline const trace::Contents& contents_of(const at::Tensor& tensor) {
  TORCH_CHECK_VALUE(tensor.is_xla(), "Expected a tensor on the xla device, but got one on ", tensor.device());
  return device::contents_of(tensor.storage());
}

// All that is behind `torch_xla.debug`.
void bind_debugging(py::module_& module);
void bind_collectives(py::module_& module);

}  // namespace lazuli::python
