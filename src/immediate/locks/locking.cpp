#include "immediate/locks/locking.hpp"

#include "pg/values/builtins.hpp"
#include "query/analysis.hpp"
#include "query/calls.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "optimizer/clauses.h"
}

namespace kept::immediate {
namespace {

bool anyExpression(const algebra::Plan* node, FunctionRef<bool(Node*)> test) {
  bool found = false;
  algebra::withExpressions(*node, [&](algebra::Expr expr) {
    found = found || test(query::nodeOf(expr));
    return expr;
  });
  return found;
}

// A leakproof function raises no error that depends on its arguments.
bool mayRaise(const algebra::Plan* node) {
  return !node->as<algebra::Totals>() && !node->as<algebra::Counts>() &&
         anyExpression(node, [](Node* expr) { return pg::call(contain_leaked_vars, expr); });
}

// Text search, collations and time zones all come in by way of a text or a configuration.
bool restsOnOutsideData(Oid function) {
  if (!pg::isBuiltIn(function)) return true;
  const pg::CachedRow row(PROCOID, function);
  const auto* form = row.form<FormData_pg_proc>();
  const Oid* types = form->proargtypes.values;
  return form->provolatile != PROVOLATILE_IMMUTABLE ||
         (!form->proleakproof && std::any_of(types, types + form->pronargs, [](Oid type) {
           return type == TEXTOID || type == REGCONFIGOID || type == REGDICTIONARYOID;
         }));
}

bool mayDrift(const algebra::Plan* plan) {
  const auto drifts = [](Node* node, int /*depth*/) {
    return std::ranges::any_of(query::functionsOf(node), restsOnOutsideData);
  };
  return anyExpression(plan, [&](Node* expr) { return pg::contains(expr, drifts); });
}

// Below a lone Totals node, or where there is no state, an insert removes nothing.
void noteDrift(delta::Circuit& circuit, Locking& locking) {
  std::vector<const algebra::Plan*> drifting = algebra::nodesOf(circuit.root());
  std::erase_if(drifting, [](const algebra::Plan* node) { return !mayDrift(node); });
  locking.drifts_on_removal = !drifting.empty();
  if (locking.only_totals && circuit.states().empty()) return;
  if (locking.only_totals) {
    const algebra::Plan* totals = circuit.states().front();
    for (const algebra::Plan* below : algebra::nodesOf(totals->input())) std::erase(drifting, below);
    std::erase(drifting, totals);
  }
  locking.drifts_on_insert = !drifting.empty();
}

Locking locksOf(engine::Program& program) {
  if (program.circuit() == nullptr || !program.recomputedParts().empty())
    return {.whole_because = "a part of the query is recomputed", .may_misfire = true};
  const std::vector<const algebra::Plan*> nodes = algebra::nodesOf(program.circuit()->root());
  const std::vector<const algebra::Plan*>& states = program.circuit()->states();
  const bool raises = std::ranges::any_of(nodes, mayRaise);
  if (std::ranges::any_of(nodes, [](const algebra::Plan* node) {
        return node->as<algebra::Join>() || node->as<algebra::Recursion>();
      }))
    return {.whole_because = "a change is joined with rows that others may be writing",
            .may_misfire = raises};

  const bool keyed = !query::analyzeView(program.view).keys.empty();
  if (!keyed && states.empty()) return {.whole_because = "the view has no key, so its rows may repeat"};
  const bool partitioned = !program.declaration.fields.partition_by.empty();
  if (partitioned && states.empty()) return {.whole_because = "they share the statistics of its targets"};
  const bool only_totals = states.empty() || (states.size() == 1 && states.front()->as<algebra::Totals>());
  return {.claims_rows = !keyed,
          .claims_targets = partitioned,
          .only_totals = only_totals,
          .may_misfire = raises && !only_totals};
}

}  // namespace

Locking lockingOf(engine::Program& program) {
  Locking locking = locksOf(program);
  if (program.circuit() != nullptr) noteDrift(*program.circuit(), locking);
  return locking;
}

std::string describeLocking(engine::Program& program) {
  const Locking locking = lockingOf(program);
  if (locking.whole())
    return "Writers lock the whole view until they commit, as " + locking.whole_because + '.';
  if (program.circuit()->states().empty()) return "Writers take no lock beyond those on their own rows.";
  return std::string("Writers lock only the groups that they change") +
         (locking.claims_rows ? ", and the view's rows that equal theirs" : "") +
         (locking.claims_targets ? ", and their targets." : ".");
}

void lockWhole(Oid view) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, view, 0);
  if (pg::call(LockAcquire, &tag, ExclusiveLock, false, false) == LOCKACQUIRE_OK)
    pg::call(AcceptInvalidationMessages);
}

}  // namespace kept::immediate
