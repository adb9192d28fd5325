// Judges the functions that a view's query calls, and those that they call. A body is believed only as far
// as it cannot be read: that of a function in C, or in a language other than SQL and PL/pgSQL.
#pragma once

#include <map>
#include <string>

#include "engine/checks/call_walk.hpp"
#include "engine/checks/refusals.hpp"

namespace kept::engine {

class CallInspection final : public CallWalk {
 public:
  explicit CallInspection(const std::string& view_name) : view_(view_name) {}

  void inspect(Node* node) { expression(inspected_ = node); }  // of the view's query, without its children
  FunctionUse finish();

 private:
  // Whose body is being read.
  struct Caller {
    std::string name{};
    bool vouched = false;  // it, or one that calls it, is IMMUTABLE
    bool queries = true;   // it, and each one that calls it, is one query in SQL
    bool in_text = false;
    bool parses_times = false;
  };

  void usersFunction(Oid function) override;
  void judge(Node* node) override;
  void judgeNamedRelation(Oid relation) override;
  void judgeNamedCall(const TextBody::Call& call, const TextBody& body) override;
  void judgeBuiltIn(Oid function, Node* node) override;
  void judgePrinted(Oid type) override;
  void judgeText(const TextBody& body);
  void judgeMark(Oid function, bool readable, bool one_query) const;
  [[noreturn]] void refuseCall(const std::string& construct, const std::string& why,
                               const std::string& cure = "") const;
  [[noreturn]] void refuseCaller(const std::string& why, const std::string& cure = "") const;

  const std::string& view_;
  Node* inspected_ = nullptr;
  Caller caller_;
  FunctionUse use_;
  std::map<std::string, bool> visited_;  // by the function and how it is called: whether it parses times
  Oid naming_type_ = 0;                  // of any value that is printed with an object's name
  bool prints_records_ = false;
};

}  // namespace kept::engine
