#include "maintain/signature.hpp"

#include "algebra/build.hpp"
#include "maintain/reach.hpp"
#include "maintain/refusals.hpp"
#include "store/row_format.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "common/hashfn.h"
#include "utils/catcache.h"
}

namespace kept::maintain {
namespace {

// Raise this when states are stored or rules work differently, and every view rebuilds itself.
constexpr int kStateFormat = 1;

using namespace algebra;  // NOLINT(google-build-using-namespace)

class Signer {
 public:
  explicit Signer(const query::Expressions& expressions) : expressions_(expressions) {
    add(kStateFormat);
    add(GetUserId());
  }

  void plan(const PlanPtr& root) {
    std::map<const Plan*, std::size_t> numbers;
    for (const Plan* node : nodesOf(root)) {
      numbers.emplace(node, numbers.size());
      add(node->op.index());
      for (const PlanPtr& input : node->inputs) add(numbers.at(input.get()));
      for (const ColumnId id : node->columns) column(id);
      withExpressions(*node, [&](Expr expr) {
        expression(expr.handle);
        return expr;
      });
      details(*node);
    }
    for (const Oid type : std::exchange(types_, {})) describeType(type);
  }

  void source(const Source& source) {
    std::set<Oid> leaves;
    for (const Leaf& leaf : source.leaves) leaves.insert(leaf.relation);
    // PostgreSQL lets a rewrite change the columns that a query reads only as part of a whole row.
    const bool whole_rows = signature_.relations.contains(source.relation);
    for (const Oid leaf : leaves) {
      const pg::OpenRelation relation(leaf, AccessShareLock);
      add(leaf);
      membership(leaf, source.relation);
      if (whole_rows || relation->rd_rel->relkind == RELKIND_MATVIEW) add(relation->rd_rel->relfilenode);
      if (whole_rows) add(relation->rd_att->natts);
      if (source.need == Source::Need::Keys) mapKey(relation.get());
      const TupleConstr* constraints = relation->rd_att->constr;
      for (int i = 0; constraints != nullptr && i < constraints->num_defval; ++i) {
        if (TupleDescAttr(relation->rd_att, constraints->defval[i].adnum - 1)->attgenerated != '\0')
          add(constraints->defval[i].adbin);
      }
    }
  }

  [[nodiscard]] const Signature& signature() const { return signature_; }

 private:
  void add(std::uint64_t number) { signature_.hash = store::combineHashes(signature_.hash, number); }
  void add(const char* text) {
    add(hash_bytes_extended(reinterpret_cast<const unsigned char*>(text), static_cast<int>(std::strlen(text)),
                            0));
  }

  // The query need not read a map's key, and then a rewrite may change it. That makes the key's index and
  // constraint anew. The constraint is the better sign, as it outlasts REINDEX CONCURRENTLY.
  void mapKey(Relation leaf) {
    const Oid identity = pg::call(RelationGetReplicaIndex, leaf);
    const Oid index = OidIsValid(identity) ? identity : leaf->rd_pkindex;
    const Oid constraint = OidIsValid(index) ? pg::call(get_index_constraint, index) : InvalidOid;
    add(OidIsValid(constraint) ? constraint : index);
  }

  // Anything can have been done to a table that was detached and attached again.
  void membership(Oid child, Oid top) {
    pg::checkStackDepth();
    if (child == top) return;
    const pg::OpenRelation links(InheritsRelationId, AccessShareLock);
    ScanKeyData key;
    pg::call(ScanKeyInit, &key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, child);
    SysScanDesc scan =
        pg::call(systable_beginscan, links.get(), InheritsRelidSeqnoIndexId, true, nullptr, 1, &key);
    const pg::Finally end([&] { systable_endscan(scan); });
    while (HeapTuple link = pg::call(systable_getnext, scan)) {
      add(HeapTupleHeaderGetRawXmin(link->t_data));
      membership(pg::as<FormData_pg_inherits>(GETSTRUCT(link))->inhparent, top);
    }
  }

  // Columns are numbered as they appear, since their ids shift when a source gains a column.
  int numberOf(ColumnId id) {
    return columns_.try_emplace(id, static_cast<int>(columns_.size()) + 1).first->second;
  }

  void column(ColumnId id) {
    const query::ColumnType& type = expressions_.typeOf(id);
    for (const Oid part : {static_cast<Oid>(numberOf(id)), type.type, type.collation}) add(part);
    types_.insert(type.type);
  }

  void keys(const Keys& keys) {
    add(keys.size());
    for (const Key& key : keys) {
      for (const Oid part :
           {static_cast<Oid>(numberOf(key.column)), key.equality, key.order, key.nulls_first ? 1U : 0U})
        add(part);
    }
  }

  void details(const Plan& node) {
    keys(groupKeys(node));
    if (const auto* scan = node.as<Scan>()) {
      add(scan->relation);
      for (const int attribute : scan->attributes) add(attribute);
    } else if (const auto* join = node.as<Join>()) {
      add(static_cast<int>(join->kind));
    } else if (const auto* window = node.as<Window>()) {
      keys(concat(window->order, window->presort));
    } else if (const auto* top = node.as<TopK>()) {
      keys(top->order);
      for (const std::int64_t part :
           {top->limit.value_or(-1), top->offset, std::int64_t{top->with_ties ? 1 : 0}})
        add(part);
    } else if (const auto* opaque = node.as<Opaque>()) {
      add(pg::call(nodeToString, opaque->query.handle));
      contents(opaque->query.handle);
    }
  }

