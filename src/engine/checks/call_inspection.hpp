// Judges the functions that a view's query calls, and those that they call. A body is believed only as far
// as it cannot be read: that of a function in C, or in a language other than SQL and PL/pgSQL.
#pragma once

#include <map>
#include <string>

#include "engine/checks/refusals.hpp"
#include "engine/checks/text_body.hpp"

namespace kept::engine {

class CallInspection {
 public:
  explicit CallInspection(const std::string& view_name) : view_(view_name) {}

  // One node of the query, without its children.
  void expression(Node* node);
  FunctionUse finish();

 private:
  // Whose body is being read.
  struct Caller {
    std::string name{};
    bool vouched = false;      // it, or one that calls it, is IMMUTABLE
    bool sees_latest = false;  // it, or one that calls it, is VOLATILE, and so takes snapshots of its own
    bool in_text = false;
    bool parses_times = false;
  };

  void builtIn(Oid function, Node* node);
  void printedTypes(Node* node);
  void usersFunction(Oid function);
  void impliedCalls(Oid function);
  void parsedBody(const Node* body);
  void textBody(const TextBody& body);
  void namedCall(const TextBody::Call& call, bool has_times_of_day);
  void read(Oid relation);
  [[noreturn]] void refuseCall(const std::string& construct, const std::string& why) const;
  [[noreturn]] void refuseCaller(const std::string& why) const;

  const std::string& view_;
  Caller caller_;
  FunctionUse use_;
  std::map<std::string, bool> visited_;  // by the function and how it is called: whether it parses times
  Oid naming_type_ = 0;                  // of any value that is printed with an object's name
  bool prints_records_ = false;
};

}  // namespace kept::engine
