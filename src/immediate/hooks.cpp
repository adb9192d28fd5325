// The moments at which immediate views are brought up to date.
#include "immediate/capture/captured.hpp"
#include "immediate/locks/claims.hpp"
#include "immediate/locks/ddl_locks.hpp"
#include "immediate/members.hpp"
#include "immediate/mode.hpp"
#include "immediate/review.hpp"
#include "immediate/settle.hpp"
#include "pg/hooks/utility.hpp"
#include "pg/hooks/writes.hpp"
#include "pg/scans/removed_rows.hpp"
#include "pg/user_code.hpp"

#include "pg/postgres.hpp"

extern "C" {
#include "commands/trigger.h"
#include "tcop/utility.h"
}

namespace kept::immediate {
namespace {

bool writesRowsItself(const Node* statement) {
  return IsA(statement, TruncateStmt) || (IsA(statement, CopyStmt) && pg::as<CopyStmt>(statement)->is_from);
}

void aroundStatement(pg::Utility& utility) {
  const Node* statement = utility.statement();
  const bool complete = utility.context != PROCESS_UTILITY_SUBCOMMAND && !IsA(statement, TransactionStmt);
  const std::size_t first_note = noteCount();
  const auto runCounted = [&] {
    const auto proceed = [&] { utility.proceedUnguarded(); };
    writesRowsItself(statement) ? pg::whileWriting(proceed) : proceed();
  };
  const auto follow = [&] {
    noteStatement(statement);
    // A script may be halfway through our own system tables.
    if (!creating_extension) reviewSince(first_note);
    settle();
  };
  if (!complete || !mayLockSources(statement)) {
    runCounted();
    if (complete) pg::entry(follow);
    return;
  }
  pg::entry([&] {
    const pg::Locks ahead = lockAheadOf(statement);
    noteConcurrentDetach(statement);
    const SetAsideScope dropped_rows;
    if (!ahead.empty()) readAheadOfDrop(statement);
    {
      const auto theirs = pg::asCaller();
      pg::guard(runCounted);
    }
    follow();
    pg::unlock(ahead);
  });
}

// Replication and deferred triggers write outside any statement. A sink can queue more such triggers.
void settleBeforeCommit() {
  reviewSince(0);
  while (anyCaptured() && !pg::isWriting()) {
    settle();
    const auto theirs = pg::asCaller();
    pg::call(AfterTriggerFireDeferred);
  }
}

void onTransaction(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
    if (anyCaptured() || noteCount() > 0) pg::entry([] { settleBeforeCommit(); });
  } else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE) {
    if (anyCaptured()) dropCaptured(0);
    forgetClaims();
    forgetNotes();
    pg::forgetRemovedRows(InvalidSubTransactionId);
  }
}

void onSubtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId /*parent*/,
                      void* /*unused*/) {
  if (event == SUBXACT_EVENT_ABORT_SUB) pg::forgetRemovedRows(own);
  if (!anyCaptured()) return;
  if (event == SUBXACT_EVENT_PRE_COMMIT_SUB) pg::entry([] { passCapturedToParent(); });
  if (event == SUBXACT_EVENT_ABORT_SUB) dropCaptured(GetCurrentTransactionNestLevel());
}

}  // namespace

void installHooks() {
  pg::onWritingStatementEnd(settle);
  pg::onUtility(nullptr, aroundStatement);
  installReviewHook();
  RegisterXactCallback(onTransaction, nullptr);
  RegisterSubXactCallback(onSubtransaction, nullptr);
}

}  // namespace kept::immediate
