// kept.refresh_stale. It runs the view's own query over the parts that the stale targets depend on.
// That gives those targets' rows, and wrong ones for other targets, which are passed over.
#include "manual/refresh_stale.hpp"

#include "catalog/columns.hpp"
#include "catalog/tables/progress.hpp"
#include "engine/program.hpp"
#include "feed/sync/commit.hpp"
#include "feed/wal/position.hpp"
#include "manual/survey.hpp"
#include "pg/names.hpp"
#include "pg/process/activity.hpp"
#include "query/time/clock.hpp"
#include "stats/statistics.hpp"
#include "view/keys/key_trust.hpp"
#include "view/writer.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "optimizer/planner.h"
}

namespace kept::manual {
namespace {

using catalog::counted;

// Planning may run other queries. Ours is known by its list of parameters.
struct Restriction {
  ParamListInfo parameters = nullptr;
  std::set<Oid> left_out{};
} restriction;

// The plan may scan tables that the query does not name, as the planner inlines SQL functions.
PlannedStmt* planWithout(Query* query, const std::set<Oid>& left_out, bool parallel) {
  const pg::Scoped restricted(restriction, {pg::call(makeParamList, 0), left_out});
  return pg::call(standard_planner, query, "", parallel ? CURSOR_OPT_PARALLEL_OK : 0, restriction.parameters);
}

// Each row's target is computed while the query runs, and such a function may be unfit for parallel mode.
bool callsUserFunction(const stats::Layout& layout) {
  return std::ranges::any_of(layout.partition, [&](std::size_t field) {
    return !stats::functionVersions(layout.fields[field].expression).empty();
  });
}

class StaleRefresh {
 public:
  explicit StaleRefresh(engine::Program& program)
      : program_(program),
        view_(program.view),
        name_("materialized view " + pg::quotedRelationName(view_)),
        survey_(view_, program.declaration),
        layout_(*survey_.inputs().layout),
        values_(layout_) {}

  void run() {
    Version version = Version::of(GetActiveSnapshot());
    stats::rebuildOutdatedStatistics(view_);
    if (!survey_->anyChange()) {
      forgetScheduledFailure();
      return pg::notice({.message = name_ + " has no stale target"});
    }
    version.writer = currentXid();
    version.split = feed::insertPosition();

    const std::set<Oid> relations = chooseWork();
    pg::notice({.message = "refreshing " +
                           (survey_->allStale() ? "all targets" : counted(stale_.size(), "target")) + " of " +
                           name_ + " from " + std::to_string(relations.size()) + " of " +
                           counted(survey_->relations().size(), "source table")});
    const pg::ActivityReport report(view_);
    pg::ActivityReport::enter(pg::Activity::Phase::ComputingRows);
    computeRows(relations);
    pg::ActivityReport::enter(pg::Activity::Phase::ReadingStoredRows);
    retractRows();
    pg::ActivityReport::enter(pg::Activity::Phase::WritingChanges);
    const auto followed = tablesFollowedFor(view_);
    survey_->save(version);
    const bool follows_others = tablesFollowedFor(view_) != followed;
    write(version, follows_others);
  }

 private:
  void forgetScheduledFailure() const {
    catalog::Progress progress = catalog::progressOf(view_);
    if (std::exchange(progress.error, {}).code != 0) catalog::saveProgress(view_, progress);
  }

  // Finds the stale targets, and returns the relations to read.
  std::set<Oid> chooseWork() {
    if (survey_->allStale()) {
      for (const auto& entry : stats::builtTargets(view_, layout_, nullptr)) stale_.insert(entry.first);
      return survey_->relations();
    }
    stale_ = survey_->staleTargets();
    std::set<Oid> relations;
    for (const std::string& target : stale_) relations.merge(survey_->relationsFor(target));
    return relations;
  }

  // Rows of other targets, computed from too few parts, may fail where the whole query does not.
  void computeRows(const std::set<Oid>& relations) {
    if (relations == survey_->relations()) return computeFrom(relations);
    const auto failure = pg::attempt([&] { computeFrom(relations); });
    if (failure) computeFrom(survey_->relations());
  }

  void computeFrom(const std::set<Oid>& relations) {
    change_ = std::make_shared<RowBag>(program_.format());
    std::set<Oid> left_out = survey_->relations();
    std::erase_if(left_out, [&](Oid relation) { return relations.contains(relation); });
    PlannedStmt* plan =
        planWithout(query::withClockParameter(survey_.inputs().query), left_out, !callsUserFunction(layout_));
    if (survey_.inputs().leavesMoved()) {
      pg::raise({ERRCODE_T_R_SERIALIZATION_FAILURE, "a partition was attached or detached during the refresh",
                 "", "Call kept.refresh_stale again."});
    }
    const Timestamp now = GetCurrentTransactionStartTimestamp();
    query::run(plan, {{}, now, now}, [&](Row row, int /*columns*/) {
      if (isStale(row)) change_->add(row, 1);
    });
  }

  bool isStale(Row row) { return survey_->allStale() || stale_.contains(values_.targetOf(row)); }

  void retractRows() {
    const store::PageRanges pages = survey_->allStale() ? store::allPages() : stats::pagesOf(view_, stale_);
    scanRows(view_, pages, [&](Row row, std::uint32_t /*page*/) {
      if (isStale(row)) change_->add(row, -1);
    });
  }

  void write(const Version& version, bool follows_others) {
    view::Writer writer(program_, catalog::progressOf(view_), store::WalVisibility::Logged);
    writer.setVersion(std::make_shared<Version>(version), version.split, GetCurrentTimestamp());
    writer.apply(change_, view::Cause::StaleTargets);
    const bool news = follows_others || writer.progress.state != catalog::State::Ready ||
                      writer.progress.leaves != program_.leaves();
    writer.progress.leaves = program_.leaves();
    writer.finish(news ? view::Save::Announce : view::Save::Quietly);
    if (news) feed::notifyWorkerAtCommit();
    stats::markRefreshed(view_, stale_);
    std::int64_t added = 0;
    std::int64_t removed = 0;
    change_->forEach([&](Row /*row*/, Weight weight) { (weight > 0 ? added : removed) += std::abs(weight); });
    pg::notice({.message = "refreshed " + name_ + ": " + counted(added, "row") + " added, " +
                           std::to_string(removed) + " removed"});
  }

  engine::Program& program_;
  const Oid view_;
  const std::string name_;
  Surveying survey_;
  const stats::Layout& layout_;
  stats::FieldValues values_;
  std::set<std::string> stale_;
  std::shared_ptr<RowBag> change_;
};

}  // namespace

bool leavesOut(const PlannerInfo* root, Oid table) noexcept {
  return restriction.left_out.contains(table) && root->glob != nullptr &&
         root->glob->boundParams == restriction.parameters;
}

void refreshStale(Oid view, const catalog::Declaration& declaration) {
  pg::call(CheckTableNotInUse, pg::OpenRelation(view, NoLock).get(), "kept.refresh_stale");
  if (!declaration.keys.empty()) view::distrustUnconfirmedKeys(view);
  const std::unique_ptr<engine::Program> program = engine::Program::load(view, declaration);
  StaleRefresh(*program).run();
  if (declaration.keys.empty()) return;
  const pg::UseSnapshot snapshot(pg::call(GetLatestSnapshot));
  view::indexKeys(view);
}

}  // namespace kept::manual
