#include "pg/user_code.hpp"

#include "pg/handles.hpp"
#include "pg/hooks/objects.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_language.h"
}

namespace kept::pg {
namespace {

bool role_is_unstated = false;

// Only a superuser can install a function in C, or one in the extension's schema.
void refuseUnlessTrusted(Oid function) {
  const Oid language = CachedRow(PROCOID, function).form<FormData_pg_proc>()->prolang;
  if (language == ClanguageId || language == INTERNALlanguageId ||
      call(get_func_namespace, function) == extensionSchema())
    return;
  raise({ERRCODE_INTERNAL_ERROR,
         "pg_kept was about to run function " + std::string(call(format_procedure, function)) +
             " as the wrong role",
         "", "Report this as a fault in pg_kept."});
}

void checkUserCode(Oid function) {
  if (role_is_unstated && !InSecurityRestrictedOperation() && !isBuiltIn(function))
    entry([&] { refuseUnlessTrusted(function); });
}

}  // namespace

void installUserCodeCheck() { onFunctionUse(checkUserCode); }

Scoped<bool> inExtensionCode() noexcept { return {role_is_unstated, true}; }

bool isExtensionsWork() noexcept { return role_is_unstated; }

Scoped<bool> asCaller() noexcept { return {role_is_unstated, false}; }

}  // namespace kept::pg
