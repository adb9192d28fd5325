// A replacement has its rows, states and version already, and its target can take them over. All that
// grows with the rows which stay the same is done first, while both views are still being maintained.
#pragma once

#include "maintain/update/row_difference.hpp"
#include "maintain/update/update.hpp"

namespace kept::maintain {

class Succession {
 public:
  // Waits for the replacement to catch up, so it comes before any lock on the views.
  Succession(Oid target, Oid replacement);

  // Compares the views, which the caller has locked against DDL. It ends with both locked in `mode`.
  void prepare(int mode);

  // For the target's new program. False if the query must be computed instead.
  [[nodiscard]] bool serves(const Program& program) const;

  // Like a recompute of the target. The replacement is left without states, and must be dropped.
  Update takeOver(Program& program, Progress& progress);

 private:
  [[nodiscard]] bool replacementCatchesUp(bool checkpointed) const;
  [[nodiscard]] bool bothAreKept() const;
  void compare();
  void lock(int mode);

  Oid target_;
  Oid replacement_;
  catalog::Maintain maintain_;
  bool possible_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<RowDifference> difference_;
};

}  // namespace kept::maintain