  void expression(const void* tree) {
    add(pg::call(nodeToString, query::replaceColumns(tree, [&](ColumnId id) {
                   return pg::as<Node>(pg::call(makeVar, numberOf(id), 1, InvalidOid, -1, InvalidOid, 0));
                 })));
    contents(tree);
  }

  void contents(const void* tree) {
    pg::walk(tree, [&](Node* node, int /*depth*/) {
      if (IsA(node, Var) || IsA(node, Const) || IsA(node, RowExpr) || IsA(node, CoerceViaIO) ||
          IsA(node, FuncExpr))
        types_.insert(pg::call(exprType, node));
      prints_ = prints_ || IsA(node, XmlExpr) || pg::call(pg::isJsonExpression, node);
      for (const Oid called : functionsOf(node)) function(called);
      return true;
    });
  }

  void function(Oid oid) {
    if (!functions_.insert(oid).second) return;
    const pg::CachedRow row(PROCOID, oid);
    const auto* form = row.form<FormData_pg_proc>();
    prints_ = prints_ || form->provolatile != PROVOLATILE_IMMUTABLE || oid >= FirstNormalObjectId;
    if (oid < FirstNormalObjectId) return;
    signature_.has_user_functions = true;
    add(form->proisstrict ? 1 : 0);
    if (form->prokind == PROKIND_AGGREGATE) aggregate(oid);
    if (const auto settings = row.attribute(Anum_pg_proc_proconfig))
      add(pg::call(OidOutputFunctionCall, F_ARRAY_OUT, *settings));
    const auto parsed = row.attribute(Anum_pg_proc_prosqlbody);
    const Datum body = parsed ? *parsed : row.attribute(Anum_pg_proc_prosrc).value_or(0);
    const char* source = pg::guard([&] { return TextDatumGetCString(body); });
    add(source);
    if (parsed) return contents(pg::call(stringToNode, source));
    if (form->prolang == ClanguageId || form->prolang == INTERNALlanguageId) return;
    for (const std::string& name : namesIn(source)) {
      for (const Oid named : userFunctionsNamed(name)) function(named);
    }
  }

  void aggregate(Oid oid) {
    const pg::CachedRow row(AGGFNOID, oid);
    if (!row) return;
    const auto* form = row.form<FormData_pg_aggregate>();
    for (const Oid part : {form->aggtransfn, form->aggfinalfn, form->aggcombinefn, form->aggserialfn,
                           form->aggdeserialfn, form->aggmtransfn, form->aggminvtransfn, form->aggmfinalfn,
                           form->aggsortop, form->aggtranstype, form->aggmtranstype})
      add(part);
    for (const int column : {Anum_pg_aggregate_agginitval, Anum_pg_aggregate_aggminitval}) {
      const auto initial = row.attribute(column);
      add(initial ? 1 : 0);
      if (initial) add(pg::guard([&] { return TextDatumGetCString(*initial); }));
    }
  }

  void describeType(Oid declared) {
    if (declared < FirstNormalObjectId || !types_.insert(declared).second) return;
    const Oid type = pg::call(getBaseType, declared);
    for (const Oid inner : {pg::call(get_element_type, type), pg::call(get_range_subtype, type),
                            pg::call(get_multirange_range, type)})
      describeType(inner);
    if (pg::call(type_is_enum, type) && prints_) enumLabels(type);
    const Oid relation = pg::call(get_typ_typrelid, type);
    if (!OidIsValid(relation)) return;
    signature_.relations.insert(relation);
    for (const query::ColumnType& field : store::typesOf(pg::call(lookup_rowtype_tupdesc_copy, type, -1))) {
      add(field.name.c_str());
      describeType(field.type);
    }
  }

  void enumLabels(Oid type) {
    CatCList* list = pg::guard([&] { return SearchSysCacheList1(ENUMTYPOIDNAME, type); });
    std::map<Oid, std::string> labels;
    for (int i = 0; i < list->n_members; ++i) {
      const auto* value = pg::as<FormData_pg_enum>(GETSTRUCT(&list->members[i]->tuple));
      labels[value->oid] = NameStr(value->enumlabel);
    }
    ReleaseSysCacheList(list);
    for (const auto& label : labels) add(label.second.c_str());
  }

  const query::Expressions& expressions_;
  Signature signature_;
  std::map<ColumnId, int> columns_;
  std::set<Oid> types_;
  std::set<Oid> functions_;
  bool prints_ = false;  // whether anything could turn an enum value into text, or back
};

}  // namespace

Signature signatureOf(const PlanPtr& plan, const std::vector<Source>& sources,
                      const query::Expressions& expressions) {
  Signer signer(expressions);
  signer.plan(plan);
  for (const Source& source : sources) signer.source(source);
  return signer.signature();
}

}  // namespace kept::maintain
