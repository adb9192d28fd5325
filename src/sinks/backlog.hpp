// What is still owed to sinks' targets, in system tables. Writers of a view only add to them, so they
// never conflict. Whoever removes an entry holds a lock on the view that keeps other removers out.
#pragma once

#include <optional>
#include <string>

#include "sinks/writer.hpp"

namespace kept::sinks {

inline constexpr const char* kEverySink = "";  // in place of a name, for erasing

// kept.sink_queue has the keys of a foreign sink that have changed. It says nothing of how: a row
// that was added and removed again may have been delivered in between.
void queueKeys(const Sink& sink, RowBag& change);
void queueEverything(Oid view, const std::string& sink);

struct Queued {
  Rows keys;  // as removed rows, with nulls in the other columns
  bool everything = false;
};

// These two go by the active snapshot.
bool hasQueued(Oid view, const std::string& sink);
Queued takeQueued(const Sink& sink);

// kept.sink_ledger has the sinks whose targets are not known to equal their views.
struct Mark {
  std::string error{};  // empty if the target just has not been compared yet
  bool held = false;    // and is not to be, until the user says so
};

// One that writes to another server is also held while it is outside its origin.
std::optional<Mark> markOf(Oid view, const catalog::DeclaredSink& sink);
bool isHeld(Oid view, const catalog::DeclaredSink& sink);
void addMark(Oid view, const std::string& sink, const Mark& mark);
void eraseMarks(Oid view, const std::string& sink);
// A statement that changes a target holds this to its end, so that no repair erases its mark too early.
// ATTACH PARTITION has no lock that would do, and others see its commit before they learn of the partition.
void lockMarks(Oid view, int mode);

void eraseQueued(Oid view, const std::string& sink);

// kept.sink_origins. See sinks/origin.hpp.
std::string originOf(Oid view, const std::string& sink);  // empty for none
bool isAway(Oid view, const catalog::DeclaredSink& sink);
void setOrigin(Oid view, const std::string& sink, const std::string& origin);

}  // namespace kept::sinks
