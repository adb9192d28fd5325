#include "engine/signature/signature.hpp"

#include "algebra/build.hpp"
#include "engine/signature/definitions.hpp"
#include "pg/memory.hpp"
#include "query/expand.hpp"
#include "row/packer.hpp"
#include "row/row_format.hpp"
#include "store/locator.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_inherits.h"
}

namespace kept::engine {
namespace {

// Raise this when states are stored or rules work differently, and every view rebuilds itself.
constexpr int kStateFormat = 6;

// A stored query may name its view and the view's columns. A replacement's must sign as its target's will.
Query* withoutViewsOwnEntries(const void* stored) {
  Query* query = pg::copy(pg::as<Query>(stored));
  for (auto* entry : pg::each<RangeTblEntry>(query->rtable)) {
    if (entry->rtekind != RTE_RELATION || query::isSource(entry)) continue;
    entry->relid = InvalidOid;
    entry->eref->colnames = NIL;
  }
  return query;
}

// The query need not read a map's key, and then a rewrite may change it. That makes the key's index and
// constraint anew. The constraint is the better sign, as it outlasts REINDEX CONCURRENTLY.
void signMapKey(Relation leaf, Signature& signature) {
  const Oid identity = pg::call(RelationGetReplicaIndex, leaf);
  const Oid index = OidIsValid(identity) ? identity : leaf->rd_pkindex;
  if (!OidIsValid(index)) return signature.add(index);
  Oid constraint = pg::call(get_index_constraint, index);
  // REINDEX CONCURRENTLY may have passed it to the index's copy just now.
  for (const Oid copy : pg::each<Oid>(pg::call(RelationGetIndexList, leaf))) {
    if (!OidIsValid(constraint) && store::columnsOfIndex(copy) == store::columnsOfIndex(index))
      constraint = pg::call(get_index_constraint, copy);
  }
  signature.add(OidIsValid(constraint) ? constraint : index);
}

// PostgreSQL lets a rewrite change the columns that a query reads only as part of a whole row.
void signLeaf(const Source& source, Oid leaf, bool whole_rows, Signature& signature) {
  const pg::OpenRelation relation(leaf, AccessShareLock);
  signature.add(leaf);
  if (whole_rows || relation->rd_rel->relkind == RELKIND_MATVIEW)
    signature.add(relation->rd_rel->relfilenode);
  if (!relation->rd_rel->relispopulated) signature.add("unpopulated");  // a first fill may write no row
  if (whole_rows) signature.add(relation->rd_att->natts);
  if (source.need == Source::Need::Keys) signMapKey(relation.get(), signature);
  const TupleConstr* constraints = relation->rd_att->constr;
  for (int i = 0; constraints != nullptr && i < constraints->num_defval; ++i) {
    // SET EXPRESSION rewrites the column unlogged, also with the same text, and makes this row anew.
    const AttrNumber number = constraints->defval[i].adnum;
    if (TupleDescAttr(relation->rd_att, number - 1)->attgenerated != '\0')
      signature.add(pg::call(GetAttrDefaultOid, leaf, number));
  }
}

// Anything can have been done to a table that was detached and attached again.
void signLinks(Oid child, Oid top, Signature& signature) {
  pg::checkStackDepth();
  if (child == top) return;
  const pg::OpenRelation links(InheritsRelationId, AccessShareLock);
  ScanKeyData key;
  pg::call(ScanKeyInit, &key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, child);
  SysScanDesc scan =
      pg::call(systable_beginscan, links.get(), InheritsRelidSeqnoIndexId, true, nullptr, 1, &key);
  const pg::Finally end([&] { systable_endscan(scan); });
  while (HeapTuple link = pg::call(systable_getnext, scan)) {
    signature.add(HeapTupleHeaderGetRawXmin(link->t_data));
    signLinks(pg::as<FormData_pg_inherits>(GETSTRUCT(link))->inhparent, top, signature);
  }
}

class Signer {
 public:
  Signer(const query::Expressions& expressions, Oid tablespace) : expressions_(expressions) {
    add(kStateFormat);
    add(tablespace);
    add(GetUserId());
  }

  // Nothing keeps a rewrite from changing a column that only a body in text reads.
  void bodies(const query::BodyUse& named) {
    for (const Oid function : named.functions) definitions_.function(function);
    for (const Oid relation : named.relations) definitions_.type(pg::call(get_rel_type_id, relation));
    for (const Oid view : named.called_views) {
      const Query* definition = query::storedQuery(view);
      add(pg::call(nodeToString, definition));
      definitions_.contents(definition);
    }
    if (named.tick != 0) add(named.tick);
  }

