#pragma once

#include <optional>
#include <string>
#include <vector>

#include "meshwright/report/wording.h"
#include "meshwright/tasks/order.h"

namespace meshwright {

/// `2 links`, or `none (SYS)`.
std::string weakest_link_text(const GroupLinks& group);
/// An earlier kind that has the same ranks, as tp has for tp_cp with CP 1.
std::optional<GroupKind> earlier_kind_alike(const std::vector<GroupLinks>& groups, GroupKind kind);
/// `0,2,4`, with a long run as `0-7`.
std::string number_list(const std::vector<int>& numbers);

/// `Ranks 0 to 15 of 16: TP 2, CP 2, ...`
std::string order_title(const OrderResult& result);
/// Sentences on which groups stay unlinked, and whether the order is proved best.
std::string order_verdict(const OrderResult& result);

}  // namespace meshwright
