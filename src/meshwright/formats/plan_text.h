#pragma once

#include <string>
#include <vector>

#include "meshwright/formats/page.h"
#include "meshwright/tasks/plan.h"

// The parts of a page that plan, simulate and check share.

namespace meshwright {

/// `deepseek-v3 on 2,048 x h800 (256 nodes)`.
std::string describe_placement(const Setting& setting);
/// `12.35 s a step, 5.10M tokens/s, 38.2% MFU`.
std::string describe_speed(const Prediction& prediction);
/// The model's size, the batch, the precision and the optimizer, as one sentence.
std::string describe_job(const Setting& setting);

struct TimePart {
  const char* name;
  const char* meaning;
  double seconds;
};
/// They add up to the step. Inference has no optimizer, and waits without a pipeline too.
std::vector<TimePart> time_parts(const Prediction& prediction, bool trains);

/// One row a plan, each under its label.
void print_plans(Page& page, const Setting& setting, const std::vector<Plan>& plans,
                 const std::vector<std::string>& labels);
void print_time(Page& page, const Prediction& prediction, bool trains = true);
void print_memory(Page& page, const Setting& setting, const Plan& plan);
inline constexpr const char* kModelGapsWarning =
    "The flags build only the nearest model; the exact one needs a --spec of your own.";
/// What belongs beside a verdict: too little room for skewed routing, and the model's gaps.
void print_cautions(Page& page, const Setting& setting, const Plan& plan);
/// The plan's environment as shell lines, without a device mask that would change nothing.
std::vector<std::string> needed_exports(const Setting& setting, const Plan& plan);
/// The environment and the flags, ready to paste.
void print_launch(Page& page, const Setting& setting, const Plan& plan);

/// The flags, shell-quoted, on lines that end in a backslash.
std::vector<std::string> shell_lines(const std::vector<std::string>& words);

}  // namespace meshwright
