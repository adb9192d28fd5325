// A table or a sink is defined by a trigger: on the table, or on the anchor of the sink's connection.
//
// Its argument is JSON. Its WHEN clause names the other relations that it needs, and its UPDATE OF list the
// table's columns in the message's order. So PostgreSQL follows renames, refuses drops, and restores it only
// after the table's rows.
#pragma once

#include "kafka/objects/connection.hpp"

namespace kept::kafka {

struct Definition {
  Oid trigger = 0;
  std::string name{};
  Oid relation = 0;  // the table, or the sink's view
  Oid source = 0;    // or the anchor of the sink's connection
  Oid registry = 0;  // its anchor, for Avro
  std::vector<int> columns{};
  bool enabled = true;  // for a table ALWAYS, which only its owner can set
  avro::Json json{};

  // It is the same after a restore, and so finds a table's offsets.
  [[nodiscard]] const std::string& id() const { return json["id"].scalar; }
  [[nodiscard]] const std::string& topic() const { return json["topic"].scalar; }
  [[nodiscard]] bool uses(Oid connection) const;
};

// These take no lock.
std::vector<Definition> allTables();
std::vector<Definition> allSinks();
std::optional<Definition> findTable(Oid relation);
bool stillHolds(const Definition& definition);

// Each gives it a new id, and answers with that.
std::string defineTable(Definition table, const std::vector<std::string>& columns);
std::string defineSink(Definition sink);

// What the relation's owner connects with, or why that cannot be known.
struct Route {
  Properties broker{};
  RegistryAddress registry{};
  std::string problem{};

  bool operator==(const Route&) const = default;
};
Route routeOf(const Definition& definition);

}  // namespace kept::kafka
