#include "meshwright/search/workers.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "meshwright/base/units.h"

namespace meshwright {

Workers::Workers(const Space& space, int threads)
    : space_(space),
      estimators_(threads > 0 ? threads : std::max(1U, std::thread::hardware_concurrency())) {}

void Workers::for_each(size_t count, size_t run_length,
                       const std::function<void(size_t, Estimator&)>& task) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(estimators_.size());
  const auto work = [&](size_t worker) {
    try {
      std::unique_ptr<Estimator>& estimator = estimators_[worker];
      if (!estimator) {
        estimator = std::make_unique<Estimator>(space_.model(), space_.cluster(), space_.job(),
                                                space_.profile());
      }
      for (size_t first = next.fetch_add(run_length); first < count;
           first = next.fetch_add(run_length)) {
        for (size_t index = first; index < std::min(count, first + run_length); ++index) {
          task(index, *estimator);
        }
      }
    } catch (...) {
      failures[worker] = std::current_exception();
      next = count;
    }
  };
  std::vector<std::thread> helpers;
  const size_t busy = std::min(estimators_.size(), ceil_div(count, run_length));
  for (size_t worker = 1; worker < busy; ++worker) {
    try {
      helpers.emplace_back(work, worker);
    } catch (const std::exception&) {
      break;  // Login nodes often limit threads. Those that started share the work.
    }
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace meshwright
