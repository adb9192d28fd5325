#include "pg/compat/attributes.hpp"

#include <dlfcn.h>

#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "catalog/heap.h"
}

namespace kept::pg {
namespace {

// Recent minor releases give each column a version, in its options, by which they tell a row value of
// another layout. The server that runs this need not be of the minor release that it was built for.
Datum optionsOfNewColumn() {
  const auto next = reinterpret_cast<XLogRecPtr (*)()>(dlsym(RTLD_DEFAULT, "GetNextAttributeVersion"));
  const auto with_version =
      reinterpret_cast<Datum (*)(Datum, bool, XLogRecPtr)>(dlsym(RTLD_DEFAULT, "attoptions_set_version"));
  return next != nullptr && with_version != nullptr ? call(with_version, Datum{0}, true, call(next)) : 0;
}

}  // namespace

void insertAttributes(Oid relation, TupleDescData* added) {
  const Datum options = optionsOfNewColumn();
#if PG_VERSION_NUM >= 170000
  std::vector<FormExtraData_pg_attribute> extras(added->natts, {{0, true}, {options, options == 0}});
#else
  std::vector<Datum> extras(added->natts, options);
#endif
  call(InsertPgAttributeTuples, OpenRelation(AttributeRelationId, RowExclusiveLock).get(), added, relation,
       extras.data(), nullptr);
}

}  // namespace kept::pg
