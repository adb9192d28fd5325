#include "ddl/schema/secrets.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
}

namespace kept::ddl {
namespace {

emit_log_hook_type next_log_hook = nullptr;

// It goes by words alone, since the text may be mistyped, or be a part of a string.
const char* secretIn(const char* text) noexcept {
  const char* create = text != nullptr ? strcasestr(text, "create") : nullptr;
  const char* rest = create != nullptr ? strcasestr(create, "connection") : nullptr;
  if (rest == nullptr || (strcasestr(rest, "kafka") == nullptr && strcasestr(rest, "registry") == nullptr))
    return nullptr;
  const char* options = std::strchr(rest, '(');
  for (const char* word : {"password", "ssl", "@"}) {
    if (strcasestr(rest, word) != nullptr) return options != nullptr ? options : rest;
  }
  return nullptr;
}

void cutAtSecret(char* text) noexcept {
  if (const char* secret = secretIn(text)) strlcpy(text + (secret - text), "...", std::strlen(secret) + 1);
}

void redactLogEntry(ErrorData* entry) noexcept {
  if (secretIn(debug_query_string) != nullptr) entry->hide_stmt = true;
  if (entry->elevel == LOG) {
    cutAtSecret(entry->message);
    cutAtSecret(entry->detail);
  }
  cutAtSecret(entry->context);
  cutAtSecret(entry->internalquery);
  if (next_log_hook != nullptr) next_log_hook(entry);
}

}  // namespace

void installLogRedaction() { next_log_hook = std::exchange(emit_log_hook, redactLogEntry); }

void concealingSecrets(const std::string& text, FunctionRef<void()> body) {
  if (secretIn(text.c_str()) == nullptr) return body();
  pg::call(pgstat_report_activity, STATE_RUNNING, "CALL kept.execute('CREATE CONNECTION ...')");
  try {
    body();
  } catch (const pg::Error& error) {
    ErrorData* data = error.data();
    data->hide_stmt = true;
    data->context = data->internalquery = nullptr;
    if (char* quote = std::strstr(data->message, " at or near ")) *quote = '\0';
    if (const int position = std::exchange(data->internalpos, 0); position > 0 && data->detail == nullptr) {
      const std::string place =
          "At character " + std::to_string(position) + " of a text that may hold a secret.";
      data->detail = pg::call(MemoryContextStrdup, data->assoc_context, place.c_str());
    }
    throw;
  }
}

}  // namespace kept::ddl
