#include "pg/user_code.hpp"

#include "pg/handles.hpp"
#include "pg/names.hpp"
#include "pg/values/builtins.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/objectaccess.h"
#include "catalog/pg_language.h"
#include "utils/regproc.h"
}

namespace kept::pg {
namespace {

bool role_is_unstated = false;
object_access_hook_type after_user_code_check = nullptr;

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

void checkUserCode(ObjectAccessType access, Oid catalog, Oid object, int part, void* argument) {
  if (after_user_code_check != nullptr) after_user_code_check(access, catalog, object, part, argument);
  if (access == OAT_FUNCTION_EXECUTE && role_is_unstated && !InSecurityRestrictedOperation() &&
      !isBuiltIn(object))
    entry([&] { refuseUnlessTrusted(object); });
}

}  // namespace

void installUserCodeCheck() { after_user_code_check = std::exchange(object_access_hook, checkUserCode); }

Scoped<bool> inExtensionCode() noexcept { return {role_is_unstated, true}; }

Scoped<bool> asCaller() noexcept { return {role_is_unstated, false}; }

}  // namespace kept::pg
