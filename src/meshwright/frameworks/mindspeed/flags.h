#pragma once

#include <array>

namespace meshwright {

/// MindSpeed's name for each CpCommType.
inline constexpr std::array kMindSpeedCpAlgorithms = {"megatron_cp_algo", "ulysses_cp_algo",
                                                      "kvallgather_cp_algo"};

}  // namespace meshwright
