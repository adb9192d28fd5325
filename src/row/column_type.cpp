#include "row/column_type.hpp"

#include "pg/postgres.hpp"

namespace kept {

bool holdsRows(Oid type) {
  const Oid element = pg::call(get_base_element_type, type);
  return OidIsValid(element) ? holdsRows(element) : pg::call(type_is_rowtype, type);
}

ColumnTypes typesOf(const TupleDescData* descriptor) {
  ColumnTypes types;
  for (int i = 0; i < descriptor->natts; ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(pg::as<TupleDescData>(descriptor), i);
    types.push_back({column->atttypid, column->atttypmod, column->attcollation, NameStr(column->attname)});
  }
  return types;
}

TupleDescData* descriptorOf(const ColumnTypes& types) {
  TupleDesc descriptor = pg::call(CreateTemplateTupleDesc, static_cast<int>(types.size()));
  AttrNumber number = 0;
  for (const ColumnType& type : types) {
    const std::string name = "c" + std::to_string(++number);
    pg::call(TupleDescInitEntry, descriptor, number, name.c_str(), type.type, type.modifier, 0);
    pg::call(TupleDescInitEntryCollation, descriptor, number, type.collation);
  }
  return descriptor;
}

}  // namespace kept
