#include "stats/fields/type_labels.hpp"

#include <array>

#include "catalog/readers.hpp"
#include "catalog/tables/records.hpp"
#include "pg/values/type_parts.hpp"
#include "row/row_format.hpp"

#include "pg/postgres.hpp"

namespace kept::stats {
namespace {

ColumnTypes attributesOf(Oid type) {
  if (!OidIsValid(pg::call(get_typ_typrelid, type))) return {};
  return typesOf(pg::call(lookup_rowtype_tupdesc_copy, type, -1));
}

}  // namespace

std::string labelsIn(Oid type, std::set<Oid>& composites) {
  Packer labels;
  pg::forEachTypeIn(type, [&](Oid part) {
    if (const Oid relation = pg::call(get_typ_typrelid, part)) composites.insert(relation);
    for (const ColumnType& attribute : attributesOf(part)) labels << attribute.name;
    if (!pg::call(type_is_enum, part)) return;
    for (const auto& [value, label] : catalog::labelsOfEnum(part)) labels << value << label;
  });
  return labels.bytes();
}

bool printsObjectNames(Oid type) {
  static constexpr std::array<Oid, 12> kNaming{
      REGCLASSOID,    REGCOLLATIONOID, REGCONFIGOID,    REGDICTIONARYOID, REGNAMESPACEOID, REGOPEROID,
      REGOPERATOROID, REGPROCOID,      REGPROCEDUREOID, REGROLEOID,       REGTYPEOID,      ACLITEMOID};
  return pg::containsType(type, [](Oid part) { return std::ranges::count(kNaming, part) > 0; });
}

}  // namespace kept::stats
