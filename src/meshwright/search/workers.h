#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "meshwright/predict/estimate/estimator.h"
#include "meshwright/search/space.h"

namespace meshwright {

/// Threads, each with an estimator that keeps its caches from one loop to the next.
class Workers {
 public:
  /// `threads` of 0 is one for each core. The space must outlive them.
  Workers(const Space& space, int threads);

  /// Calls `task` for each index below `count`, and rethrows the first exception of any call.
  /// A thread takes `run_length` neighbours at a time.
  void for_each(size_t count, size_t run_length,
                const std::function<void(size_t, Estimator&)>& task);

 private:
  const Space& space_;
  std::vector<std::unique_ptr<Estimator>> estimators_;  ///< Each made when first needed.
};

}  // namespace meshwright
