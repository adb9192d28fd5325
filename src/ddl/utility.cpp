#include "ddl/utility.hpp"

#include <array>

#include "pg/handles.hpp"
#include "pg/postgres.hpp"
#include "pg/user_code.hpp"

extern "C" {
#include "commands/event_trigger.h"
#include "tcop/utility.h"
}

namespace kept::ddl {
namespace {

struct Handler {
  NodeTag statement;
  void (*handle)(Utility&);
};

// Outermost first. A kind of statement may have several handlers.
constexpr std::array kHandlers{
    Handler{T_AlterTableStmt, reviewKeysAfter},
    Handler{T_CreateStmt, reviewKeysAfter},
    Handler{T_CreateForeignTableStmt, reviewKeysAfter},
    Handler{T_DropStmt, reviewKeysAfter},
    Handler{T_DropOwnedStmt, reviewKeysAfter},
    Handler{T_IndexStmt, reviewKeysAfter},
    Handler{T_ViewStmt, reviewKeysAfter},
    Handler{T_AlterCollationStmt, reviewKeysAfter},
    Handler{T_AlterDatabaseRefreshCollStmt, reviewKeysAfter},
    Handler{T_ReindexStmt, reviewKeysAfter},
    Handler{T_CreateTableAsStmt, createView},
    Handler{T_ExplainStmt, explain},
    Handler{T_AlterTableStmt, alterView},
    Handler{T_RefreshMatViewStmt, refreshView},
    Handler{T_IndexStmt, addFieldsAfterIndex},
    Handler{T_IndexStmt, noteRestoredIndex},
    Handler{T_SecLabelStmt, labelObject},
    Handler{T_RenameStmt, followRenames},
    Handler{T_AlterObjectSchemaStmt, followRenames},
    Handler{T_AlterEnumStmt, followRenames},
    Handler{T_AlterExtensionStmt, updateExtension},
};

ProcessUtility_hook_type previous_hook = nullptr;

void runPostgres(const Utility& utility) {
  (previous_hook != nullptr ? previous_hook : standard_ProcessUtility)(
      utility.planned, utility.text, utility.shared_tree, static_cast<ProcessUtilityContext>(utility.context),
      utility.parameters, utility.environment, utility.destination, utility.completion);
}

void fireEventTriggers(void (*fire)(Node*), Node* statement) {
  const auto theirs = pg::asCaller();
  pg::call(fire, statement);
}

void processUtility(PlannedStmt* planned, const char* text, bool shared_tree, ProcessUtilityContext context,
                    ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                    QueryCompletion* completion) {
  Utility utility{planned, text, shared_tree, context, parameters, environment, destination, completion};
  if (std::ranges::count(kHandlers, nodeTag(planned->utilityStmt), &Handler::statement) == 0) {
    runPostgres(utility);
  } else {
    pg::entry([&] { utility.proceed(); });
  }
}

}  // namespace

const Node* Utility::statement() const { return planned->utilityStmt; }

Node* Utility::editStatement() {
  if (shared_tree) planned = pg::copy(planned);
  shared_tree = false;
  return planned->utilityStmt;
}

void Utility::proceed() {
  while (next_handler < kHandlers.size()) {
    const Handler& handler = kHandlers[next_handler++];
    if (handler.statement == nodeTag(statement())) return handler.handle(*this);
  }
  const auto theirs = pg::asCaller();
  pg::guard([&] { runPostgres(*this); });
}

void Utility::runInstead(FunctionRef<Oid()> body) const {
  requireWritable();
  Node* tree = planned->utilityStmt;
  const bool complete = context != PROCESS_UTILITY_SUBCOMMAND;
  const bool collecting = complete && pg::call(EventTriggerBeginCompleteQuery);
  try {
    if (complete) fireEventTriggers(EventTriggerDDLCommandStart, tree);
    const ObjectAddress relation{RelationRelationId, body(), 0};
    pg::call(EventTriggerCollectSimpleCommand, relation, InvalidObjectAddress, tree);
    if (complete) fireEventTriggers(EventTriggerDDLCommandEnd, tree);
  } catch (...) {
    if (collecting) EventTriggerEndCompleteQuery();
    throw;
  }
  if (collecting) EventTriggerEndCompleteQuery();
  pg::call(CommandCounterIncrement);
}

void Utility::requireWritable() const {
  pg::guard([&] {
    const char* command = CreateCommandName(planned->utilityStmt);
    PreventCommandIfReadOnly(command);
    PreventCommandIfParallelMode(command);
    PreventCommandDuringRecovery(command);
  });
}

void runStatement(Node* statement, const std::string& text) {
  auto* planned = KEPT_NODE(PlannedStmt);
  planned->commandType = CMD_UTILITY;
  planned->utilityStmt = statement;
  const auto theirs = pg::asCaller();
  pg::call(ProcessUtility, planned, pg::copyText(text), false, PROCESS_UTILITY_QUERY, nullptr, nullptr,
           None_Receiver, nullptr);
}

void installDeclarationHooks() {
  previous_hook = ProcessUtility_hook;
  ProcessUtility_hook = processUtility;
  installLabelProvider();
  installObjectHook();
}

}  // namespace kept::ddl
