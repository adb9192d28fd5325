#include "partitions/fields/type_labels.hpp"

#include <array>

#include "catalog/readers.hpp"
#include "partitions/records.hpp"
#include "store/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept::partitions {
namespace {

store::ColumnTypes attributesOf(Oid type) {
  if (!OidIsValid(pg::call(get_typ_typrelid, type))) return {};
  return store::typesOf(pg::call(lookup_rowtype_tupdesc_copy, type, -1));
}

void forEachTypeIn(Oid declared, FunctionRef<void(Oid)> visit) {
  if (!OidIsValid(declared)) return;
  pg::checkStackDepth();
  const Oid type = pg::call(getBaseType, declared);
  visit(type);
  for (const Oid inner : {pg::call(get_element_type, type), pg::call(get_range_subtype, type),
                          pg::call(get_multirange_range, type)})
    forEachTypeIn(inner, visit);
  for (const query::ColumnType& attribute : attributesOf(type)) forEachTypeIn(attribute.type, visit);
}

}  // namespace

std::string labelsIn(Oid type, std::set<Oid>& composites) {
  Packer labels;
  forEachTypeIn(type, [&](Oid part) {
    if (const Oid relation = pg::call(get_typ_typrelid, part)) composites.insert(relation);
    for (const query::ColumnType& attribute : attributesOf(part)) labels << attribute.name;
    if (!pg::call(type_is_enum, part)) return;
    for (const auto& [value, label] : catalog::labelsOfEnum(part)) labels << value << label;
  });
  return labels.bytes();
}

bool printsObjectNames(Oid type) {
  static constexpr std::array<Oid, 12> kNaming{
      REGCLASSOID,    REGCOLLATIONOID, REGCONFIGOID,    REGDICTIONARYOID, REGNAMESPACEOID, REGOPEROID,
      REGOPERATOROID, REGPROCOID,      REGPROCEDUREOID, REGROLEOID,       REGTYPEOID,      ACLITEMOID};
  bool found = false;
  forEachTypeIn(type, [&](Oid part) { found = found || std::ranges::count(kNaming, part) > 0; });
  return found;
}

}  // namespace kept::partitions
