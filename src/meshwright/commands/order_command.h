#pragma once

#include <string>

#include "meshwright/commands/fields.h"
#include "meshwright/commands/options.h"
#include "meshwright/commands/terminal.h"
#include "meshwright/tasks/order.h"

namespace meshwright {

struct OrderCommand {
  OrderRequest request;
  std::string report;  ///< Where to write an HTML page, if anywhere.
};

Options options_of(OrderCommand& command);
OrderResult run(const OrderCommand& command);

void list_fields(Fields& fields, const Topology& topology);
void list_fields(Fields& fields, const GroupLinks& group);
void list_fields(Fields& fields, const OrderResult& result);
void print(Terminal& terminal, const OrderResult& result);

}  // namespace meshwright
