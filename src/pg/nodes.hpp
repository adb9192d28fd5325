// Guarded access to PostgreSQL's node trees and lists. Part of pg/postgres.hpp.
#pragma once

#define KEPT_NODE(type) kept::pg::allocateNode<type>(T_##type)

namespace kept::pg {

template <class T>
T* allocate(std::size_t count = 1) {
  return static_cast<T*>(call(palloc0, sizeof(T) * count));
}

template <class T>
T* allocateNode(NodeTag tag) {
  T* node = allocate<T>();
  reinterpret_cast<Node*>(node)->type = tag;
  return node;
}

template <class T>
T* as(const void* node) {
  return static_cast<T*>(const_cast<void*>(node));
}

template <class T>
T* copy(const T* node) {
  return static_cast<T*>(call(copyObjectImpl, node));
}

inline char* copyText(const std::string& text) { return call(pstrdup, text.c_str()); }

inline void append(List*& list, const void* item) { list = call(lappend, list, as<void>(item)); }
inline void appendOid(List*& list, Oid item) { list = call(lappend_oid, list, item); }
inline void appendInt(List*& list, int item) { list = call(lappend_int, list, item); }

template <class... Items>
List* listOf(const Items*... items) {
  List* list = NIL;
  (append(list, items), ...);
  return list;
}

// for (auto* entry : pg::each<TargetEntry>(list)); Oid and int read lists of those.
template <class T>
class each {
 public:
  struct Cursor {
    const List* list;
    int index;
    auto operator*() const {
      if constexpr (std::is_same_v<T, Oid>) {
        return list_nth_oid(list, index);
      } else if constexpr (std::is_same_v<T, int>) {
        return list_nth_int(list, index);
      } else {
        return static_cast<T*>(list_nth(list, index));
      }
    }
    void operator++() { ++index; }
    bool operator!=(const Cursor& /*end*/) const { return index < list_length(list); }
  };

  explicit each(const List* list) : list_(list) {}
  [[nodiscard]] Cursor begin() const { return {list_, 0}; }
  [[nodiscard]] Cursor end() const { return {list_, 0}; }

  template <class Test>
  bool any(Test test) const {
    for (const auto item : *this) {
      if (test(item)) return true;
    }
    return false;
  }

 private:
  const List* list_;
};

// Visits every node of an expression or query, parents first, range table entries included.
// `depth` counts the queries that enclose the node, starting from zero in the given tree.
// The visitor answers whether to go into the node's children.
void walk(const void* tree, FunctionRef<bool(Node*, int depth)> visit);

// The nodes that `walk` reaches, in its order; with a tag, only those of that kind.
template <class T = Node>
std::vector<T*> nodesIn(const void* tree, NodeTag tag = T_Invalid) {
  std::vector<T*> nodes;
  walk(tree, [&](Node* node, int /*depth*/) {
    if (tag == T_Invalid || nodeTag(node) == tag) nodes.push_back(as<T>(node));
    return true;
  });
  return nodes;
}

// The arguments of an AND or an OR, with those of any in it that is of the same kind. Anything else is its
// own only arm, and null has none.
std::vector<const Node*> armsOf(const Node* condition, BoolExprType kind);

// Copies an expression, putting in place of each node what `replace` gives for it. Null means
// "copy this node and ask about its children".
Node* rewrite(const void* tree, FunctionRef<Node*(Node*, int depth)> replace);

inline bool contains(const void* tree, FunctionRef<bool(Node*, int depth)> matches) {
  bool found = false;
  walk(tree, [&](Node* node, int depth) { return !(found = found || matches(node, depth)); });
  return found;
}

}  // namespace kept::pg
