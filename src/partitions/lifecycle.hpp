// What partitions need from a fill, and from the end of a view's rows.
#pragma once

#include <memory>

#include "catalog/declaration.hpp"
#include "feed/version.hpp"

namespace kept::partitions {

// Surrounds a computation of all of a view's rows, as its owner and under the active snapshot. The
// sources are surveyed first, since a foreign one may change while it is read.
class FullRefresh {
 public:
  FullRefresh(Oid view, const catalog::Declaration& declaration);
  ~FullRefresh();
  FullRefresh(const FullRefresh&) = delete;
  FullRefresh& operator=(const FullRefresh&) = delete;

  // With no version, every target is stale.
  void finish(const feed::VersionPtr& version);

 private:
  struct Surveyed;
  Oid view_;
  std::unique_ptr<Surveyed> surveyed_;  // for a 'manual' view
};

// When the view is emptied, dropped or no longer kept.
void forgetView(Oid view);

}  // namespace kept::partitions
