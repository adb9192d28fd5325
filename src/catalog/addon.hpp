// All that pg_kept knows of pg_kept_kafka. That library is loaded on demand, in the databases that have the
// extension, so pg_kept links no Kafka client and the server preloads none.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "pg/values/sql_text.hpp"

namespace kept::catalog {

struct AddonSink {
  std::string name{};
  Oid view = 0;
  std::vector<int> key{};
  bool enforced = true;
  std::string state{};
  std::string error{};
};

struct AddonProblem {
  const char* kind;
  std::string name;
  std::string problem;
  std::string command;
};

class Addon {
 public:
  virtual ~Addon() = default;

  // One statement of kept.execute's text.
  virtual void execute(const std::string& text, std::span<const pg::Token> statement) = 0;

  // Until those of the tables that it writes hold what their topics hold now. Those of `outgoing` stay as
  // they are until the transaction ends, so that none is ahead of the table that takes its name.
  // Answers whether it writes any of the tables.
  virtual bool awaitTables(const std::set<Oid>& tables, const std::vector<Oid>& outgoing,
                           Timestamp deadline) = 0;

  virtual std::vector<AddonSink> sinks() = 0;  // whoever may see them
  virtual void dropSink(const std::string& name) = 0;
  virtual void repairSink(const std::string& name) = 0;
  virtual std::vector<AddonProblem> problems() = 0;  // that the current user may see

  virtual void runTask() = 0;  // in a connected process of the pool
};

Addon* findAddon();  // null where the extension is not installed
// As the library is loaded. Raises unless it is of this library's version.
void registerAddon(Addon& addon, const char* version);

void installAddonWatch();  // which calls its task after DDL that may concern it

// For the database's one task. Each does nothing where the extension is not installed.
void callAddonTask();
void callAddonTaskAt(Timestamp when);  // for itself, as it leaves
void callAddonTaskAtCommit();
void wakeAddonTaskAtCommit();  // if there is one

}  // namespace kept::catalog
