#pragma once

#include "meshwright/workload/layer_work.h"

// How fast flash attention runs, by its shape and by the kernel that a trainer calls.

namespace meshwright {

/// One rank's heads, as its projections produce them.
struct HeadShape {
  double heads;
  double kv_heads;
  double qk_dim;
  double v_dim;

  double query_width() const { return heads * qk_dim; }
  double key_value_width() const { return kv_heads * (qk_dim + v_dim); }
  double output_width() const { return heads * v_dim; }
};

/// How many keys a query attends to on average, under a causal mask and a window (0 for none).
double mean_keys(double seq_length, double window);

/// The kernel's speed at this shape, against the full causal heads of 128 that a device's constants
/// are fitted to. `depth` is the size of a key and of a value together.
double attention_shape_speed(const Device& device, double depth, double seq_length, double window);

/// Whether PyTorch's own context parallelism brings other ranks' keys.
bool passes_keys_in_pytorch(const WorkContext& context);

/// The speed of the trainer's kernel, against the one that the device's rate was measured with.
double trainer_attention_speed(const WorkContext& context, const HeadShape& shape);

}  // namespace meshwright
