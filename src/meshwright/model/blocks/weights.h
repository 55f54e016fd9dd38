#pragma once

#include <vector>

#include "meshwright/model/model.h"

namespace meshwright {

/// Which of a precision recipe's formats a GEMM takes.
enum class GemmRole { plain, attention, mlp };

/// A weight of `outputs` x `inputs`, before it is cut.
struct Linear {
  /// As in Megatron: a column-parallel layer cuts its outputs, and a row-parallel one its inputs.
  enum class Cut { columns, rows, none };

  const char* name;
  double inputs;
  double outputs;
  Cut cut;
  bool bias = false;
  GemmRole role = GemmRole::plain;
  bool hidden = true;      ///< A matrix of a hidden layer, which Muon takes.
  int experts = 0;         ///< If not 0, there are this many, spread over EP and cut by expert TP,
  int active_experts = 0;  ///< and a token visits this many.
};

/// Parameters that take part in no GEMM, such as a norm's.
struct PlainWeight {
  double size;
  double count = 1;
  bool is_cut = false;     ///< Over TP.
  bool is_trained = true;  ///< If not, it is published with the weights but has no gradient.
  /// If not, a token uses so little of it that it is not counted as active.
  bool is_active = true;
};

/// Counts are doubles, which are exact up to 9e15 and cannot overflow on an absurd config.
struct Weights {
  std::vector<Linear> linears;
  std::vector<PlainWeight> others;

  void add(const Weights& more) {
    linears.insert(linears.end(), more.linears.begin(), more.linears.end());
    others.insert(others.end(), more.others.begin(), more.others.end());
  }

  double parameters(bool active_only) const {
    double total = 0;
    for (const Linear& linear : linears) {
      const int copies = linear.experts == 0 ? 1
                         : active_only       ? linear.active_experts
                                             : linear.experts;
      total += copies * (linear.inputs + (linear.bias ? 1 : 0)) * linear.outputs;
    }
    for (const PlainWeight& weight : others) {
      if (weight.is_active || !active_only) total += weight.size * weight.count;
    }
    return total;
  }
};

/// A projection of a block that mixes tokens, without a bias.
inline Linear mixer_linear(const char* name, double inputs, double outputs, Linear::Cut cut) {
  return {name, inputs, outputs, cut, false, GemmRole::attention};
}

inline PlainWeight norm_weight(const Model& model, double width) {
  return {.size = width, .count = model.norm == Norm::layer ? 2.0 : 1.0};
}

}  // namespace meshwright
