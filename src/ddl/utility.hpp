// The utility hook. Each statement goes down a chain of handlers, and then to PostgreSQL.
#pragma once

#include "pg/error.hpp"

struct ParamListInfoData;
struct QueryCompletion;
struct QueryEnvironment;
struct _DestReceiver;  // NOLINT(bugprone-reserved-identifier)

namespace kept::ddl {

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

  // Runs the statement: the rest of the chain, other extensions' hooks, and PostgreSQL.
  void proceed();

  // Runs `body` in the statement's place, between its event triggers. It returns the relation.
  void runInstead(FunctionRef<Oid()> body) const;

  // Raises where DDL is not allowed, for a handler that acts before it proceeds.
  void requireWritable() const;
};

// Runs a statement that needs no analysis as if the user had typed it, with hooks and event triggers.
void runStatement(Node* statement, const std::string& text);

// Handlers. Each sees the statements that its row in utility.cpp names, and proceeds or acts instead.
void createView(Utility& utility);
void explain(Utility& utility);
void alterView(Utility& utility);
void refreshView(Utility& utility);
void addFieldsAfterIndex(Utility& utility);
void noteRestoredIndex(Utility& utility);
void labelObject(Utility& utility);
void reviewKeysAfter(Utility& utility);
void followRenames(Utility& utility);
void updateExtension(Utility& utility);

// Hooks of other kinds, which installDeclarationHooks installs too.
void installLabelProvider();
void installObjectHook();

void installDeclarationHooks();

}  // namespace kept::ddl
