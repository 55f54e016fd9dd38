#include "meshwright/commands/budget_options.h"

#include <cmath>
#include <string_view>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/numbers.h"

namespace meshwright {
namespace {

/// Unlike sizes, counts of tokens are stated in powers of ten.
int64_t parse_tokens(const std::string& word) {
  const std::string text = to_lower(trim(word));
  const size_t suffix = text.empty() ? text.npos : std::string_view("kmbt").find(text.back());
  const bool has_suffix = suffix != text.npos;
  const std::optional<double> number =
      to_real(trim(std::string_view(text).substr(0, text.size() - (has_suffix ? 1 : 0))));
  const double tokens =
      number.value_or(0) * (has_suffix ? std::pow(1000, static_cast<double>(suffix + 1)) : 1);
  constexpr double kMostCountable = 1e18;
  if (tokens < 1 || tokens > kMostCountable || (!has_suffix && tokens != std::floor(tokens))) {
    throw Error(
        fmt::format("--tokens must be a positive count of at most 1000t, but is {}", excerpt(word)),
        "write it like 2t, 1.5t, 300b or 2e12, with no commas");
  }
  return std::llround(tokens);
}

}  // namespace

void add_budget_options(Options& options, Budget& budget, bool needs_tokens) {
  options.begin_section("Days and cost");
  Option& tokens = options.add_action<std::string>(
      "tokens", [&budget](const std::string& word) { budget.tokens = parse_tokens(word); },
      "The length of the run, such as 300b or 2t; here k, m, b and t are powers of ten.");
  tokens.shown_as("N").type = OptionType::count;
  tokens.is_required = needs_tokens;
  options.add("price-per-device-hour", budget.price_per_device_hour,
              "In any currency; without it there is no cost.");
  options.add("failures-per-1000-device-days", budget.failures_per_1000_device_days,
              "How often the job is interrupted; by default as often as Llama 3 405B was.");
  options.add("checkpoint-seconds", budget.checkpoint_seconds,
              "How long a save stops training; by default estimated from the job's state.");
  options.add("restart-seconds", budget.restart_seconds,
              "From a failure to the next step; by default 10 minutes and the time to load.");
}

}  // namespace meshwright
