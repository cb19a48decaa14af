"""Faults to plant in a copy of the source, which the fuzzer must then catch."""

from dataclasses import dataclass


@dataclass
class Plant:
    name: str
    path: str
    old: str
    new: str

    def apply(self, text):
        if text.count(self.old) != 1:
            raise ValueError(f"The plant '{self.name}' needs {self.path} to hold, once: {self.old}")
        return text.replace(self.old, self.new)


PLANTS = [
    Plant(
        "fusion: a value is read from its own kernel at another index",
        "src/cpu/plan/nest.cpp",
        " || exprs[found->offset].affine != offset",
        "",
    ),
    Plant(
        "fusion: an epilogue reads its product outside the tile",
        "src/cpu/plan/nest.cpp",
        "if (id == product_) failed_ |= offset != nest_.position();",
        "",
    ),
    Plant(
        "fusion: an update joins the kernel that copies its base",
        "src/cpu/plan/fusion.cpp",
        " && *candidate > after",
        "",
    ),
    Plant(
        "donation: an input that a clone still holds is donated",
        "src/trace/journal.cpp",
        "input.use_count() > 1 || ",
        "",
    ),
    Plant(
        "donation: a buffer is overwritten in another order than it is read",
        "src/cpu/plan/memory_plan.cpp",
        " && access->second.offset == member->offset",
        "",
    ),
    Plant(
        "donation: an input is overwritten before the step's checks",
        "src/cpu/plan/memory_plan.cpp",
        " || std::cmp_less(step, fused_.settled_after)",
        "",
    ),
    Plant(
        "views: two that share only one element count as apart",
        "src/trace/view.cpp",
        "other.end() <= offset",
        "other.end() - 1 <= offset",
    ),
    Plant(
        "views: two that differ only in strides count as equal",
        "src/trace/view.cpp",
        " || (sizes[axis] != 1 && strides[axis] != other.strides[axis])",
        "",
    ),
    Plant(
        "views: a run that starts inside a row is taken for whole rows",
        "src/trace/movement.cpp",
        "axis.start >= step || ",
        "",
    ),
]

# These change no result, so only fenced memory shows them.
SANITIZED_PLANTS = [
    Plant(
        "guards: a vector's tail is loaded with no mask",
        "src/cpu/codegen/access.cpp",
        "function.load(access.type, access.start, access.mask)",
        "function.load(access.type, access.start, {})",
    ),
]
