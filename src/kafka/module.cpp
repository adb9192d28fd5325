// The library pg_kept_kafka, and what it offers pg_kept.
#include "catalog/extension_version.hpp"
#include "kafka/routines.hpp"
#include "kafka/statements/statements.hpp"
#include "kafka/task/feeds.hpp"
#include "pg/names.hpp"

#include "pg/postgres.hpp"

extern "C" {
PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init();  // NOLINT(bugprone-reserved-identifier)
}

namespace kept::kafka {
namespace {

const char* stateOfSink(const Definition& sink, const Status& status) {
  if (status.isPaused()) return "paused";
  if (status.trouble.any()) return "error";
  return !pg::isPopulated(sink.relation) ? "unpopulated" : status.ready ? "ready" : "hydrating";
}

class KafkaAddon final : public catalog::Addon {
  void execute(const std::string& text, std::span<const pg::Token> tokens) override {
    const KafkaStatement statement = parseStatement(text, tokens);
    pg::call(PreventCommandIfReadOnly, "kept.execute");
    catalog::requireMatchingVersion();
    std::visit([](const auto& kind) { kafka::execute(kind); }, statement);
  }

  bool awaitTables(const std::set<Oid>& tables, const std::vector<Oid>& outgoing,
                   Timestamp deadline) override {
    std::vector<Definition> awaited;
    for (Definition& table : allTables()) {
      if (tables.contains(table.relation)) {
        awaited.push_back(std::move(table));
      } else if (std::ranges::count(outgoing, table.relation) > 0) {
        lockStatus(table.relation);
      }
    }
    if (!awaited.empty()) awaitTopics(awaited, deadline, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE);
    return !awaited.empty();
  }

  std::vector<catalog::AddonSink> sinks() override {
    std::vector<catalog::AddonSink> found;
    for (const Definition& sink : allSinks()) {
      const Status status = readStatus(sink);
      found.push_back({sink.name, sink.relation, keyColumnsOf(sink), sink.json["enforced"].scalar == "true",
                       stateOfSink(sink, status), status.isPaused() ? "" : status.trouble.cause});
    }
    return found;
  }

  void dropSink(const std::string& name) override { kafka::dropSink(name); }
  void repairSink(const std::string& name) override { kafka::repairSink(name); }
  std::vector<catalog::AddonProblem> problems() override { return tableProblems(); }
  void runTask() override { serveFeeds(); }
};

}  // namespace
}  // namespace kept::kafka

void _PG_init() {  // NOLINT(bugprone-reserved-identifier)
  kept::pg::entry([] {
    static kept::kafka::KafkaAddon addon;
    kept::catalog::registerAddon(addon, PG_KEPT_VERSION);
  });
}
