// kept.explain.
#include <array>
#include <map>

#include "catalog/rights.hpp"
#include "catalog/tables/progress.hpp"
#include "engine/index_advice.hpp"
#include "immediate/locks/locking.hpp"
#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "query/aggregate_calls.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

struct Description {
  std::string what;
  std::string how;
  std::string state{};
};

class Explainer {
  using Plan = algebra::Plan;

 public:
  explicit Explainer(engine::Program& program) : program_(program), expressions_(program.expressions()) {}

  void addOperator(const Plan& node, std::size_t depth) {
    pg::checkStackDepth();
    if (node.as<algebra::Project>()) return addOperator(*node.input(), depth);
    const std::string indent(2 * depth, ' ');
    const Description description = describe(node);
    const bool repeated = !shown_.insert(&node).second && !node.inputs.empty();
    lines.push_back(indent + description.what + ": " + (repeated ? "the same as above" : description.how));
    if (repeated) return;
    if (!description.state.empty()) lines.push_back(indent + "  Stores " + description.state + sizeOf(node));
    for (const algebra::PlanPtr& input : node.inputs) {
      if (input != node.inputs.back() || !hasOwnMatcher(node) || algebra::isStateful(*input))
        addOperator(*input, depth + 1);
    }
  }

  std::vector<std::string> lines;

 private:
  static bool hasOwnMatcher(const Plan& node) {
    return node.as<algebra::Join>() && node.as<algebra::Join>()->kind == algebra::Join::Kind::Left;
  }

  [[nodiscard]] std::string sizeOf(const Plan& node) const {
    const auto number = static_cast<std::size_t>(program_.circuit()->stateNumber(node));
    if (number >= program_.states().size()) return "";
    const Datum bytes = pg::call(OidFunctionCall1Coll, F_PG_TOTAL_RELATION_SIZE, InvalidOid,
                                 ObjectIdGetDatum(program_.states()[number]));
    return " (" + std::string(pg::guard([&] {
             return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, bytes));
           })) +
           ')';
  }

  [[nodiscard]] std::string listed(const char* prefix, const algebra::Keys& keys) const {
    std::vector<std::string> names;
    for (const algebra::Key& key : keys) {
      const std::string& name = expressions_.typeOf(key.column).name;
      names.push_back(name.empty() ? "an expression" : pg::quoteIdentifier(name));
    }
    return names.empty() ? "" : prefix + pg::join(names);
  }

  [[nodiscard]] Description describeScan(const algebra::Scan& scan) const {
    const engine::Source& source = program_.sourceOf(scan);
    const std::string what = "Scan of " + pg::qualifiedRelationName(scan.relation);
    if (program_.declaration.maintain == catalog::Maintain::Immediate)
      return {what, "changes come from triggers"};
    return {what, source.need == engine::Source::Need::Keys ? "changed keys come from the WAL"
                                                            : "changes and old rows come from the WAL"};
  }

  static Description describeJoin(const algebra::Join& join) {
    using Kind = algebra::Join::Kind;
    if (join.kind == Kind::Inner) return {"Join", "each input's change is joined to the other inputs"};
    const char* what = join.kind == Kind::Left   ? "Outer join"
                       : join.kind == Kind::Semi ? "Semi join"
                       : join.kind == Kind::Anti ? "Anti join"
                                                 : "Subquery test";
    return {what, "changed rows are joined, and rows that gain or lose a match are corrected"};
  }

  [[nodiscard]] Description describeAggregate(const algebra::Aggregate& op) const {
    const std::string what =
        (op.calls.empty() ? "Distinct" : "Aggregate") + listed(op.calls.empty() ? " on " : " by ", op.keys);
    if (!op.accumulated)
      return {what,
              op.keys.empty() ? "its one group is computed again"
                              : "each group that a change touches is computed again",
              "its results"};
    const bool extremes = std::ranges::any_of(op.calls, query::isExtreme);
    return {what,
            std::string("running totals") +
                (extremes ? "; a group is read again when its min or max leaves" : ""),
            op.calls.empty() ? "a count for each row" : "the totals of each group"};
  }

  [[nodiscard]] Description describe(const Plan& node) const {
    if (const auto* op = node.as<algebra::Scan>()) return describeScan(*op);
    if (const auto* op = node.as<algebra::Join>()) return describeJoin(*op);
    if (const auto* op = node.as<algebra::Aggregate>()) return describeAggregate(*op);
    if (const auto* op = node.as<algebra::Window>())
      return {"Window" + listed(" by ", op->partition),
              op->partition.empty() ? "its one partition is computed again"
                                    : "each partition that a change touches is computed again",
              "its results"};
    if (const auto* op = node.as<algebra::TopK>())
      return {"Limit" + listed(" for each ", op->partition),
              "new rows are ranked against the stored ones; the input is read again when one of those leaves",
              "the leading rows"};
    if (const auto* op = node.as<algebra::Opaque>())
      return {"Recompute", "computed whole when what it reads changes, because of " + op->reason, "its rows"};
    if (const auto* op = node.as<algebra::Materialize>()) {
      if (op->source_key.empty())
        return {"Copy", "follows its input's change", "its input, so that a join can look rows up"};
      return {"Map" + listed(" by ", op->source_key), "gives the old values of changed rows",
              "the columns in use"};
    }
    if (node.as<algebra::Clocked>())
      return {"Comparison with the time", "the rows between the old and the new bound are read"};
    if (node.as<algebra::Values>()) return {"Values", "constant"};
    return {node.as<algebra::Filter>()   ? "Filter"
            : node.as<algebra::Unnest>() ? "Set-returning function"
                                         : "Union",
            "applied to the change"};
  }

  engine::Program& program_;
  const query::Expressions& expressions_;
  std::set<const Plan*> shown_;
};

std::string headline(const engine::Program& program, const catalog::Progress& progress) {
  const std::string subject = "Materialized view " + program.name;
  if (program.declaration.maintain == catalog::Maintain::Manual)
    return subject + " is recomputed by REFRESH and kept.refresh_stale only.";
  if (!program.recomputedParts().empty())
    return subject +
           " has a part that is recomputed on a change: " + pg::join(program.recomputedParts(), "; ") + '.';
  if (progress.stateless)
    return subject + " is recomputed on every change while one of its subqueries fails on some row.";
  return subject + " is kept incrementally.";
}

std::string explainView(Oid view) {
  catalog::requireVisible(view);
  pg::call(LockRelationOid, view, AccessShareLock);
  const std::unique_ptr<engine::Program> program =
      engine::Program::load(view, catalog::requireDeclaration(view));
  program->bindStates();
  Explainer explainer(*program);
  std::vector<std::string>& lines = explainer.lines;
  lines.push_back(headline(*program, catalog::progressOf(view)));
  if (program->declaration.maintain == catalog::Maintain::Immediate)
    lines.push_back(immediate::describeLocking(*program));
  if (program->circuit() != nullptr) explainer.addOperator(*program->circuit()->root(), 0);
  for (const std::string& statement : engine::missingIndexes(*program))
    lines.push_back("This index would help: " + statement);
  return pg::join(lines, "\n");
}

}  // namespace
}  // namespace kept::api

KEPT_FUNCTION(kept_explain) {
  return PointerGetDatum(kept::pg::call(cstring_to_text, kept::api::explainView(PG_GETARG_OID(0)).c_str()));
}
