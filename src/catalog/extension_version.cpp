#include "catalog/extension_version.hpp"

#include "catalog/readers.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_extension.h"
}

namespace kept::catalog {

std::string installedVersion() {
  std::string version;
  scanWithTexts(ExtensionRelationId, [&](const void* row, TextColumn text) {
    if (std::strcmp(NameStr(pg::as<FormData_pg_extension>(row)->extname), "pg_kept") == 0)
      version = text(Anum_pg_extension_extversion);
  });
  return version;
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
