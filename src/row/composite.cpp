#include "row/composite.hpp"

#include "row/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept {
namespace {

Datum canonicalRow(Datum value) {
  const RowFields row(value);
  for (int i = 0; i < row.descriptor->natts; ++i) {
    const FormData_pg_attribute* field = TupleDescAttr(row.descriptor, i);
    if (!row.nulls[i] && field->attlen == -1) row.values[i] = canonicalValue(row.values[i], field->atttypid);
  }
  return PointerGetDatum(pg::call(heap_form_tuple, row.descriptor, row.values, row.nulls)->t_data);
}

Datum canonicalArray(Datum value) {
  const ArrayItems items(value);
  const auto [type, length, by_value, alignment] = items.element;
  for (int i = 0; i < items.count; ++i)
    items.values[i] = items.nulls[i] ? 0 : canonicalValue(items.values[i], type);
  return PointerGetDatum(pg::call(construct_md_array, items.values, items.nulls, ARR_NDIM(items.array),
                                  ARR_DIMS(items.array), ARR_LBOUND(items.array), type, length, by_value,
                                  alignment));
}

}  // namespace

RowFields::RowFields(Datum row) {
  HeapTupleData tuple{};
  tuple.t_data = pg::guard([&] { return DatumGetHeapTupleHeader(row); });
  tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
  type = HeapTupleHeaderGetTypeId(tuple.t_data);
  number = HeapTupleHeaderGetTypMod(tuple.t_data);
  descriptor = pg::call(lookup_rowtype_tupdesc_copy, type, number);
  values = pg::allocate<Datum>(descriptor->natts);
  nulls = pg::allocate<bool>(descriptor->natts);
  pg::call(heap_deform_tuple, &tuple, descriptor, values, nulls);
  for (int i = 0; i < descriptor->natts; ++i)
    nulls[i] = nulls[i] || TupleDescAttr(descriptor, i)->attisdropped;
}

ElementType::ElementType(Oid type) : type(type) {
  pg::call(get_typlenbyvalalign, type, &length, &by_value, &alignment);
}

ArrayItems::ArrayItems(Datum value)
    : array(pg::guard([&] { return DatumGetArrayTypeP(value); })), element(ARR_ELEMTYPE(array)) {
  pg::call(deconstruct_array, array, element.type, element.length, element.by_value, element.alignment,
           &values, &nulls, &count);
}

Datum canonicalValue(Datum value, Oid type) {
  pg::checkStackDepth();
  if (pg::call(type_is_rowtype, type)) return canonicalRow(value);
  if (kept::holdsRows(type)) return canonicalArray(value);
  return pg::guard([&] { return PointerGetDatum(PG_DETOAST_DATUM(value)); });
}

std::uint64_t hashOfFields(Datum record) {
  const RowFields row(record);
  std::uint64_t hash = 0;
  for (int i = 0; i < row.descriptor->natts; ++i) {
    if (row.nulls[i]) continue;
    const FormData_pg_attribute* field = TupleDescAttr(row.descriptor, i);
    FmgrInfo* hashes =
        &pg::call(lookup_type_cache, field->atttypid, TYPECACHE_HASH_PROC_FINFO)->hash_proc_finfo;
    if (!OidIsValid(hashes->fn_oid)) continue;
    hash = combineHashes(
        hash, DatumGetUInt32(pg::call(FunctionCall1Coll, hashes, field->attcollation, row.values[i])));
  }
  return hash;
}

}  // namespace kept
