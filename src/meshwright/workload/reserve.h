#pragma once

namespace meshwright {

/// What a rank needs beyond its tensors: the device context, the buffers of `communicators`
/// process groups, and the allocator's slack around `transient_bytes` that come and go in a step.
double reserve_bytes(double transient_bytes, int communicators);

}  // namespace meshwright
