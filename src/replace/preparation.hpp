// A view takes over the rows, states and version of a source: its replacement, or else a shadow build.
//
// All that grows with the rows which stay the same is done first, while the view is still being maintained,
// and is then caught up in ever shorter passes. The last pass has the view's writers stopped by ShareLock.
// What could not be caught up is started over, or else done again there, so the exclusive lock is for the
// rows that differ.
#pragma once

#include <list>

#include "pg/locks.hpp"
#include "replace/key_prebuild.hpp"
#include "replace/row_difference.hpp"
#include "replace/shadow_build.hpp"
#include "sinks/widening.hpp"
#include "view/fill.hpp"

namespace kept::replace {

class Preparation final : public view::PreparedRows {
 public:
  // Waits for the replacement, if there is one, to catch up. So it comes before any lock on the views.
  Preparation(Oid target, Oid replacement);

  // Compares the view with its source, and ends with the views locked in the attempt's mode. The caller has
  // locked them against DDL.
  void prepareAndLock(const NewDefinition& definition, const pg::Attempt& attempt);

  // The replacement may be left without states, and must be dropped.
  bool takeOver(engine::Program& program, view::Writer& writer) override;
  // Completes the target's sinks and its keys.
  void finish() override;

 private:
  [[nodiscard]] std::unique_ptr<engine::Program> compile(const NewDefinition& definition) const;
  void prepare(const NewDefinition& definition);
  void findSource(const NewDefinition& definition);
  void prepareLocator();
  [[nodiscard]] bool replacementServes(const stats::Layout& layout) const;
  [[nodiscard]] bool replacementIsKept() const;
  void catchUp();
  void narrowTheGap();
  void finishPreparing(const NewDefinition& definition, const pg::Attempt& attempt);
  [[nodiscard]] catalog::Progress progressOfSource() const;
  void adoptStatistics(const engine::Program& program);

  Oid target_;
  Oid replacement_;
  bool replacement_caught_up_ = false;
  std::optional<catalog::Checkpoint> checkpoint_;

  catalog::Declaration before_;
  std::unique_ptr<engine::Program> next_;  // none if nothing can be prepared
  std::optional<ShadowBuild> shadow_;
  std::optional<stats::Measurement> measurement_;  // if the target's statistics will not do
  std::optional<RowDifference> difference_;        // none if there is no source
  std::list<KeyPrebuild> keys_;
  std::optional<store::Locator> outdated_locator_;
  sinks::Widening widening_;
};

}  // namespace kept::replace
