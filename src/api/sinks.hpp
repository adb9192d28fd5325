// Sinks to tables and sinks to Kafka share their names.
#pragma once

#include <string>

namespace kept::api {

bool sinkExists(const std::string& name);
void requireFreeSinkName(const std::string& name);  // and keeps others from making a sink until the commit
void dropSink(const std::string& name);

}  // namespace kept::api
