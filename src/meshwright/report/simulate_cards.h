#pragma once

#include "meshwright/report/html.h"
#include "meshwright/tasks/simulate.h"

namespace meshwright::report {

/// The sizes of a sweep over context parallelism; nothing if there was none.
Html sweep_card(const SimulateResult& result);
/// The bytes of each kind of group, and the busiest links where the engine knows them.
Html traffic_cards(const SimulateResult& result);

}  // namespace meshwright::report
