#include "view/failures.hpp"

#include "catalog/declaration/declaration.hpp"
#include "catalog/tables/system_table.hpp"
#include "pg/hooks/invalidation.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

namespace kept::view {
namespace {

struct Health {
  std::optional<pg::Report> error{};
  std::vector<Oid> upstream{};
};

// Whoever sets or clears an error invalidates the view's relcache entry.
pg::RelationCache<Health> known_health;
bool reads_failed_views = false;
Oid mended_view = InvalidOid;

Health readHealth(Oid view) {
  Health health;
  if (const auto progress =
          OidIsValid(catalog::systemTableOid("view_ledger")) ? catalog::readProgress(view) : std::nullopt) {
    if (progress->state == catalog::State::Error) health.error = progress->error;
    std::ranges::copy_if(progress->leaves, std::back_inserter(health.upstream), catalog::isKept);
  }

  return health;
}

}  // namespace

pg::Scoped<Oid> asMended(Oid view) { return {mended_view, view}; }

void saveFailure(Oid view, catalog::Progress& progress, const pg::Report& error) {
  progress.state = catalog::State::Error;
  progress.error = error;
  catalog::announceProgress(view, progress);
}

std::optional<Failure> failureOf(Oid view) {
  std::vector<Oid> unvisited{view};
  for (std::size_t i = 0; i < unvisited.size(); ++i) {
    const Health health = known_health.get(unvisited[i], [&] { return readHealth(unvisited[i]); });
    if (health.error) return Failure{unvisited[i], *health.error};
    for (const Oid upstream : health.upstream) {
      if (std::ranges::count(unvisited, upstream) == 0) unvisited.push_back(upstream);
    }
  }
  return std::nullopt;
}

pg::Report reportFor(const Failure& failure, Oid view) {
  const std::string subject =
      "Materialized view " + pg::quotedRelationName(view) +
      (failure.view == view ? "" : " is built on " + pg::quotedRelationName(failure.view) + ", which") +
      " is in error.";
  const std::string cure = "It recovers by itself once the cause is corrected.";
  if (!pg::call(pg::ownsRelation, failure.view, GetUserId())) {
    return {failure.error.code,
            "the query of materialized view " + pg::quotedRelationName(failure.view) + " fails",
            subject + " Its owner can see why.", cure};
  }
  const pg::Report& error = failure.error;
  return {error.code, error.message, error.detail.empty() ? subject : error.detail + ' ' + subject,
          error.hint.empty() ? cure : error.hint + ' ' + cure};
}

void raiseIfFailed(Oid view) {
  if (reads_failed_views || view == mended_view) return;
  if (const auto failure = failureOf(view)) pg::raise(reportFor(*failure, view));
}

void readFailedViews() { reads_failed_views = true; }

}  // namespace kept::view
