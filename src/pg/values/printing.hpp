// A value as its type's output function prints it.
#pragma once

#include "pg/postgres.hpp"

namespace kept::pg {

inline const char* printValue(Oid type, Datum value) {
  Oid output = InvalidOid;
  bool varlena = false;
  call(getTypeOutputInfo, type, &output, &varlena);
  return call(OidOutputFunctionCall, output, value);
}

}  // namespace kept::pg
