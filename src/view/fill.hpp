// A recompute in a user's session: for CREATE, for REFRESH, or for the writer under an immediate view.
#pragma once

#include "catalog/tables/progress.hpp"
#include "view/lifecycle.hpp"

namespace kept::view {

// That of the active snapshot, with what this transaction has written so far.
VersionPtr versionOfFill();

// Answers whether it was already.
bool markPopulated(Oid view);

// Makes the rows equal to the query, and `progress` fit for the worker to go on from. The caller holds
// ExclusiveLock on the view, and saves the progress.
void fill(Oid view, const catalog::Declaration& declaration, catalog::Progress& progress, Refresh kind);

// The same from a source's rows and states. Answers whether they would serve.
bool fillBy(replace::Preparation& preparation, Oid view, const catalog::Declaration& declaration,
            catalog::Progress& progress);

}  // namespace kept::view
