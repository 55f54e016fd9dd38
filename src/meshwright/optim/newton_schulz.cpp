#include "meshwright/optim/newton_schulz.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "meshwright/kernels/threads.h"
#include "meshwright/optim/tiling.h"

// With X the matrix turned to be n x m, n <= m, and R = X X^T, a step is X <- P X, where
// P = a I + b R + c R^2. The Gram form takes several steps with one pass over X: the next step's
// R is P R P, and X <- (... P' P) X. All these n x n matrices are symmetric, and commute.

namespace meshwright::optim {
namespace {

using kernels::PackedMatrix;
using kernels::Panels;
using kernels::Region;

PackedMatrix transposed(const PackedMatrix& matrix) {
  return {matrix.transposed, matrix.plain, matrix.diagonal};
}

const Iteration& steps_of(const MatrixTask& task) {
  static const Iteration kOnlyNormalise{{1, 0, 0}};
  return task.iteration->empty() ? kOnlyNormalise : *task.iteration;
}

Rounding rounding_of(const kernels::KernelTable& table) {
  const int64_t element_bytes = table.block_bytes / (table.block_edge * table.block_edge);
  return element_bytes == sizeof(float) ? Rounding::fp32 : Rounding::bf16;
}

class NewtonSchulz {
 public:
  NewtonSchulz(const MatrixTask& task, const Team& team, kernels::Prefetches* upcoming)
      : task_(task),
        team_(team),
        kernels_(team.kernels),
        upcoming_(upcoming),
        segments_(segment_lengths(steps_of(task), task.rows, task.columns, Products::triangles,
                                  rounding_of(kernels_))),
        wide_(task.rows <= task.columns),
        rows_(divide_up(task.rows, kernels_.block_edge)),
        columns_(divide_up(task.columns, kernels_.block_edge)),
        n_(std::min(rows_, columns_)),
        m_(std::max(rows_, columns_)),
        square_tiles_(tile_product(n_, n_, true, kernels_.tile_blocks, team.threads())),
        x_tiles_(tile_product(rows_, columns_, false, kernels_.tile_blocks, team.threads())) {
    lay_out();
  }

  void run() {
    const std::span<const Coefficients> steps = steps_of(task_);
    read();
    size_t done = 0;
    for (const size_t count : segments_) {
      multiply({x_, x_, squares_[0], m_, 1, 0, 0});
      // The first segment takes X as it was read, and normalises through its coefficients.
      const double scale = done == 0 ? inverse_square_norm() : 1;
      const PackedMatrix factor = segment_factor(steps.subspan(done, count), scale);
      done += count;
      const bool last = done == steps.size();
      apply(factor, std::sqrt(scale) * (last ? task_.shape_factor : 1), last);
    }
  }

 private:
  int64_t panel_stride(int64_t depth) const {
    // Panels a large power of two apart would crowd into the same sets of the caches.
    constexpr int64_t kCrowded = 16384;
    const int64_t bytes = depth * kernels_.block_bytes;
    return bytes % kCrowded == 0 ? bytes + kCrowded / 4 + kernels_.block_bytes : bytes;
  }

  void lay_out() {
    const int64_t long_stride = panel_stride(m_);
    const int64_t short_stride = panel_stride(n_);
    const int64_t diagonal = n_ * kernels_.block_edge;
    const int64_t spare_panels = segments_.size() > 1 ? m_ : 0;
    const int64_t square_bytes = n_ * short_stride + diagonal * 4;
    std::byte* next =
        team_.workers[0].packed.reserve(n_ * long_stride + (m_ + spare_panels) * short_stride +
                                        std::ssize(squares_) * square_bytes);
    const auto take = [&next](int64_t panels, int64_t stride) {
      return Panels{std::exchange(next, next + panels * stride), stride};
    };
    x_.plain = take(n_, long_stride);
    x_.transposed = take(m_, short_stride);
    spare_ = take(spare_panels, short_stride);
    for (PackedMatrix& square : squares_) square.plain = square.transposed = take(n_, short_stride);
    for (PackedMatrix& square : squares_) {
      square.diagonal = reinterpret_cast<float*>(take(diagonal, 4).data);
    }
  }

  /// `matrix`, which is n x m, turned as the weight is.
  PackedMatrix as_stored(const PackedMatrix& matrix) const {
    return wide_ ? matrix : transposed(matrix);
  }

  /// Calls action(tile, worker, sums) for each tile, where `sums` is that worker's fp32 tile.
  template <class Action>
  void for_each_tile(const Tiling& tiling, Action action) const {
    const auto run_tile = [&](int64_t index, int thread) {
      Worker& worker = team_.workers[thread];
      action(tiling[index], worker, worker.tile.reserve(team_.tile_elements() * 4));
    };
    const int64_t count = tiling.count();
    if (team_.threads() > 1) {
      kernels::parallel_for(team_.threads(), count, std::cref(run_tile));
    } else {  // A small matrix's product is short enough for the indirect calls to show.
      for (int64_t index = 0; index < count; ++index) run_tile(index, 0);
    }
  }

