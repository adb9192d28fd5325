// A recompute in a user's session: for CREATE, for REFRESH, or for the writer under an immediate view.
#pragma once

#include "view/writer.hpp"

namespace kept::view {

// That of the active snapshot, with what this transaction has written so far.
VersionPtr versionOfFill();

// Answers whether it was already.
bool markPopulated(Oid view);

// Makes the rows equal to the query, and `progress` fit for the worker to go on from. The caller holds
// ExclusiveLock on the view, and saves the progress.
void fill(Oid view, const catalog::Declaration& declaration, catalog::Progress& progress, Cause cause);

// The rows and states of a view's new query, which were made ready beforehand.
class PreparedRows {
 public:
  virtual ~PreparedRows() = default;

  // Writes them, for the view's new program. False if the query must be computed after all.
  virtual bool takeOver(engine::Program& program, Writer& writer) = 0;
  // Once the view has its new rows, by either way.
  virtual void finish() = 0;
};

// As `fill`. Answers whether they would serve.
bool fillFrom(PreparedRows& prepared, Oid view, const catalog::Declaration& declaration,
              catalog::Progress& progress);

}  // namespace kept::view
