// A view's query, compiled for maintenance. It holds until DDL touches something that it names.
#pragma once

#include <memory>

#include "delta/circuit.hpp"
#include "engine/prefilter.hpp"
#include "engine/rowwise_query.hpp"
#include "engine/signature/signature.hpp"
#include "query/run.hpp"
#include "store/locator.hpp"
#include "store/state/operator_state.hpp"

namespace kept::engine {

class Program {
 public:
  // Runs as the view's owner, locks what the query reads, and raises if it cannot be kept as
  // declared. `view` is InvalidOid while the view is not yet made.
  Program(Oid view, const Query* analyzed, catalog::Declaration declaration, const std::string& bare_name);
  // Of the stored query, as its owner.
  static std::unique_ptr<Program> load(Oid view, const catalog::Declaration& declaration);

  const Oid view;
  const std::string name;  // qualified
  const Oid owner;
  const catalog::Declaration declaration;

  // Null if the whole query is recomputed on every change.
  [[nodiscard]] delta::Circuit* circuit() { return circuit_ ? &*circuit_ : nullptr; }
  [[nodiscard]] query::Expressions& expressions() { return expressions_; }
  [[nodiscard]] const std::shared_ptr<const RowFormat>& format() const { return format_; }
  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] const Source& sourceOf(const algebra::Scan& scan) const;
  [[nodiscard]] const std::vector<Oid>& leaves() const { return leaves_; }
  // All that must be locked before the query runs: leaves, their parents, and plain views.
  [[nodiscard]] const std::vector<Oid>& relations() const { return relations_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] bool restsOn(Oid relation) const noexcept;  // so that DDL on it ends the program
  [[nodiscard]] bool readsClock() const { return reads_clock_; }
  // The parts that have no change rule, in words. Empty for an incremental view.
  [[nodiscard]] const std::vector<std::string>& recomputedParts() const { return recomputed_parts_; }
  // The tables whose old rows are to come from the WAL, and of these the ones that do not log them yet.
  [[nodiscard]] const std::vector<Oid>& wholeRowTables() const { return whole_row_tables_; }
  [[nodiscard]] const std::vector<Oid>& unpreparedTables() const { return unprepared_tables_; }

  // False only if the changes are sure to leave the rows and the states as they are.
  bool mayConcern(SourceChanges& changes);

  // Finds the state relations, and answers whether all are there.
  bool bindStates();
  void recreateStates();
  // For a program that is not yet its view's: makes states beside those that are in use.
  void makeSpareStates();
  [[nodiscard]] std::size_t stateCount() const { return layouts_.size(); }
  [[nodiscard]] const std::vector<Oid>& states() const { return states_; }
  [[nodiscard]] std::unique_ptr<store::OperatorState> openState(int number) const;
  const store::Locator& locator();  // makes an index if the view has none that serves

  // Values of a row type hash differently once the type has changed, and the index must be made anew.
  bool locatorHashesRows();
  void renewLocator();
  const std::shared_ptr<const RowFormat>& formatOf(const algebra::Columns& columns);
  PlannedStmt* planOf(const delta::Step& step, const std::vector<std::size_t>& argument_rows,
                      delta::PlanBuilder build);
  PlannedStmt* planOnce(delta::PlanBuilder build, const std::vector<std::size_t>& argument_rows,
                        query::Workload workload);
  // These two refuse a function that reads a table which is no source.
  void run(PlannedStmt* statement, const query::Inputs& inputs,
           FunctionRef<void(delta::Row, int columns)> receive) const;
  void runWholeQuery(Timestamp now, delta::Sink sink) const;
  // Null unless the step only filters and projects its one argument.
  const RowwiseQuery* rowwiseQueryOf(const delta::Step& step, delta::PlanBuilder build);
  // Plans are made anew as changes add up, since the sources may have outgrown them.
  void noteChangedRows(std::size_t rows);

 private:
  std::string inspect(Query* expanded, const std::string& name);
  void compile(const Query* expanded, const std::string& name, const std::string& whole_because);
  void watchFunctions(FunctionRef<void()> work) const;
  algebra::PlanPtr prepare(const Query* expanded, const std::string& name);
  void listRelations(const Query* expanded);
  void planOldRows();
  void makePrefilters(const algebra::PlanPtr& root);

  pg::Arena memory_{"pg_kept program"};
  pg::Arena plan_memory_{"pg_kept plans"};
  query::Expressions expressions_;
  Query* whole_query_ = nullptr;
  std::optional<delta::Circuit> circuit_;
  std::shared_ptr<const RowFormat> format_;
  std::vector<Source> sources_;
  std::vector<Prefilter> prefilters_;  // one for each source, or none
  std::vector<Oid> leaves_;
  std::vector<Oid> relations_;
  std::vector<Oid> read_by_functions_;  // with their partitions and children
  std::vector<Oid> function_sources_;
  Signature signature_;
  bool reads_clock_ = false;
  std::vector<std::string> recomputed_parts_;
  std::vector<Oid> whole_row_tables_;
  std::vector<Oid> unprepared_tables_;

  std::vector<store::StateLayout> layouts_;
  int first_state_ = 0;
  std::vector<Oid> states_;
  std::vector<Oid> hash_indexes_;
  std::optional<store::Locator> locator_;
  std::map<algebra::Columns, std::shared_ptr<const RowFormat>> formats_;
  std::map<std::pair<const algebra::Plan*, boost::container::small_vector<std::uint64_t, 4>>, PlannedStmt*>
      plans_;
  std::map<const algebra::Plan*, std::optional<RowwiseQuery>> rowwise_queries_;
  std::size_t changed_rows_ = 0;
  std::size_t changed_rows_at_planning_ = 0;
};

}  // namespace kept::engine
