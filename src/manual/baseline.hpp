// What the last refresh of a 'manual' view saw of its sources. A refresh leaves no target stale, so one
// version stands for all of them.
#pragma once

#include <map>

#include "manual/dependencies/parts.hpp"
#include "row/version.hpp"

namespace kept::manual {

using PartKey = std::pair<Oid, std::string>;  // its relation, and its values if it is a listed part

struct PartState {
  Part::Witness witness = Part::Witness::None;
  std::uint64_t mark = 0;
  std::optional<std::uint64_t> fingerprint{};
  // For each of the pruned plan's summaries that the part is in: its rows' images, sorted.
  std::map<std::uint32_t, std::vector<std::string>> summaries{};

  bool operator==(const PartState&) const = default;
};

// For each target's name, the positions of its sources in a map of parts.
using Dependencies = std::map<std::string, std::vector<std::uint32_t>>;

struct Baseline {
  std::uint64_t signature = 0;  // of all that the rows and the summaries rest on, but for the sources' parts
  Precision precision = Precision::Joins;
  Version version{};
  std::map<PartKey, PartState> parts{};
  std::shared_ptr<const Dependencies> dependencies{};  // not stored if the precision is Whole
};

// As the active snapshot sees it.
std::optional<Baseline> readBaseline(Oid view);
// Writes what differs from the stored one. The caller holds ExclusiveLock on the view.
void saveBaseline(Oid view, const Baseline& baseline, const std::optional<Baseline>& stored);
void replaceBaseline(Oid view, const std::optional<Baseline>& baseline);
void eraseBaseline(Oid view);

// The tables whose changes the feed must note for a view, and whether its baseline has their fingerprint.
std::map<Oid, bool> tablesFollowedFor(Oid view);

}  // namespace kept::manual
