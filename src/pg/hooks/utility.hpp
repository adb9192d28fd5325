// The one utility hook. A statement goes down the handlers that want it, outermost first, and then to
// PostgreSQL. One that no handler wants enters no C++ frame.
#pragma once

#include <string>

#include "pg/error.hpp"

struct ParamListInfoData;
struct QueryCompletion;
struct QueryEnvironment;
struct _DestReceiver;  // NOLINT(bugprone-reserved-identifier)

namespace kept::pg {

// One statement, with the arguments of ProcessUtility.
struct Utility {
  PlannedStmt* planned;
  const char* text;
  bool shared_tree;  // whether the tree belongs to a cached plan
  int context;
  ParamListInfoData* parameters;
  QueryEnvironment* environment;
  _DestReceiver* destination;
  QueryCompletion* completion;  // may be null
  std::size_t next_handler = 0;

  [[nodiscard]] const Node* statement() const;
  Node* editStatement();  // a tree that may be changed before `proceed`

  // Runs the statement: the further handlers, other extensions' hooks, and PostgreSQL.
  void proceed();
  void proceedUnguarded();  // it may longjmp

  // Runs `body` in the statement's place, between its event triggers. It returns the relation.
  void runInstead(FunctionRef<Oid()> body) const;

  // Raises where DDL is not allowed, for a handler that acts before it proceeds.
  void requireWritable() const;
};

// A handler proceeds, or acts instead. With no `wants` it gets every statement, and enters C++ itself.
void onUtility(bool (*wants)(const Node*), void (*handle)(Utility&));

// Runs a statement that needs no analysis as if the user had typed it, with hooks and event triggers.
void runUtility(Node* statement, const std::string& text);

}  // namespace kept::pg
