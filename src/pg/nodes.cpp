// Tree walks whose visitors may throw. PostgreSQL's walkers are C frames, so an exception is parked
// while they return, and thrown again on the other side.
#include <exception>

#include "pg/postgres.hpp"

namespace kept::pg {
namespace {

template <class Result>
struct Traversal {
  FunctionRef<Result(Node*, int)> visit;
  const void* root;
  int depth = 0;
  std::exception_ptr failure{};

  Result ask(Node* node) noexcept {
    try {
      return visit(node, depth);
    } catch (...) {
      failure = std::current_exception();
      return {};
    }
  }
};

bool walkNode(Node* node, void* context) {
  auto* walk = static_cast<Traversal<bool>*>(context);
  if (node == nullptr) return false;
  if (!walk->ask(node) || IsA(node, RangeTblEntry)) return walk->failure != nullptr;
  if (!IsA(node, Query)) return expression_tree_walker(node, KEPT_WALKER(walkNode), context);
  const int step = node == walk->root ? 0 : 1;
  walk->depth += step;
  const bool stop =
      query_tree_walker(as<Query>(node), KEPT_WALKER(walkNode), context, QTW_EXAMINE_RTES_BEFORE);
  walk->depth -= step;
  return stop;
}

Node* rewriteNode(Node* node, void* context) {
  auto* walk = static_cast<Traversal<Node*>*>(context);
  if (node == nullptr || walk->failure) return node;
  if (Node* replacement = walk->ask(node)) return replacement;
  if (!IsA(node, Query)) return expression_tree_mutator(node, KEPT_MUTATOR(rewriteNode), context);
  const int step = node == walk->root ? 0 : 1;
  walk->depth += step;
  Query* query = query_tree_mutator(as<Query>(node), KEPT_MUTATOR(rewriteNode), context, 0);
  walk->depth -= step;
  return as<Node>(query);
}

}  // namespace

// Every pass over a query comes through these two, and so hears a cancel.
void walk(const void* tree, FunctionRef<bool(Node*, int)> visit) {
  checkForInterrupts();
  Traversal<bool> traversal{visit, tree};
  call(walkNode, as<Node>(tree), &traversal);
  if (traversal.failure) std::rethrow_exception(traversal.failure);
}

std::vector<const Node*> armsOf(const Node* condition, BoolExprType kind) {
  std::vector<const Node*> arms;
  walk(condition, [&](Node* node, int /*depth*/) {
    const bool splits = IsA(node, BoolExpr) && as<BoolExpr>(node)->boolop == kind;
    if (!splits) arms.push_back(node);
    return splits;
  });
  return arms;
}

Node* rewrite(const void* tree, FunctionRef<Node*(Node*, int)> replace) {
  checkForInterrupts();
  Traversal<Node*> traversal{replace, tree};
  Node* result = call(rewriteNode, as<Node>(tree), &traversal);
  if (traversal.failure) std::rethrow_exception(traversal.failure);
  return result;
}

}  // namespace kept::pg
