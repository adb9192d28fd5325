// The thread that writes one sink's topic, a transaction for each delivery. It ends at its first trouble.
//
// Kafka and PostgreSQL cannot commit together. So with its cursor a sink stores where the topic then ended.
// If a later start finds a committed message of a sink's past that, the cursor is out of date, and the whole
// topic is compared with the view. Only the difference is written, so no change is seen twice.
#pragma once

#include "kafka/broker/client.hpp"
#include "kafka/broker/positions.hpp"
#include "kafka/broker/registry.hpp"
#include "kafka/broker/spool.hpp"

namespace kept::kafka {

struct Delivery {
  Spool rows{};
  bool whole = false;  // they are all of the view's
};

// The first says that it is connected, and each other that a delivery is committed.
struct WriterReport {
  Positions positions{};  // empty if the topic must be compared with the view
  Trouble trouble{};
};

struct WriterPlan {
  Properties connection{};
  RegistryAddress registry{};
  std::string topic{};
  avro::Json key_schema{};  // null for JSON
  avro::Json value_schema{};
  Positions positions{};
};

using WriterExchange = Exchange<Delivery, WriterReport>;
std::shared_ptr<WriterExchange> startWriter(WriterPlan plan);
int openTransactions();  // of all writers

}  // namespace kept::kafka
