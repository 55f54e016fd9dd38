#include "meshwright/workload/muon_work.h"

#include <algorithm>
#include <cmath>

#include "meshwright/optim/cost.h"
#include "meshwright/workload/optimizer_shares.h"

namespace meshwright {
namespace {

/// In fp16 a rectangle restarts once. Tiles on the diagonal of a symmetric GEMM are computed whole.
double triton_muon_flops(int64_t rows, int64_t columns) {
  using enum optim::Products;
  constexpr int kSteps = optim::kDefaultSteps;
  constexpr double kTile = 128;
  const bool is_on_chip = static_cast<double>(std::max(rows, columns)) <= kTile;
  const int segments =
      !is_on_chip && optim::gram_form_pays(rows, columns, kSteps, triangles) ? 2 : kSteps;
  return std::lerp(optim::iteration_flops(rows, columns, kSteps, segments, triangles),
                   optim::iteration_flops(rows, columns, kSteps, segments, full),
                   std::min(1.0, kTile / static_cast<double>(std::min(rows, columns))));
}

/// The Newton-Schulz iterations of all `weight.count` matrices, on whole matrices or on shards.
double orthogonalize_seconds(const WorkContext& context, const KernelTimer& kernels,
                             const Weight& weight, bool whole) {
  const auto rows = static_cast<int64_t>(weight.rows * (whole ? weight.row_shards : 1));
  const auto columns = static_cast<int64_t>(weight.columns * (whole ? weight.column_shards : 1));
  const bool is_batched = context.profile.runtime.muon == MuonSite::owner;
  const auto unfused = is_batched ? optim::tensor_flops : optim::standard_flops;
  const double flops = muon_runs_triton(context) ? triton_muon_flops(rows, columns)
                                                 : unfused(rows, columns, optim::kDefaultSteps);
  // Most of the FLOPs are in products of this shape.
  const auto side = static_cast<double>(std::min(rows, columns));
  const Operator product =
      product_operator("muon", side, side, static_cast<double>(std::max(rows, columns)),
                       is_batched ? weight.count : 1);
  const double products = flops * weight.count / product.flops;
  return products * std::max(kernels.seconds(product), kernels.host_seconds(product));
}

}  // namespace

bool runs_triton(const Device& device) {
  return device.vendor == Vendor::amd || cuda_capability(device) >= 8;
}

bool muon_runs_triton(const WorkContext& context) {
  return context.profile.runtime.muon == MuonSite::owner && runs_triton(context.cluster.device);
}

void add_muon_weight(const WorkContext& context, const KernelTimer& kernels, const Weight& weight,
                     ReplicatedParameters& part) {
  const MuonSite where = context.profile.runtime.muon;
  const double shards = weight.row_shards * weight.column_shards;
  const bool whole = where != MuonSite::shards;
  const double seconds = orthogonalize_seconds(context, kernels, weight, whole);
  part.muon_elements += weight.elements();
  part.muon_seconds += where == MuonSite::owner ? seconds / shards : seconds;
  part.largest_muon_elements = std::max(part.largest_muon_elements, weight.rows * weight.columns);
  part.largest_muon_seconds = std::max(part.largest_muon_seconds, seconds / weight.count);
  if (whole && shards > 1) {
    const double bytes = where == MuonSite::every_rank ? kFp32Bytes * shards : 2 * kActivationBytes;
    part.muon_gather_bytes += bytes * weight.elements();
  }
}

void exchange_muon_shards(const ReplicatedParameters& part, const ReplicaGrid& grid,
                          Operators& iterations) {
  if (part.muon_elements == 0) return;
  const auto exchange = [&](Collective collective, GroupKind group, double bytes) {
    iterations.insert(iterations.begin(), collective_operator("muon", collective, group, bytes,
                                                              static_cast<int>(iterations.size())));
  };
  const double slices = kActivationBytes * part.muon_elements / grid.shards;
  if (grid.shards > 1)
    exchange(Collective::all_to_all, grid.shard_group, slices / grid.copies + slices);
  if (grid.copies > 1) exchange(Collective::all_gather, grid.copy_group, slices);
}

}  // namespace meshwright
