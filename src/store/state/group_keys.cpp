#include "store/state/group_keys.hpp"

#include "algebra/build.hpp"
#include "row/composite.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "access/nbtree.h"
#include "catalog/pg_operator.h"
}

namespace kept::store {
namespace {

FmgrInfo* functionInfo(Oid function) {
  auto* info = pg::allocate<FmgrInfo>();
  pg::call(fmgr_info, function, info);
  return info;
}

}  // namespace

bool isExact(const algebra::Key& key, const ColumnType& type) {
  if (!OidIsValid(key.equality)) return true;
  int modifier = type.modifier;
  const Oid base = pg::call(getBaseTypeAndTypmod, type.type, &modifier);
  const TypeCacheEntry* entry =
      pg::call(lookup_type_cache, base, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
  if (entry->eq_opr != key.equality || base == INTERVALOID || (base == BPCHAROID && modifier < 0))
    return false;
  if (base == NUMERICOID) return modifier >= 0;
  if (pg::call(type_is_collatable, base)) {
    if (!OidIsValid(type.collation) || !pg::call(get_collation_isdeterministic, type.collation)) return false;
  }
  const Oid promise = pg::call(get_opfamily_proc, entry->btree_opf, entry->btree_opintype,
                               entry->btree_opintype, BTEQUALIMAGE_PROC);
  return OidIsValid(promise) && DatumGetBool(pg::call(OidFunctionCall1Coll, promise, type.collation,
                                                      ObjectIdGetDatum(entry->btree_opintype)));
}

GroupKeys::GroupKeys(const algebra::Keys& keys, const query::Expressions& expressions)
    : format_(expressions.typesOf(algebra::columnsOf(keys))) {
  for (const algebra::Key& key : keys) {
    Part& part = parts_.emplace_back();
    if (isExact(key, expressions.typeOf(key.column))) continue;
    exact_ = false;
    part.equals = functionInfo(pg::call(get_opcode, key.equality));
    part.by_fields = key.equality == RECORD_EQ_OP;
    RegProcedure hashes = InvalidOid;
    if (key.hashable && pg::call(get_op_hash_functions, key.equality, &hashes, nullptr))
      part.hashes = functionInfo(hashes);
  }
  one_word_ = exact_ && size() == 1 && format_.value(0).byValue();
}

std::uint64_t GroupKeys::hashByEquality(std::size_t part, Datum value) const {
  if (parts_[part].hashes != nullptr)
    return DatumGetUInt32(
        pg::call(FunctionCall1Coll, parts_[part].hashes, format_.types()[part].collation, value));
  if (!parts_[part].by_fields) return 0;
  const pg::Arena scratch("pg_kept value");
  const pg::InContext in_scratch(scratch);
  return hashOfFields(value);
}

bool GroupKeys::equalByOperator(std::size_t part, Datum left, Datum right) const {
  return parts_[part].equals != nullptr &&
         DatumGetBool(
             pg::call(FunctionCall2Coll, parts_[part].equals, format_.types()[part].collation, left, right));
}

std::int64_t GroupKeys::hashOfParts(Row row, const std::vector<std::size_t>& positions) const {
  std::uint64_t result = 0;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Datum value = row.values[positions[i]];
    result = combineHashes(result, row.nulls[positions[i]]       ? 0
                                   : parts_[i].equals == nullptr ? format_.value(i).hash(value)
                                                                 : hashByEquality(i, value));
  }
  return static_cast<std::int64_t>(result);
}

bool GroupKeys::equal(Row left, Row right, const std::vector<std::size_t>& positions) const {
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::size_t at = positions[i];
    if (left.nulls[at] != right.nulls[at]) return false;
    if (left.nulls[at] || format_.value(i).sameImage(left.values[at], right.values[at])) continue;
    if (!equalByOperator(i, left.values[at], right.values[at])) return false;
  }
  return true;
}

}  // namespace kept::store
