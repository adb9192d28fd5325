// A view's sources as the active snapshot sees them, set against what its last refresh saw.
#pragma once

#include <set>

#include "feed/change_notes.hpp"
#include "manual/dependencies/dependencies.hpp"
#include "manual/dependencies/inputs.hpp"

namespace kept::manual {

// It reads only the parts that have changed. Every use needs the view's owner and settings.
class Survey {
 public:
  // `notes` must be complete for the active snapshot. Without them, every table counts as changed.
  Survey(const Inputs& inputs, std::optional<Baseline> before, feed::ChangeNotes notes);

  [[nodiscard]] const Dependencies& dependencies();
  [[nodiscard]] std::string dependencyQuery();

  [[nodiscard]] bool allStale() const { return all_stale_; }
  [[nodiscard]] bool anyChange() const { return all_stale_ || !changed_.empty(); }
  // Some of them may have no rows, before or after a refresh.
  [[nodiscard]] std::set<std::string> staleTargets();
  // The relations from which a target can be computed.
  [[nodiscard]] std::set<Oid> relationsFor(const std::string& target);
  [[nodiscard]] std::set<Oid> relations() const;
  // The last known change of any of a target's sources.
  [[nodiscard]] std::optional<Timestamp> changedAt(const std::string& target) const;

  // Makes this the view's baseline, once its rows are those of the active snapshot, whose version is given.
  void save(const Version& version) { saveBaseline(inputs_.view, baselineAt(version), before_); }
  const Baseline& baselineAt(const Version& version);

 private:
  bool tryPrecision(Precision precision);
  void visitParts(FunctionRef<void(std::uint32_t summary, const Part&)> visit);
  bool isUnchanged(const Part& part, const PartState& old) const;
  bool isFollowed(Oid table) const;
  void findChanges();

  const Inputs& inputs_;
  std::optional<Baseline> before_;
  feed::ChangeNotes notes_;
  Version version_;
  bool repeatable_;
  std::map<Oid, std::vector<Part>> parts_;  // by leaf
  std::map<PartKey, Timestamp> changed_at_;

  PrunedPlan plan_;
  Baseline now_;
  bool all_stale_ = false;
  std::set<PartKey> changed_;  // those that are new or gone too
  std::vector<PartKey> keys_;  // by position, now and before
  std::vector<PartKey> old_keys_;
};

// Surrounds a computation of all of a 'manual' view's rows, as its owner and under the active snapshot. The
// sources are surveyed first, since a foreign one may change while it is read.
struct NextBaseline : boost::noncopyable {
  explicit NextBaseline(Inputs given) : inputs(std::move(given)) {}

  // The version is the active snapshot's. With no baseline, every target is stale.
  std::optional<Baseline> at(const Version& version) {
    return inputs.leavesMoved() ? std::nullopt : std::optional(survey.baselineAt(version));
  }

  Inputs inputs;
  Survey survey{inputs, std::nullopt, {}};
};

// Surveys a view as it is now. For its scope the current user is the view's owner, and the active
// snapshot is the survey's.
class Surveying {
 public:
  Surveying(Oid view, const catalog::Declaration& declaration);

  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  Survey* operator->() { return &survey_; }

 private:
  Survey surveyNow();

  // In the order in which they must be had.
  pg::AsRole owner_;
  Inputs inputs_;
  std::optional<pg::UseSnapshot> snapshot_;
  Survey survey_;
};

}  // namespace kept::manual
