// The statements of kept.execute that are this extension's.
#pragma once

#include <span>
#include <variant>

#include "kafka/objects/definition.hpp"
#include "pg/values/sql_text.hpp"

struct RangeVar;

namespace kept::kafka {

struct FormatClause {
  std::string name{};      // avro, json, text or bytes
  std::string registry{};  // the connection, for Avro
};

struct TopicClause {
  std::string connection{};
  std::string topic{};
};

struct CreateConnection {
  std::string name{};
  Properties options{};
};

struct CreateSource {
  std::string name{};
  TopicClause from{};
};

struct CreateTable {
  RangeVar* name = nullptr;
  std::string source{};
  FormatClause format{};
  avro::Json include = avro::Json::object();  // the name of each part's column
  std::string envelope = "none";
};

struct CreateSink {
  std::string name{};
  RangeVar* view = nullptr;
  TopicClause into{};
  std::vector<std::string> key{};
  bool enforced = true;
  FormatClause format{};
};

struct Drop {
  std::string kind{};  // connection, source or sink
  std::string name{};
  bool if_exists = false;
  bool cascade = false;
};

using KafkaStatement = std::variant<CreateConnection, CreateSource, CreateTable, CreateSink, Drop>;
KafkaStatement parseStatement(const std::string& text, std::span<const pg::Token> tokens);

// Each checks the user's rights.
void execute(const CreateConnection& statement);
void execute(const CreateSource& statement);
void execute(const CreateTable& statement);
void execute(const CreateSink& statement);
void execute(const Drop& statement);

void removeSink(const Definition& sink);  // with no such check
void dropSink(const std::string& name);
// Defines it anew, and so has its topic compared with its view.
void repairSink(const std::string& name);

}  // namespace kept::kafka
