#include "arguments.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/text.h"

namespace meshwright::cli {
namespace {

std::string help_hint(const Options& options) {
  return fmt::format("see meshwright {} --help", options.command());
}

/// What people type for an option, though it is no typo of it.
constexpr auto kHabits = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gbs", "global-batch-size"},
    {"mbs", "micro-batch-size"},
    {"gpus", "devices"},
    {"num-gpus", "devices"},
    {"world-size", "devices"},
    {"gpus-per-node", "devices-per-node"},
    {"nproc-per-node", "devices-per-node"},
    {"train-tokens", "tokens"},
    {"num-tokens", "tokens"},
    {"deadline", "days"},
});

constexpr std::array kClusterSizes = {"nodes", "devices", "gpus", "num-gpus", "world-size"};

std::string fix_for_unknown(const Options& options, const std::string& name) {
  const auto is_typed = [&](std::string_view other) { return same_name(name, other); };
  for (const auto& [habit, meant] : kHabits) {
    if (is_typed(habit) && options.find(meant) != nullptr)
      return fmt::format("did you mean --{}?", meant);
  }
  if (options.find("max-nodes") != nullptr && std::ranges::any_of(kClusterSizes, is_typed))
    return "give a limit with --max-nodes N, or give one size and --tokens to meshwright plan";
  if (options.find("tokens") != nullptr && is_typed("days"))
    return "meshwright size finds the cluster for a deadline";
  Words known = options.names(/*aliases=*/true);
  known.insert(known.end(), {"json", "help"});
  const std::string nearest = nearest_name(name, known);
  return nearest.empty() ? help_hint(options) : fmt::format("did you mean --{}?", nearest);
}

bool is_long_option(std::string_view word) {
  return word.starts_with("--");
}

/// `-x`, which no command has. `-` and `-1` are values.
bool is_short_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' &&
         std::isalpha(static_cast<unsigned char>(word[1])) != 0;
}

class ArgumentReader {
 public:
  ArgumentReader(const Options& options, const Words& words) : options_(options), words_(words) {}

  std::vector<GivenOption> read() && {
    bool is_past_separator = false;
    while (has_next()) {
      const std::string& word = words_[next_++];
      if (word == "--") {
        is_past_separator = true;
      } else if (is_long_option(word)) {
        read_option(word);
      } else if (is_short_option(word) && !is_past_separator) {
        refuse_word(word);
      } else {
        read_positional(word);
      }
    }
    return std::move(given_);
  }

 private:
  bool has_next() const { return next_ < words_.size(); }

  void read_option(const std::string& word) {
    const size_t equals = std::min(word.find('='), word.size());
    const std::string name = word.substr(2, equals - 2);
    const std::string attached = word.substr(std::min(equals + 1, word.size()));
    const Option* option = options_.find(name);
    if (option == nullptr) return give(negated_flag(name, equals < word.size()), "false");
    if (option->type == OptionType::flag) {
      return give(*option, attached.empty() ? take_truth() : attached);
    }
    if (attached.empty() && (!has_next() || is_long_option(words_[next_]))) {
      throw Error(fmt::format("{} needs a value", excerpt(word)), help_hint(options_));
    }
    give(*option, attached.empty() ? words_[next_++] : attached);
    if (!option->is_list || option->is_pairs) return;
    while (has_next() && !is_long_option(words_[next_]) && !is_short_option(words_[next_])) {
      give(*option, words_[next_++]);
    }
  }

  /// The flag x of `--no-x`. Any other name is unknown.
  const Option& negated_flag(const std::string& name, bool has_value) const {
    const Option* flag =
        same_name(name.substr(0, 3), "no-") ? options_.find(name.substr(3)) : nullptr;
    if (flag != nullptr && flag->type == OptionType::flag && !has_value) return *flag;
    throw Error(fmt::format("{} has no option {}", options_.command(), excerpt("--" + name)),
                fix_for_unknown(options_, name));
  }

  /// A flag is true, unless the next word says otherwise.
  std::string take_truth() {
    const bool is_stated =
        has_next() && (same_name(words_[next_], "true") || same_name(words_[next_], "false"));
    return is_stated ? words_[next_++] : "true";
  }

  void read_positional(const std::string& word) {
    for (const Option& option : options_.all()) {
      const bool is_given = std::ranges::count(given_, option.name, &GivenOption::name) > 0;
      if (option.is_positional && (option.is_list || !is_given)) return give(option, word);
    }
    refuse_word(word);
  }

  [[noreturn]] void refuse_word(const std::string& word) const {
    if (word.starts_with('-') && options_.find(word.substr(1)) != nullptr) {
      throw Error(fmt::format("{} has no option {}", options_.command(), excerpt(word)),
                  fmt::format("did you mean -{}?", word));
    }
    throw Error(
        fmt::format("{} does not expect the word {}", options_.command(), excerpt(word)),
        "options start with --, and a value with spaces needs quotes; " + help_hint(options_));
  }

  /// A list grows, also by `[a,b]`. Of any other option the last value counts.
  void give(const Option& option, std::string_view value) {
    auto given = std::ranges::find(given_, option.name, &GivenOption::name);
    if (given == given_.end()) given = given_.insert(given, {option.name, {}});
    if (!option.is_list) given->words.clear();
    if (option.is_list && !option.is_pairs && value.starts_with('[') && value.ends_with(']')) {
      for (const std::string_view item : split(value.substr(1, value.size() - 2), ',')) {
        if (!item.empty()) given->words.emplace_back(item);
      }
    } else {
      given->words.emplace_back(value);
    }
  }

  const Options& options_;
  const Words& words_;
  size_t next_ = 0;
  std::vector<GivenOption> given_;
};

}  // namespace

std::vector<GivenOption> parse_arguments(const Options& options, const Words& words) {
  return ArgumentReader(options, words).read();
}

}  // namespace meshwright::cli
