#include "engine/program.hpp"

#include "algebra/passes/passes.hpp"
#include "catalog/former_identity.hpp"
#include "engine/checks/refusals.hpp"
#include "engine/checks/rights.hpp"
#include "engine/checks/size_limits.hpp"
#include "engine/checks/stored_time_words.hpp"
#include "engine/checks/time_uses.hpp"
#include "engine/signature/definitions.hpp"
#include "pg/names.hpp"
#include "query/expand.hpp"
#include "query/function_reads.hpp"
#include "query/time/clock.hpp"
#include "query/time/time_flow.hpp"
#include "query/translate/translate.hpp"
#include "store/state/state_relation.hpp"

#include "pg/postgres.hpp"

namespace kept::engine {
namespace {

using algebra::PlanPtr;

void addOnce(std::vector<Oid>& list, Oid item) {
  const auto place = std::ranges::lower_bound(list, item);
  if (place == list.end() || *place != item) list.insert(place, item);
}

// Reading a view that has kept.security_invoker takes rights to what its own query reads.
void addRelationsBehind(Oid source, std::set<Oid>& relations) {
  pg::checkStackDepth();
  const auto declaration = catalog::readDeclaration(source);
  if (!declaration || !declaration->security_invoker) return;
  pg::walk(query::writeOut(query::storedQuery(source), pg::relationOwner(source)).query, [&](Node* node,
                                                                                             int /*depth*/) {
    const auto* entry = pg::as<RangeTblEntry>(node);
    if (IsA(node, RangeTblEntry) && OidIsValid(entry->relid) && relations.insert(entry->relid).second)
      addRelationsBehind(entry->relid, relations);
    return true;
  });
}

void requireStorable(const PlanPtr& root, const query::Expressions& expressions) {
  for (const algebra::Plan* node : algebra::nodesOf(root)) {
    if (!algebra::isStateful(*node)) continue;
    if (node->columns.size() + algebra::propertiesOf(*node).order.size() + 2 + store::kHiddenColumns >
        MaxHeapAttributeNumber)
      throw algebra::NoOperator("an intermediate result with this many columns");
    for (const algebra::ColumnId column : node->columns) {
      const Oid type = expressions.typeOf(column).type;
      if (!holdsRows(type) && pg::call(get_typtype, type) == TYPTYPE_PSEUDO)
        throw algebra::NoOperator("an intermediate result of a pseudo-type");
    }
  }
}

bool isOpaqueWhole(const algebra::Plan& plan) {
  return plan.as<algebra::Project>() ? isOpaqueWhole(*plan.input()) : plan.as<algebra::Opaque>() != nullptr;
}

}  // namespace

Program::Program(Oid view, const Query* analyzed, catalog::Declaration declaration,
                 const std::string& bare_name, bool afresh)
    : view(view),
      name(OidIsValid(view) ? pg::qualifiedRelationName(view) : bare_name),
      owner(GetUserId()),
      declaration(std::move(declaration)),
      catalog_(expressions_, afresh ? std::set<std::uint64_t>() : store::notesWithStates(view),
               this->declaration.maintain.isKeptByWriters()) {
  const pg::InContext in_program(memory_);
  const query::WrittenOut written = this->declaration.maintain.followsChanges()
                                        ? query::writeOut(analyzed)
                                        : query::WrittenOut{query::expandViews(analyzed)};
  Query* expanded = written.query;
  named_in_bodies_ = written.named;
  path_hints_ = PathHints(expanded);
  std::string whole_because;
  path_hints_.around([&] { whole_because = inspect(written, bare_name); });
  whole_query_ = query::withTicks(expanded, tick());
  reads_clock_ = functions_read_clock_ || query::readsClockParameter(whole_query_);
  watchFunctions([&] { compile(whole_query_, bare_name, whole_because); });
  listRelations(expanded);
  if (this->declaration.maintain.hasWorker()) planOldRows();
}

void requireNone(const std::vector<std::string>& recomputed_parts, const std::string& view_name) {
  if (recomputed_parts.empty()) return;
  pg::raise({ERRCODE_FEATURE_NOT_SUPPORTED,
             "materialized view \"" + view_name + "\" cannot be kept incrementally with " +
                 recomputed_parts.front(),
             "That part would be recomputed whole on a change.",
             "Rewrite that part, or turn off kept.require_incremental."});
}

std::unique_ptr<Program> Program::load(Oid view, const catalog::Declaration& declaration, bool afresh) {
  const Query* stored = query::storedQuery(view);
  const pg::AsRole as_owner(pg::relationOwner(view), declaration.settings);
  return std::make_unique<Program>(view, stored, declaration, pg::relationName(view), afresh);
}

std::vector<std::string> Program::slowParts() const {
  return algebra::concat(recomputed_parts_, {catalog_.full_reads.begin(), catalog_.full_reads.end()});
}

Timestamp Program::tick() const { return declaration.maintain.hasWorker() ? declaration.tick : 0; }

// Answers why no rule can serve, if that is plain already.
std::string Program::inspect(const query::WrittenOut& written, const std::string& name) {
  if (!declaration.maintain.followsChanges()) return "kept.maintain = 'manual'";
  if (written.failure) pg::raise(*written.failure);
  if (written.named.relations.contains(view)) refuse(name, "a function that reads the view itself", "");
  Query* expanded = written.query;
  const FunctionUse use = refuseUnkeepable(expanded, name, tick() != 0);
  checkTimeUses(expanded, declaration, name);
  checkRightsToCall(written.calls);
  checkRights(expanded);
  checkStoredTimeWords(expanded, use.time_parsers);
  for (const Oid table : use.reference_tables) addOnce(read_by_functions_, table);
  views_of_functions_ = use.views;
  for (const Oid read : use.views) addOnce(read_by_functions_, read);
  functions_read_clock_ = use.clock.has_value();
  if (use.tables.empty()) return use.clock ? use.clock->function + ", which reads the current time" : "";
  if (declaration.maintain.isKeptByWriters()) refuseFunctionSources(use, expanded, name);
  const auto& [first, read] = *use.tables.begin();
  for (const auto& entry : use.tables) {
    function_sources_.push_back(entry.first);
    for (const Oid member : relationsOfScan(entry.first, true)) addOnce(read_by_functions_, member);
  }
  return read.function + ", which reads " + pg::quotedRelationName(first);
}

// Triggers are made from what SQL queries name.
void Program::refuseFunctionSources(const FunctionUse& use, const Query* expanded,
                                    const std::string& name) const {
  for (const auto& [table, read] : use.tables) {
    if (read.by_queries && named_in_bodies_.relations.contains(table)) continue;
    refuseAt(
        expanded, read.call,
        refusalOf(name, read.function, "It reads " + pg::quotedRelationName(table) + ".",
                  read.by_queries
                      ? "Set kept.maintain = 'async'."
                      : "Write the function as one query in LANGUAGE sql, or set kept.maintain = 'async'."));
  }
}

void Program::watchFunctions(FunctionRef<void()> work) const {
  path_hints_.around([&] {
    declaration.maintain.followsChanges() ? query::allowFunctionReads(read_by_functions_, work) : work();
  });
}

void Program::compile(const Query* expanded, const std::string& name, const std::string& whole_because) {
  const bool manual = !declaration.maintain.followsChanges();
  const PlanPtr root = whole_because.empty() ? prepare(expanded, name)
                                             : query::translateAsOpaque(expanded, expressions_, whole_because,
                                                                        function_sources_);
  format_ = plans.formatOf(root->columns);
  sources_ = sourcesOf(root);
  if (!manual) schedule_ = query::Schedule(root, declaration.settings);
  if (functions_read_clock_) schedule_.addStep(query::lastTick(tick()));
  query::BodyUse named = named_in_bodies_;
  named.called_views = views_of_functions_;
  named.tick = functions_read_clock_ ? tick() : 0;
  signature_ = signatureOf(root, sources_, expressions_,
                           manual ? InvalidOid : pg::call(get_rel_tablespace, view), named);
  if (!manual && signature_.has_cached_plans) forgetCachedPlans();
  for (const algebra::Plan* node : algebra::nodesOf(root)) {
    const auto* opaque = node->as<algebra::Opaque>();
    const bool constant = !manual && opaque != nullptr && opaque->sources.empty() && !opaque->reads_clock &&
                          !functions_read_clock_;
    if (opaque != nullptr && !constant) recomputed_parts_.push_back(opaque->reason);
  }
  if (isOpaqueWhole(*root)) return;
  if (declaration.maintain.hasWorker()) makePrefilters(root);
  for (const algebra::Plan* node : circuit_.emplace(root, expressions_).states()) storage.addState(*node);
}

PlanPtr Program::prepare(const Query* expanded, const std::string& name) {
  try {
    PlanPtr plan = query::translate(expanded, expressions_, query::Purpose::Maintenance);
    if (declaration.maintain.hasWorker()) plan = withOldRowMaps(plan, declaration.old_rows, expressions_);
    plan = catalog_.prepareForMaintenance(plan);
    checkSize(plan, name);
    requireStorable(plan, expressions_);
    return plan;
  } catch (const algebra::NoOperator& missing) {
    catalog_.full_reads.clear();
    catalog_.advice.clear();
    return query::translateAsOpaque(expanded, expressions_, missing.construct);
  }
}

void Program::listRelations(const Query* expanded) {
  pg::walk(expanded, [&](Node* node, int /*depth*/) {
    const auto* entry = pg::as<RangeTblEntry>(node);
    if (!IsA(node, RangeTblEntry) || !OidIsValid(entry->relid) || entry->relid == view) return true;
    for (const Oid relation : relationsOfScan(entry->relid, query::isSource(entry) && entry->inh))
      addOnce(relations_, relation);
    return true;
  });
  std::set<Oid> behind;
  for (const Source& source : sources_) {
    for (const Leaf& leaf : source.leaves) addOnce(leaves_, leaf.relation);
    addRelationsBehind(source.relation, behind);
  }
  for (const Oid relation : behind) addOnce(relations_, relation);
  for (const Oid relation : read_by_functions_) addOnce(relations_, relation);
}

void Program::planOldRows() {
  for (const Source& source : sources_) {
    for (const Leaf& leaf : source.leaves) {
      if (source.need != Source::Need::Rows || pg::call(get_rel_relkind, leaf.relation) == RELKIND_MATVIEW)
        continue;
      const bool logs = catalog::logsWholeRows(leaf.relation);
      if (logs ||
          (declaration.old_rows != catalog::OldRows::Map && obstacleToWholeRows(leaf.relation).empty())) {
        addOnce(whole_row_tables_, leaf.relation);
        if (!logs) addOnce(unprepared_tables_, leaf.relation);
      } else if (!source.attributes.empty()) {
        recomputed_parts_.push_back("updates and deletes of table " + pg::quotedRelationName(leaf.relation) +
                                    ", which logs no old rows");
      }
    }
  }
}

void Program::makePrefilters(const PlanPtr& root) {
  const auto needs_every_change = [](const algebra::Plan* node) {
    return node->as<algebra::Opaque>() || node->as<algebra::OldRowMap>();
  };
  if (std::ranges::any_of(algebra::nodesOf(root), needs_every_change)) return;
  if (std::ranges::any_of(sources_, &Source::tells_leaves)) return;
  for (const Source& source : sources_) prefilters_.emplace_back(root, source, expressions_);
}

bool Program::mayConcern(SourceChanges& changes) {
  return prefilters_.empty() ||
         std::ranges::any_of(prefilters_, [&](Prefilter& prefilter) { return prefilter.passesAny(changes); });
}

bool Program::restsOn(Oid relation) const noexcept {
  return std::ranges::binary_search(relations_, relation) ||
         std::ranges::count(storage.states(), relation) > 0 || signature_.relations.contains(relation);
}

const Source& Program::sourceOf(const algebra::Scan& scan) const {
  return *std::ranges::find_if(sources_, [&](const Source& source) { return source.isReadBy(scan); });
}

void Program::run(PlannedStmt* statement, const query::Inputs& inputs,
                  FunctionRef<void(delta::Row, int)> receive) const {
  watchFunctions([&] { query::run(statement, inputs, receive); });
}

void Program::runWholeQuery(Timestamp now, delta::Sink sink) const {
  // A plan may hold what a function has read.
  if (!function_sources_.empty() || functions_read_clock_) forgetCachedPlans();
  const auto compute = [&] {
    query::run(query::plan(pg::copy(whole_query_), query::Workload::AsWritten), {{}, now, now},
               [&](delta::Row row, int /*columns*/) { sink(row, 1); });
  };
  watchFunctions([&] { functions_read_clock_ ? query::atLastTick(now, tick(), compute) : compute(); });
}

}  // namespace kept::engine
