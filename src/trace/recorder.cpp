#include "trace/recorder.h"

#include <array>
#include <ranges>

#include "ir/build.h"
#include "trace/movement.h"

namespace lazuli::trace {
namespace {

constexpr size_t kMovesKept = 1 << 14;
// Each read and write scans the pieces.
constexpr size_t kMostPieces = 16;
// Starts the key of an exchange.
constexpr int64_t kNoMove = -1;

}  // namespace

Recorder::Recorder(Tape& tape, Journal& journal) : tape_(tape), journal_(journal), moves_(kMovesKept) {}

const FragmentPtr& Recorder::fragment(Move move, const ViewRef& from, const ViewRef& to) {
  key_.assign({static_cast<int64_t>(move)});
  from.append_to(key_);
  to.append_to(key_);
  return moves_.get(key_, [&]() -> FragmentPtr {
    ir::Graph graph;
    const ir::Value value = ir::parameter(graph, 0, from.type());
    switch (move) {
      case Move::Zeros: return fragment_of(ir::constant(graph, to.type(), int64_t{0}));
      case Move::ReadRegular: {
        const auto part = read_regular(value, from, to);
        return part ? fragment_of(*part) : nullptr;
      }
      case Move::ReadAny: return fragment_of(read_any(value, from, to));
      case Move::Write: return fragment_of(write_any(value, from, ir::parameter(graph, 1, to.type()), to));
      case Move::Fit: return fragment_of(ir::broadcast_to(ir::convert(value, to.dtype), to.type().dims));
    }
    return nullptr;
  });
}

ValuePtr Recorder::read(Contents& contents, const ViewRef& view) {
  for (const Piece& piece : contents.pieces | std::views::reverse) {
    if (*piece.view == view) return piece.value;
    if (piece.view->is_apart_from(view)) continue;
    if (const auto& part = fragment(Move::ReadRegular, *piece.view, view)) return tape_.record(part, {&piece.value, 1});
    merge_pieces(contents);
    const Piece& whole = contents.pieces[0];
    return tape_.record(fragment(Move::ReadAny, *whole.view, view), {&whole.value, 1});
  }
  return tape_.record(fragment(Move::Zeros, view, view), {});
}

void Recorder::write(Contents& contents, Piece piece) {
  const bool covers = piece.view->covers(contents.bytes);
  if (!covers && contents.pieces.size() >= kMostPieces) merge_pieces(contents);
  // No failure can undo a ready value that replaces everything, so what it replaces is freed at once.
  if (!covers || piece.value->is_pending()) journal_.note(contents, tape_);
  if (covers) {
    contents.pieces.clear();
    contents.shape = piece.view;
  } else {
    std::erase_if(contents.pieces, [&](const Piece& old) { return *old.view == *piece.view; });
  }
  contents.pieces.push_back(std::move(piece));
}

ValuePtr Recorder::fit(ValuePtr value, const ViewRef& from, const ViewRef& to) {
  return tape_.record(fragment(Move::Fit, {from.dtype, from.sizes}, {to.dtype, to.sizes}), {&value, 1});
}

ValuePtr Recorder::exchange(ValuePtr value, const ir::Type& type, const ir::Collective& collective) {
  key_.assign({kNoMove, static_cast<int64_t>(type.dtype), type.rank()});
  for (const ir::Dims& list : ir::join(std::vector{type.dims}, collective.lists())) {
    key_.insert(key_.end(), list.begin(), list.end());
  }
  const FragmentPtr& fragment = moves_.get(key_, [&] {
    ir::Graph graph;
    graph.origin = "exchange";
    return fragment_of(ir::exchange(ir::parameter(graph, 0, type), collective));
  });
  return tape_.record(fragment, {&value, 1});
}

void Recorder::merge_pieces(Contents& contents) {
  std::span<const Piece> writes = contents.pieces;
  Piece whole = writes[0];
  if (whole.view->covers(contents.bytes)) {
    writes = writes.subspan(1);
    if (writes.empty()) return;
  } else {
    whole.view = contents.whole(whole.view->dtype);
    whole.value = tape_.record(fragment(Move::Zeros, *whole.view, *whole.view), {});
  }
  for (const Piece& write : writes) {
    const FragmentPtr& update = fragment(Move::Write, *whole.view, *write.view);
    const std::array operands{whole.value, write.value};
    // An update of every element does not take the old value.
    whole.value = tape_.record(update, std::span(operands).last(update->parameters.size()));
  }
  journal_.note(contents, tape_);
  contents.pieces = {std::move(whole)};
}

}  // namespace lazuli::trace
