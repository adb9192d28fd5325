// A view takes over the rows, states and version of an heir: its replacement, or else a stand-in. All that
// grows with the rows which stay the same is done first, while the view is still being maintained.
#pragma once

#include "maintain/update/row_difference.hpp"
#include "maintain/update/stand_in.hpp"

namespace kept::maintain {

// What the view is to become.
struct Successor {
  const Query* query;  // as the view's rule will hold it
  catalog::Declaration declaration;
  store::ColumnTypes columns;
};

class Succession {
 public:
  // Waits for the replacement, if there is one, to catch up. So it comes before any lock on the views.
  Succession(Oid target, Oid replacement);

  // Compares the view with its heir. The caller has locked the views against DDL.
  void prepare(const Successor& successor);
  // Locks the views in `mode`, and makes the comparison current.
  void lock(const Successor& successor, int mode);

  // Like a recompute of the target, whose new program is given. Nothing if the query must be computed
  // after all. Otherwise the replacement may be left without states, and must be dropped.
  std::optional<Update> takeOver(Program& program, Progress& progress);

 private:
  void findHeir(const Successor& successor);
  [[nodiscard]] bool replacementServes(const partitions::Layout& layout) const;
  [[nodiscard]] bool replacementIsKept() const;
  [[nodiscard]] bool targetStandsStill() const;
  void catchUpHeir();
  void narrowTheGap();
  [[nodiscard]] Progress progressOfHeir() const;
  void adoptStatistics(const Program& program);

  Oid target_;
  Oid replacement_;
  bool amid_write_;
  bool replacement_caught_up_ = false;
  std::optional<Checkpoint> checkpoint_;

  catalog::Maintain maintain_before_ = catalog::Maintain::Async;
  Progress before_;
  bool redefined_ = false;  // since its rows were last written; asked only if it uses row types
  std::unique_ptr<Program> next_;
  std::optional<StandIn> stand_in_;
  std::optional<partitions::Measurement> measurement_;  // if the target's statistics will not do
  std::optional<RowDifference> difference_;             // none if there is no heir
};

}  // namespace kept::maintain
