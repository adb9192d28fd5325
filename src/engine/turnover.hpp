// A partition or child that joins or leaves a source is a change of that source like any other. With B the
// leaves that the view's rows were computed from, and X' a leaf's rows under the present snapshot:
//
//   Δsource = the writes to B  +  X' of each leaf that joined  −  X' of each leaf that left.
//
// So it does not matter when the DDL committed. A leaf that joined needs no history. The writes to one that
// left count also after it left, as they turn X' back into the rows that the view has.
#pragma once

#include "catalog/tables/progress.hpp"
#include "engine/engine.hpp"

namespace kept::engine {

struct Turnover {
  struct Move {
    Oid source;
    Leaf leaf;
    delta::Weight weight;  // of its rows; 0 if it has left and joined again

    [[nodiscard]] bool concerns(const Source& other) const {
      return other.with_children && other.relation == source;
    }
  };

  std::vector<Source> before;  // the program's sources, with the leaves that the view has
  std::vector<Move> moves{};

  [[nodiscard]] std::vector<Oid> movedLeaves() const;
};

// Nothing if more than the members has changed, or if a leaf that left has since been rewritten or dropped.
// It locks those, and holds until DDL touches one. The caller answers for the rows of `dropped`.
std::optional<Turnover> turnoverSince(const Program& program, const catalog::Progress& progress,
                                      const std::set<Oid>& dropped = {});

// True only if no snapshot sees a row. The leaf must be locked. False if it was dropped before that.
bool isEmptyLeaf(Oid leaf);
// Under the active snapshot. The attributes are its source's.
void readLeaf(const Leaf& leaf, const std::vector<int>& attributes, delta::Weight weight, delta::Sink sink);

// The equation above. With no turnover it is just the writes.
class TurnoverChanges final : public SourceChanges {
 public:
  TurnoverChanges(const std::optional<Turnover>& turnover, SourceChanges& writes)
      : turnover_(turnover), writes_(writes) {}

  bool changed(const Source& source) override;
  void read(const Source& source, const std::vector<int>& attributes, delta::Sink sink) override;

 private:
  const std::optional<Turnover>& turnover_;
  SourceChanges& writes_;
};

}  // namespace kept::engine
