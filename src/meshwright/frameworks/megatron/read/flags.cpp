#include "meshwright/frameworks/megatron/read/flags.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"
#include "meshwright/frameworks/megatron/read/flag_names.h"
#include "meshwright/frameworks/words.h"
#include "meshwright/shell/variables.h"

namespace meshwright {
namespace {

bool means_none(std::string_view value) {
  return same_name(value, "none");
}

bool means_off(std::string_view value) {
  return same_name(value, "false") || means_none(value) || value == "0";
}

/// By the names that scripts give their lists of flags, such as MOE_ARGS and sp_option.
bool sounds_like_flags(const std::string& variable) {
  const std::string name = to_lower(variable);
  return std::ranges::any_of(std::array{"args", "opts", "option", "options", "flags"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace

std::string bare_value(std::string_view value) {
  constexpr std::string_view kStray = " \t\n'\"\\,";
  value.remove_prefix(std::min(value.find_first_not_of(kStray), value.size()));
  return std::string(value.substr(0, value.find_last_not_of(kStray) + 1));
}

Words list_items(std::string text) {
  std::erase_if(text, [](char letter) {
    return std::string_view("[](){}'\"").find(letter) != std::string_view::npos;
  });
  return split_at_commas({text});
}

std::string setting_for(std::string_view unresolved, std::string_view flag) {
  const std::string name = shell::first_hole(unresolved).value_or("");
  return fmt::format("{}=VALUE", name.empty() ? flag : name);
}

void Flags::add(std::string_view spelling, Words values, int line, std::string file) {
  written_.push_back({std::string(spelling), values, line, std::move(file)});
  const bool has_quotes = std::ranges::any_of(values, [](const std::string& value) {
    return value.find_first_of("'\"") != std::string::npos;
  });
  // The commas between the pieces of a split list must stay.
  for (std::string& value : values) {
    const bool keeps_comma = value.ends_with(',') && &value != &values.back();
    value = bare_value(value) + (keeps_comma ? "," : "");
  }
  std::erase(values, "");
  const auto [name, is_negated] = megatron_flag_name(spelling);
  if (is_negated) values = {!values.empty() && means_off(values[0]) ? "True" : "False"};
  const size_t position = flags_.contains(name) ? flags_[name].position : flags_.size();
  flags_[name] = {"--" + dashed_name(spelling), std::move(values), position, has_quotes,
                  written_.size() - 1};
}

void Flags::add_default(const std::string& name, const std::string& value) {
  if (!flags_.contains(name)) restate(name, value);
}

void Flags::restate(const std::string& name, const std::string& value) {
  Flag& flag = flags_.try_emplace(name, Flag{"--" + name, {}, flags_.size()}).first->second;
  flag.values = {value};
  flag.was_read = true;
}

bool Flags::is_active(const std::string& name) const {
  return flags_.contains(name) && !means_off(peek(name));
}

std::string Flags::peek(const std::string& name) const {
  const auto found = flags_.find(name);
  return found == flags_.end() ? "" : to_lower(join(found->second.values, " "));
}

FlagValues Flags::active() const {
  FlagValues values;
  for (const auto& [name, flag] : flags_) {
    if (is_active(name)) values[name] = peek(name);
  }
  return values;
}

bool Flags::has_stray_quotes(const std::string& name) const {
  return flags_.contains(name) && flags_.at(name).has_stray_quotes;
}

std::string Flags::spelling(const std::string& name) const {
  const auto found = flags_.find(name);
  const std::optional<size_t> place = found == flags_.end() ? std::nullopt : found->second.written;
  if (!place) return "--" + name;
  const std::string& word = written_[*place].spelling;
  return word.substr(0, word.find_last_not_of(":,") + 1);
}

Slip Flags::slip_at(const std::string& name, std::string message, std::string fix) const {
  const std::optional<size_t> place = flags_.at(name).written;
  return {place ? written_[*place].line : 0, std::move(message), std::move(fix),
          place ? written_[*place].file : ""};
}

std::set<std::string> Flags::implied() const {
  std::set<std::string> names;
  for (const auto& [name, flag] : flags_) {
    if (!flag.written) names.insert(name);
  }
  return names;
}

void Flags::accept(const std::string& name) {
  if (flags_.contains(name)) flags_[name].was_read = true;
}

const Words* Flags::values_of(const std::string& name) {
  accept(name);
  if (!flags_.contains(name)) return nullptr;
  const Flag& flag = flags_[name];
  if (flag.values.empty()) {
    throw Error(fmt::format("{} has no value", flag.spelling),
                fmt::format("give --set {}=VALUE", name));
  }
  if (shell::first_hole(flag.values[0])) {
    add_once(unresolved_, name);
    return nullptr;
  }
  return &flag.values;
}

std::optional<bool> Flags::setting(const std::string& name) {
  accept(name);
  if (!flags_.contains(name)) return std::nullopt;
  Flag& flag = flags_[name];
  flag.is_switch = true;
  return flag.values.empty() || !means_off(flag.values.front());
}

std::optional<std::string> Flags::word(const std::string& name) {
  const Words* values = values_of(name);
  if (values == nullptr || means_none(values->front())) return std::nullopt;
  return to_lower(bare_value(values->front()));
}

std::optional<int> Flags::count(const std::string& name, int least, int most) {
  const std::optional<std::string> value = word(name);
  if (!value) return std::nullopt;
  const int64_t number = parse_count(*value, "--" + name);
  require_count_in(number, least, most, "--" + name);
  return static_cast<int>(number);
}

std::optional<double> Flags::real(const std::string& name) {
  const std::optional<std::string> value = word(name);
  return value ? std::optional(parse_real(*value, "--" + name)) : std::nullopt;
}

std::optional<std::string> Flags::text(const std::string& name) {
  const Words* values = values_of(name);
  if (values == nullptr || means_none(values->front())) return std::nullopt;
  const auto end = std::ranges::find_if(
      *values, [](const std::string& value) { return shell::first_hole(value).has_value(); });
  return join({values->begin(), end}, " ");
}

Words Flags::list(const std::string& name) {
  return list_items(to_lower(text(name).value_or("")));
}

void Flags::overwrite(const std::string& name, int& dimension, int least) {
  dimension = count(name, least, limits::kDimension).value_or(dimension);
}

void Flags::note_missing(const std::string& name) {
  if (std::ranges::count(unresolved_, name) == 0) add_once(missing_, name);
}

void Flags::require_complete(std::string_view other_way) const {
  Words faults;
  Words fixes;
  if (!unresolved_.empty()) {
    Words values;
    Words settings;
    for (const std::string& name : unresolved_) {
      const Flag& flag = flags_.at(name);
      values.push_back(fmt::format("{} depends on {}", flag.spelling,
                                   excerpt(shell::show_holes(flag.values[0]))));
      add_once(settings, setting_for(flag.values[0], name));
    }
    faults.push_back(join(values, ", ") + ", which cannot be resolved without running the script");
    fixes.push_back("give --set " + join(settings, " --set "));
  }
  if (!missing_.empty()) {
    const std::string holes = faults.empty() ? shell::show_holes(join(stray_holes(), ", ")) : "";
    faults.push_back(fmt::format(
        "the launch does not state --{}{}", join(missing_, ", --"),
        holes.empty() ? "" : fmt::format(", unless in {}, which cannot be resolved", holes)));
    fixes.push_back(fmt::format("give {}{}--set {}=N", other_way, other_way.empty() ? "" : ", or ",
                                join(missing_, "=N --set ")));
  }
  if (!faults.empty()) throw Error(join(faults, "; and "), join(fixes, "; and "));
}

bool Flags::was_read(const std::string& name) const {
  return flags_.contains(name) && flags_.at(name).was_read;
}

Words Flags::unread() const {
  std::map<size_t, std::string> ordered;
  for (const auto& [name, flag] : flags_) {
    // As a log shows what was not given.
    const bool is_off = flag.values == Words{"None"} || flag.values == Words{"False"};
    if (!flag.was_read && !is_off) ordered[flag.position] = shell::show_holes(flag.spelling);
  }
  Words spellings;
  for (const auto& [position, spelling] : ordered) spellings.push_back(spelling);
  return spellings;
}

Words Flags::stray_holes() const {
  Words holes;
  for (const auto& [name, flag] : flags_) {
    if (shell::first_hole(name)) holes.push_back(flag.spelling);
    for (const std::string& value : flag.values) {
      const std::string hole = shell::first_hole(value).value_or("@");
      if (hole == "@" || value.size() != shell::unknown_hole(hole).size()) continue;
      const bool may_be_its_value = &value == &flag.values.front() && !flag.is_switch;
      if (!may_be_its_value || sounds_like_flags(hole)) add_once(holes, value);
    }
  }
  return holes;
}

}  // namespace meshwright
