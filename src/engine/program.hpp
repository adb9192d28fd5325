// A view's query, compiled for maintenance. It holds until DDL touches something that it names.
#pragma once

#include <memory>

#include "delta/circuit.hpp"
#include "engine/body_paths.hpp"
#include "engine/plan_cache.hpp"
#include "engine/plan_catalog.hpp"
#include "engine/prefilter.hpp"
#include "engine/signature/signature.hpp"
#include "engine/storage.hpp"
#include "query/run.hpp"
#include "query/time/schedule.hpp"

namespace kept::engine {

struct FunctionUse;

class Program {
 public:
  // Runs as the view's owner, locks what the query reads, and raises if it cannot be kept as
  // declared. `view` is InvalidOid while the view is not yet made.
  // The indexes that the view has of its own are kept, unless it is compiled `afresh`.
  Program(Oid view, const Query* analyzed, catalog::Declaration declaration, const std::string& bare_name,
          bool afresh = false);
  // Of the stored query, as its owner.
  static std::unique_ptr<Program> load(Oid view, const catalog::Declaration& declaration,
                                       bool afresh = false);

  const Oid view;
  const std::string name;  // qualified
  const Oid owner;
  const catalog::Declaration declaration;

  // All that changes after the compilation.
  Storage storage{*this};
  PlanCache plans{*this};

  // Null if the whole query is recomputed on every change.
  [[nodiscard]] delta::Circuit* circuit() { return circuit_ ? &*circuit_ : nullptr; }
  [[nodiscard]] query::Expressions& expressions() { return expressions_; }
  [[nodiscard]] const std::shared_ptr<const RowFormat>& format() const { return format_; }
  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] const Source& sourceOf(const algebra::Scan& scan) const;
  [[nodiscard]] const std::vector<Oid>& leaves() const { return leaves_; }
  // All that must be locked before the query runs: leaves, their parents, and plain views.
  [[nodiscard]] const std::vector<Oid>& relations() const { return relations_; }
  [[nodiscard]] const query::BodyUse& namedInBodies() const { return named_in_bodies_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] bool restsOn(Oid relation) const noexcept;  // so that DDL on it ends the program
  [[nodiscard]] bool readsClock() const { return reads_clock_; }
  [[nodiscard]] const query::Schedule& schedule() const { return schedule_; }
  // The parts that have no change rule, in words. Empty for an incremental view.
  [[nodiscard]] const std::vector<std::string>& recomputedParts() const { return recomputed_parts_; }
  // Those, and the parts whose rules read all of an input.
  [[nodiscard]] std::vector<std::string> slowParts() const;
  [[nodiscard]] const std::set<std::uint64_t>& ownIndexes() const { return catalog_.own_indexes; }
  [[nodiscard]] const std::set<std::string>& indexAdvice() const { return catalog_.advice; }
  // The tables whose old rows are to come from the WAL, and of these the ones that do not log them yet.
  [[nodiscard]] const std::vector<Oid>& wholeRowTables() const { return whole_row_tables_; }
  [[nodiscard]] const std::vector<Oid>& unpreparedTables() const { return unprepared_tables_; }

  // False only if the changes are sure to leave the rows and the states as they are.
  bool mayConcern(SourceChanges& changes);

  // These three refuse a function that reads a table which is no source.
  void run(PlannedStmt* statement, const query::Inputs& inputs,
           FunctionRef<void(delta::Row, int columns)> receive) const;
  void runWholeQuery(Timestamp now, delta::Sink sink) const;
  void watchFunctions(FunctionRef<void()> work) const;

 private:
  std::string inspect(const query::WrittenOut& written, const std::string& name);
  [[nodiscard]] Timestamp tick() const;
  void refuseFunctionSources(const FunctionUse& use, const Query* expanded, const std::string& name) const;
  void compile(const Query* expanded, const std::string& name, const std::string& whole_because);
  algebra::PlanPtr prepare(const Query* expanded, const std::string& name);
  void listRelations(const Query* expanded);
  void planOldRows();
  void makePrefilters(const algebra::PlanPtr& root);

  pg::Arena memory_{"pg_kept program"};
  query::Expressions expressions_;
  PlanCatalog catalog_;
  Query* whole_query_ = nullptr;
  std::optional<delta::Circuit> circuit_;
  std::shared_ptr<const RowFormat> format_;
  std::vector<Source> sources_;
  std::vector<Prefilter> prefilters_;  // one for each source, or none
  std::vector<Oid> leaves_;
  std::vector<Oid> relations_;
  std::vector<Oid> read_by_functions_;  // with their partitions and children
  std::vector<Oid> function_sources_;
  query::BodyUse named_in_bodies_;
  std::set<Oid> views_of_functions_;
  bool functions_read_clock_ = false;
  PathHints path_hints_;
  Signature signature_;
  bool reads_clock_ = false;
  query::Schedule schedule_;
  std::vector<std::string> recomputed_parts_;
  std::vector<Oid> whole_row_tables_;
  std::vector<Oid> unprepared_tables_;
};

// Raises for kept.require_incremental, unless there is no such part.
void requireNone(const std::vector<std::string>& recomputed_parts, const std::string& view_name);

}  // namespace kept::engine