  void plan(const algebra::PlanPtr& root) {
    std::map<const algebra::Plan*, std::size_t> numbers;
    for (const algebra::Plan* node : nodesOf(root)) {
      numbers.emplace(node, numbers.size());
      add(node->op.index());
      for (const algebra::PlanPtr& input : node->inputs) add(numbers.at(input.get()));
      for (const algebra::ColumnId id : node->columns) column(id);
      const algebra::Properties own = algebra::propertiesOf(*node);
      for (const algebra::Expr* expr : own.expressions) expression(expr->handle);
      keys(own.groups);
      keys(own.order);
      for (const std::int64_t parameter : own.parameters) add(parameter);
      if (const auto* scan = node->as<algebra::Scan>(); scan != nullptr && !scan->with_children) add("only");
      if (const auto* opaque = node->as<algebra::Opaque>()) wholeQuery(*opaque);
    }
    definitions_.finish();
  }

  void source(const Source& source) {
    const bool whole_rows = signature_.relations.contains(source.relation);
    for (const Leaf& leaf : source.leaves) {
      if (leaf.relation == source.relation) {
        signLeaf(source, leaf.relation, whole_rows, signature_);
        continue;
      }
      Signature mark;
      signLeaf(source, leaf.relation, whole_rows, mark);
      signLinks(leaf.relation, source.relation, mark);
      if (source.tells_leaves) add(mark.hash);  // its rows cannot be moved without their table's OID
      signature_.members.push_back(
          {source.relation, leaf.relation, mark.hash, signature_.fileOf(source, leaf)});
    }
  }

  Signature finish() {
    std::ranges::sort(signature_.members, {},
                      [](const catalog::Member& member) { return std::pair(member.source, member.leaf); });
    signature_.without_members = signature_.hash;
    signature_.hash = signature_.hashWith(signature_.members);
    return signature_;
  }

 private:
  void add(std::uint64_t number) { signature_.add(number); }
  void add(const char* text) { signature_.add(text); }

  // Columns are numbered as they appear, since their ids shift when a source gains a column.
  int numberOf(algebra::ColumnId id) {
    return columns_.try_emplace(id, static_cast<int>(columns_.size()) + 1).first->second;
  }

  void column(algebra::ColumnId id) {
    const ColumnType& type = expressions_.typeOf(id);
    for (const Oid part : {static_cast<Oid>(numberOf(id)), type.type, type.collation}) add(part);
    definitions_.type(type.type);
    definitions_.collation(type.collation);
  }

  void keys(const algebra::Keys& keys) {
    add(keys.size());
    for (const algebra::Key& key : keys) {
      for (const Oid part :
           {static_cast<Oid>(numberOf(key.column)), key.equality, key.order, key.nulls_first ? 1U : 0U})
        add(part);
    }
  }

  void wholeQuery(const algebra::Opaque& opaque) {
    add(pg::call(nodeToString, withoutViewsOwnEntries(opaque.query.handle)));
    definitions_.contents(opaque.query.handle);
    // A function may read any column, and nothing keeps a rewrite from changing it.
    for (const algebra::Scan& read : opaque.sources) {
      if (signature_.has_cached_plans) definitions_.type(pg::call(get_rel_type_id, read.relation));
    }
  }

  void expression(const void* tree) {
    {
      const pg::Arena scratch("pg_kept signing");
      const pg::InContext in_scratch(scratch);
      add(pg::call(nodeToString, query::replaceColumns(tree, [&](algebra::ColumnId id) {
                     return pg::as<Node>(pg::call(makeVar, numberOf(id), 1, InvalidOid, -1, InvalidOid, 0));
                   })));
    }
    definitions_.contents(tree);
  }

  const query::Expressions& expressions_;
  Signature signature_;
  std::map<algebra::ColumnId, int> columns_;
  Definitions definitions_{signature_};
};

}  // namespace

void Signature::add(std::uint64_t number) { hash = combineHashes(hash, number); }

void Signature::add(std::string_view text) { add(hashOf(text)); }

std::uint64_t Signature::hashWith(const std::vector<catalog::Member>& others) const {
  std::uint64_t whole = without_members;
  for (const catalog::Member& member : others)
    whole = combineHashes(combineHashes(whole, member.source), member.mark);
  return whole;
}

// Outside its parent, nothing keeps a table's columns from being rewritten, dropped or renamed.
std::uint64_t Signature::fileOf(const Source& source, const Leaf& leaf) const {
  Signature file;
  signLeaf(source, leaf.relation, relations.contains(source.relation), file);
  file.add(pg::OpenRelation(leaf.relation, AccessShareLock)->rd_rel->relfilenode);
  for (const int number : leaf.numbersOf(source.attributes)) {
    file.add(number);
    file.add(pg::call(get_atttype, leaf.relation, static_cast<AttrNumber>(number)));
  }
  return file.hash;
}

Signature signatureOf(const algebra::PlanPtr& plan, const std::vector<Source>& sources,
                      const query::Expressions& expressions, Oid tablespace, const query::BodyUse& named) {
  Signer signer(expressions, tablespace);
  signer.bodies(named);
  signer.plan(plan);
  for (const Source& source : sources) signer.source(source);
  return signer.finish();
}

}  // namespace kept::engine
