#include "pg/hooks/utility.hpp"

#include "pg/user_code.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/event_trigger.h"
#include "tcop/utility.h"
}

namespace kept::pg {
namespace {

struct Handler {
  bool (*wants)(const Node*);
  void (*handle)(Utility&);
};

std::vector<Handler> handlers;
ProcessUtility_hook_type next_utility_hook = nullptr;

void fireEventTriggers(void (*fire)(Node*), Node* statement) {
  const auto theirs = asCaller();
  call(fire, statement);
}

void processUtility(PlannedStmt* planned, const char* text, bool shared_tree, ProcessUtilityContext context,
                    ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                    QueryCompletion* completion) {
  Utility{planned, text, shared_tree, context, parameters, environment, destination, completion}
      .proceedUnguarded();
}

}  // namespace

const Node* Utility::statement() const { return planned->utilityStmt; }

Node* Utility::editStatement() {
  if (shared_tree) planned = copy(planned);
  shared_tree = false;
  return planned->utilityStmt;
}

void Utility::proceed() {
  const auto theirs = asCaller();
  guard([&] { proceedUnguarded(); });
}

void Utility::proceedUnguarded() {
  while (next_handler < handlers.size()) {
    const Handler& handler = handlers[next_handler++];
    if (handler.wants == nullptr) return handler.handle(*this);
    if (handler.wants(statement())) return entry([&] { handler.handle(*this); });
  }
  (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
      planned, text, shared_tree, static_cast<ProcessUtilityContext>(context), parameters, environment,
      destination, completion);
}

void Utility::runInstead(FunctionRef<Oid()> body) const {
  requireWritable();
  Node* tree = planned->utilityStmt;
  const bool complete = context != PROCESS_UTILITY_SUBCOMMAND;
  const bool collecting = complete && call(EventTriggerBeginCompleteQuery);
  try {
    if (complete) fireEventTriggers(EventTriggerDDLCommandStart, tree);
    const ObjectAddress relation{RelationRelationId, body(), 0};
    call(EventTriggerCollectSimpleCommand, relation, InvalidObjectAddress, tree);
    if (complete) fireEventTriggers(EventTriggerDDLCommandEnd, tree);
  } catch (...) {
    if (collecting) EventTriggerEndCompleteQuery();
    throw;
  }
  if (collecting) EventTriggerEndCompleteQuery();
  call(CommandCounterIncrement);
}

void Utility::requireWritable() const {
  guard([&] {
    const char* command = CreateCommandName(planned->utilityStmt);
    PreventCommandIfReadOnly(command);
    PreventCommandIfParallelMode(command);
    PreventCommandDuringRecovery(command);
  });
}

void runUtility(Node* statement, const std::string& text) {
  auto* planned = KEPT_NODE(PlannedStmt);
  planned->commandType = CMD_UTILITY;
  planned->utilityStmt = statement;
  const auto theirs = asCaller();
  call(ProcessUtility, planned, copyText(text), false, PROCESS_UTILITY_QUERY, nullptr, nullptr, None_Receiver,
       nullptr);
}

void onUtility(bool (*wants)(const Node*), void (*handle)(Utility&)) {
  if (handlers.empty()) next_utility_hook = std::exchange(ProcessUtility_hook, processUtility);
  handlers.push_back({wants, handle});
}

}  // namespace kept::pg
