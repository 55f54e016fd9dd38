#pragma once

// The 57 headers that release 0.1.0 installed. The tests of this folder stand for programs written
// against it, so a change to the library that would need a change here is a break.

#if MESHWRIGHT_PLANNING
#include <meshwright/base/json.h>
#include <meshwright/cluster/cluster.h>
#include <meshwright/cluster/collective.h>
#include <meshwright/cluster/device.h>
#include <meshwright/cluster/device_file.h>
#include <meshwright/cluster/interconnect.h>
#include <meshwright/cluster/topology.h>
#include <meshwright/engine/program.h>
#include <meshwright/engine/run.h>
#include <meshwright/engine/traffic.h>
#include <meshwright/formats/measurements/nccl_tests.h>
#include <meshwright/formats/measurements/run_table.h>
#include <meshwright/formats/megatron/launch_file.h>
#include <meshwright/formats/plan_file.h>
#include <meshwright/model/model.h>
#include <meshwright/parallel/choices.h>
#include <meshwright/parallel/inference.h>
#include <meshwright/parallel/job.h>
#include <meshwright/parallel/layout.h>
#include <meshwright/parallel/rank_groups.h>
#include <meshwright/parallel/stage_sizes.h>
#include <meshwright/parallel/strategy.h>
#include <meshwright/placement/group_links.h>
#include <meshwright/predict/prediction.h>
#include <meshwright/predict/step_report.h>
#include <meshwright/tasks/calibrate.h>
#include <meshwright/tasks/check.h>
#include <meshwright/tasks/fixes.h>
#include <meshwright/tasks/groups.h>
#include <meshwright/tasks/launch.h>
#include <meshwright/tasks/layout.h>
#include <meshwright/tasks/measurements.h>
#include <meshwright/tasks/order.h>
#include <meshwright/tasks/plan.h>
#include <meshwright/tasks/requests.h>
#include <meshwright/tasks/setting.h>
#include <meshwright/tasks/simulate.h>
#include <meshwright/tasks/validate.h>
#endif

#if MESHWRIGHT_RUNNING
#include <meshwright/compress/block_layout.h>
#include <meshwright/compress/cost.h>
#include <meshwright/compress/execution.h>
#include <meshwright/compress/power_sgd.h>
#include <meshwright/compress/sixteen_bit.h>
#include <meshwright/kernels/buffer.h>
#include <meshwright/kernels/instruction_set.h>
#include <meshwright/optim/coefficients.h>
#include <meshwright/optim/cost.h>
#include <meshwright/optim/optimizer.h>
#include <meshwright/optim/options.h>
#include <meshwright/optim/parameters.h>
#include <meshwright/storage/checkpoint.h>
#include <meshwright/storage/chunk_stream.h>
#include <meshwright/storage/swap_store.h>
#include <meshwright/storage/tensor_info.h>
#endif

#include <meshwright/base/error.h>
#include <meshwright/base/names.h>
#include <meshwright/base/units.h>
