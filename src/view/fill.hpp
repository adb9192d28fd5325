// A recompute in a user's session: for CREATE, for REFRESH, or for the writer under an immediate view.
#pragma once

#include "view/writer.hpp"

namespace kept::view {

// Answers whether it was already.
bool markPopulated(Oid view);

// The rows and states of a view's new query, which were made ready beforehand.
class PreparedRows {
 public:
  virtual ~PreparedRows() = default;

  // Writes them, for the view's new program. False if the query must be computed after all.
  virtual bool takeOver(engine::Program& program, Writer& writer) = 0;
  // Once the view has its new rows, by either way.
  virtual void finish() = 0;
};

// Makes the rows equal to the query, from `prepared` if it can, and returns the progress that it has saved.
// The caller holds ExclusiveLock on the view.
catalog::Progress fill(Oid view, const catalog::Declaration& declaration, const catalog::Progress& before,
                       Cause cause, Save save, PreparedRows* prepared = nullptr);

}  // namespace kept::view
