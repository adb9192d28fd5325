// kept.explain.
#include <ranges>
#include <set>

#include "catalog/rights.hpp"
#include "catalog/tables/progress.hpp"
#include "immediate/locks/locking.hpp"
#include "pg/names.hpp"
#include "query/make.hpp"

#include "pg/postgres.hpp"

namespace kept::api {
namespace {

class Explainer final : delta::Wording {
  using Plan = algebra::Plan;

 public:
  explicit Explainer(engine::Program& program) : program_(program), expressions_(program.expressions()) {}

  void addOperator(const Plan& node, std::size_t depth) {
    pg::checkStackDepth();
    const delta::Description description = program_.circuit()->operatorAt(node).describe(*this);
    if (description.what.empty()) return addOperator(*node.input(), depth);
    const std::string indent(2 * depth, ' ');

    const bool repeated =
        !shown_.insert(&node).second && (!node.inputs.empty() || !description.state.empty());
    lines.push_back(indent + description.what + ": " + (repeated ? "the same as above" : description.how));
    if (repeated) return;
    if (!description.state.empty()) lines.push_back(indent + "  Stores " + description.state + sizeOf(node));
    for (const algebra::PlanPtr& input : node.inputs | std::views::drop(description.hidden_inputs)) {
      if (input != node.inputs.back() || !hasOwnMatcher(node) || isStored(*input))
        addOperator(*input, depth + 1);
    }
  }

  std::vector<std::string> lines;

 private:
  static bool isStored(const Plan& node) {
    const bool passes =
        node.as<algebra::Indexed>() || (node.as<algebra::Project>() && node.input()->as<algebra::Counts>());
    return passes ? isStored(*node.input()) : algebra::isStateful(node);
  }

  static bool hasOwnMatcher(const Plan& node) {
    return node.as<algebra::Join>() && node.as<algebra::Join>()->kind == algebra::Join::Kind::Left;
  }

  [[nodiscard]] std::string sizeOf(const Plan& node) const {
    const auto number = static_cast<std::size_t>(program_.circuit()->stateNumber(node));
    if (number >= program_.storage.states().size()) return "";
    const Datum bytes = pg::call(OidFunctionCall1Coll, F_PG_TOTAL_RELATION_SIZE, InvalidOid,
                                 ObjectIdGetDatum(program_.storage.states()[number]));
    return " (" + std::string(pg::guard([&] {
             return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, bytes));
           })) +
           ')';
  }

  [[nodiscard]] algebra::Scalars& scalars() const override { return expressions_; }

  [[nodiscard]] std::string columnsIn(const algebra::Exprs& values) const override {
    algebra::Keys read;
    for (const algebra::ColumnId column : algebra::Builder(expressions_).reads(values))
      read.push_back({column});
    const auto is_computed = [](algebra::Expr value) {
      const Node* node = query::nodeOf(value);
      return IsA(node, FuncExpr) && pg::as<FuncExpr>(node)->args != NIL &&
             !IsA(query::withoutRelabels(linitial(pg::as<FuncExpr>(node)->args)), Var);
    };
    return keys(std::ranges::any_of(values, is_computed) ? "an expression of " : "", read);
  }

  [[nodiscard]] std::string keys(const char* prefix, const algebra::Keys& keys) const override {
    std::vector<std::string> names;
    for (const algebra::Key& key : keys) {
      const std::string& name = expressions_.typeOf(key.column).name;
      names.push_back(name.empty() ? "an expression" : pg::quoteIdentifier(name));
    }
    return names.empty() ? "" : prefix + pg::join(names);
  }

  [[nodiscard]] std::string relation(const algebra::Scan& scan) const override {
    return pg::qualifiedRelationName(scan.relation);
  }

  [[nodiscard]] std::string feed(const algebra::Scan& scan) const override {
    if (program_.declaration.maintain.isKeptByWriters()) return "changes come from triggers";
    return program_.sourceOf(scan).need == engine::Source::Need::Keys
               ? "changed keys come from the WAL"
               : "changes and old rows come from the WAL";
  }

  engine::Program& program_;
  query::Expressions& expressions_;
  std::set<const Plan*> shown_;
};

std::string headline(const engine::Program& program, const catalog::Progress& progress) {
  const std::string subject = "Materialized view " + program.name;
  if (!program.declaration.maintain.followsChanges())
    return subject + " is recomputed by REFRESH and kept.refresh_stale only.";
  if (!program.slowParts().empty())
    return subject + " has a part that is recomputed on a change: " + pg::join(program.slowParts(), "; ") +
           '.';
  if (progress.stateless)
    return subject + " is recomputed on every change while one of its subqueries fails on some row.";
  return subject + " is kept incrementally.";
}

std::string explainView(Oid view) {
  catalog::requireVisible(view);
  pg::call(LockRelationOid, view, AccessShareLock);
  const std::unique_ptr<engine::Program> program =
      engine::Program::load(view, catalog::requireDeclaration(view));
  program->storage.bind();
  Explainer explainer(*program);
  std::vector<std::string>& lines = explainer.lines;
  lines.push_back(headline(*program, catalog::progressOf(view)));
  if (program->declaration.maintain.isKeptByWriters()) lines.push_back(immediate::describeLocking(*program));
  if (program->circuit() != nullptr) explainer.addOperator(*program->circuit()->root(), 0);
  for (const std::string& statement : program->indexAdvice())
    lines.push_back("This index would help: " + statement);
  return pg::join(lines, "\n");
}

}  // namespace
}  // namespace kept::api

KEPT_FUNCTION(kept_explain) {
  return PointerGetDatum(kept::pg::call(cstring_to_text, kept::api::explainView(PG_GETARG_OID(0)).c_str()));
}
