#include "catalog/extension_version.hpp"

#include "pg/handles.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_extension.h"
#include "commands/extension.h"
}

namespace kept::catalog {
namespace {

// Runs under a guard. Null where the extension is not installed.
const char* versionIn(Relation extensions) {
  ScanKeyData key;
  ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("pg_kept"));
  SysScanDesc scan = systable_beginscan(extensions, ExtensionNameIndexId, true, nullptr, 1, &key);
  const char* version = nullptr;
  if (HeapTuple row = systable_getnext(scan)) {
    bool null = false;
    version = TextDatumGetCString(heap_getattr(row, Anum_pg_extension_extversion, extensions->rd_att, &null));
  }
  systable_endscan(scan);
  return version;
}

}  // namespace

std::string installedVersion() {
  const char* found = pg::call(versionIn, pg::OpenRelation(ExtensionRelationId, AccessShareLock).get());
  return found != nullptr ? found : "";
}

std::optional<pg::Report> versionMismatch() {
  if (IsBinaryUpgrade) return std::nullopt;
  const std::string installed = installedVersion();
  if (installed.empty() || installed == PG_KEPT_VERSION) return std::nullopt;
  if (creating_extension && CurrentExtensionObject == pg::call(get_extension_oid, "pg_kept", true))
    return std::nullopt;

  return pg::Report{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "extension \"pg_kept\" is at version " + installed +
                        " in this database, but the server has loaded version " PG_KEPT_VERSION,
                    "Kept views stay readable, but cannot be made, changed or brought up to date.",
                    strverscmp(installed.c_str(), PG_KEPT_VERSION) < 0
                        ? "Run ALTER EXTENSION pg_kept UPDATE; as a superuser."
                        : "Install pg_kept " + installed + ", and restart the server to load it."};
}

void requireMatchingVersion() {
  if (const auto mismatch = versionMismatch()) pg::raise(*mismatch);
}

}  // namespace kept::catalog
