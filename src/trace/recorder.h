// Reads and writes storages through views, putting on the tape whatever movement that takes.
#pragma once

#include "ir/attributes.h"
#include "trace/contents.h"
#include "trace/journal.h"
#include "trace/tape.h"

namespace lazuli::trace {

class Recorder {
 public:
  Recorder(Tape& tape, Journal& journal);

  // `contents` must admit the view's element type.
  ValuePtr read(Contents& contents, const ViewRef& view);
  // The piece's view must be nested. Unless it covers the storage, `contents` must admit its element type.
  void write(Contents& contents, Piece piece);

  // `value`, which has the sizes and element type of `from`, converted and broadcast to those of `to`.
  ValuePtr fit(ValuePtr value, const ViewRef& from, const ViewRef& to);
  // `ir::exchange` of `value`, which has this type.
  ValuePtr exchange(ValuePtr value, const ir::Type& type, const ir::Collective& collective);

 private:
  enum class Move : uint8_t { Zeros, ReadRegular, ReadAny, Write, Fit };

  // Null if there is no such move between the views.
  const FragmentPtr& fragment(Move move, const ViewRef& from, const ViewRef& to);
  // Leaves one piece, which covers the storage.
  void merge_pieces(Contents& contents);

  Tape& tape_;
  Journal& journal_;
  Memo<FragmentPtr> moves_;
  Key key_;
};

}  // namespace lazuli::trace