  /// Packs the input, scaled by a power of two to a largest element near 1. That is exact, and
  /// keeps the squares of any finite gradient within the range of fp32.
  void read() {
    const PackedMatrix stored = as_stored(x_);
    const int64_t edge = kernels_.block_edge;
    // The spare block keeps the rows of a band from lying a power of two apart.
    const int64_t width = std::min(team_.tile_elements() / edge - edge, columns_ * edge);
    std::atomic<float> largest = 0;
    const Tiling bands{task_.rows, task_.columns, edge, width};
    for_each_tile(bands, [&](Region band, Worker& worker, std::byte* values) {
      const kernels::Rows direction{values, (width + edge) * 4, kernels::ElementType::float32};
      task_.read(kernels_, band, direction, worker);
      const float found = kernels_.pack(direction, band, stored);
      float known = largest;
      while (found > known && !largest.compare_exchange_weak(known, found)) {
      }
    });
    constexpr int kNormalExponents = 126;
    const int exponent = std::clamp(std::ilogb(largest), -kNormalExponents, kNormalExponents);
    const float factor = std::ldexp(1.0F, -exponent);
    for_each_tile(x_tiles_, [&](Region blocks, Worker& /*worker*/, std::byte* /*sums*/) {
      kernels_.scale_and_mirror(stored, blocks, factor);
    });
  }

  /// From the trace of R. A zero matrix stays zero.
  double inverse_square_norm() const {
    const float* diagonal = squares_[0].diagonal;
    const double trace = std::accumulate(diagonal, diagonal + n_ * kernels_.block_edge, 0.0);
    return trace > 0 ? 1 / trace : 0;
  }

  /// The result is symmetric, or else shaped like the weight. One without panels goes to the
  /// task's output.
  void multiply(const kernels::Product& product) const {
    const Tiling& tiles = product.result.diagonal != nullptr ? square_tiles_ : x_tiles_;
    for_each_tile(tiles, [&](Region tile, Worker& worker, std::byte* sums) {
      kernels_.multiply(product, tile, reinterpret_cast<float*>(sums), upcoming_);
      if (product.result.plain.data != nullptr) return;
      const int64_t edge = kernels_.block_edge;
      const Region region{tile.row * edge, tile.column * edge,
                          std::min(tile.rows * edge, task_.rows - tile.row * edge),
                          std::min(tile.columns * edge, task_.columns - tile.column * edge)};
      const kernels::Rows update{sums, team_.tile_edge() * 4, kernels::ElementType::float32};
      task_.write(kernels_, region, update, worker);
    });
  }

  /// result = P, where R is `scale` times `gram`.
  void polynomial(const Coefficients& step, const PackedMatrix& gram, double scale,
                  const PackedMatrix& result) const {
    const auto [a, b, c] = step;
    multiply({gram, gram, result, c == 0 ? 0 : n_, static_cast<float>(c * scale * scale),
              static_cast<float>(b * scale), static_cast<float>(a)});
  }

  /// The matrix that carries X through `steps`. R is `scale` times squares_[0].
  PackedMatrix segment_factor(std::span<const Coefficients> steps, double scale) const {
    auto [gram, factor, spare, later] = squares_;
    polynomial(steps[0], gram, scale, factor);
    PackedMatrix last = factor;
    for (const Coefficients& step : steps.subspan(1)) {
      multiply({last, gram, spare, n_, static_cast<float>(std::exchange(scale, 1)), 0, 0});
      multiply({spare, last, gram, n_, 1, 0, 0});
      polynomial(step, gram, 1, later);
      multiply({later, factor, spare, n_, 1, 0, 0});
      std::swap(factor, spare);
      last = later;
    }
    return factor;
  }

  /// X <- scale factor X, computed the way round that the weight lies. Each block of x_.plain is
  /// read only to make the same block, so it is overwritten in place.
  void apply(const PackedMatrix& factor, double scale, bool last) {
    const PackedMatrix next{x_.plain, spare_, nullptr};
    const PackedMatrix tall = transposed(x_);
    multiply({wide_ ? factor : tall, wide_ ? tall : factor, last ? PackedMatrix{} : as_stored(next),
              n_, static_cast<float>(scale), 0, 0});
    std::swap(x_.transposed, spare_);
  }

  const MatrixTask& task_;
  const Team& team_;
  const kernels::KernelTable& kernels_;
  kernels::Prefetches* upcoming_;
  std::vector<int> segments_;
  bool wide_;
  // These four count blocks.
  int64_t rows_;
  int64_t columns_;
  int64_t n_;
  int64_t m_;
  Tiling square_tiles_;
  Tiling x_tiles_;
  PackedMatrix x_{};
  Panels spare_{};
  std::array<PackedMatrix, 4> squares_{};
};

}  // namespace

void run_newton_schulz(const MatrixTask& task, const Team& team, kernels::Prefetches* upcoming) {
  NewtonSchulz(task, team, upcoming).run();
}

}  // namespace meshwright::optim
