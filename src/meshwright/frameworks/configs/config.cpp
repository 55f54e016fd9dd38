#include "meshwright/frameworks/configs/config.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/numbers.h"
#include "meshwright/frameworks/configs/yaml.h"
#include "meshwright/frameworks/megatron/read/flags.h"
#include "meshwright/frameworks/scripts/training_command.h"
#include "meshwright/frameworks/words.h"

namespace meshwright {
namespace {

// Those of YAML 1.1 and of HfArgumentParser together.
constexpr std::array kTrueWords = {"true", "yes", "on", "1", "t", "y"};
constexpr std::array kFalseWords = {"false", "no", "off", "0", "f", "n"};

std::string place_of_entry(const ConfigEntry& entry) {
  if (entry.line == 0) return entry.file.empty() ? entry.key : entry.file + ": " + entry.key;
  return fmt::format("{} (line {}{}{})", entry.key, entry.line, entry.file.empty() ? "" : " of ",
                     entry.file);
}

std::string_view without_quotes(std::string_view text) {
  const bool is_quoted =
      text.size() > 1 && shell::is_one_of(text.front(), "'\"") && text.front() == text.back();
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

/// A shell that is handed a whole command splits it again.
Words split_overrides(std::span<const std::string> words) {
  Words separate;
  for (const std::string& word : words) {
    const std::vector<std::string_view> pieces = split_words(word);
    if (std::ranges::count_if(pieces, is_override) > 1) {
      separate.insert(separate.end(), pieces.begin(), pieces.end());
    } else {
      separate.push_back(word);
    }
  }
  return separate;
}

}  // namespace

void Config::add(ConfigEntry entry) {
  const auto [place, is_new] = places_.try_emplace(entry.key, entries_.size());
  if (!is_new) {
    entries_[place->second] = std::move(entry);
  } else if (entries_.size() < kMostConfigKeys) {
    entries_.push_back(std::move(entry));
  } else {
    throw Error(fmt::format("a job may have at most {} keys", with_commas(kMostConfigKeys)),
                "check that this is the right file");
  }
}

void Config::merge(const Config& later, const std::string& prefix) {
  for (ConfigEntry entry : later.entries_) {
    entry.key.insert(0, prefix);
    add(std::move(entry));
  }
}

Config Config::below(std::string_view prefix) const {
  Config part;
  for (const ConfigEntry& entry : entries_) {
    if (!entry.key.starts_with(prefix)) continue;
    ConfigEntry inner = entry;
    inner.key.erase(0, prefix.size());
    part.add(std::move(inner));
  }
  return part;
}

bool Config::has_prefix(std::string_view prefix) const {
  const auto next = places_.lower_bound(prefix);
  return next != places_.end() && next->first.starts_with(prefix);
}

const ConfigEntry* Config::find(const std::string& key) const {
  const auto place = places_.find(key);
  if (place == places_.end() || entries_[place->second].values.empty()) return nullptr;
  return &entries_[place->second];
}

std::string Config::peek(const std::string& key) const {
  const ConfigEntry* entry = find(key);
  return entry == nullptr ? "" : entry->values.front();
}

bool Config::is_active(const std::string& key) const {
  const std::string value = to_lower(peek(key));
  return !value.empty() && value != "none" && to_real(value) != 0.0 &&
         std::ranges::count(kFalseWords, value) == 0;
}

std::optional<std::string> Config::word(const std::string& key) {
  accept(key);
  const std::string value = peek(key);
  if (shell::first_hole(value)) {
    throw Error(fmt::format("{} depends on {}, which cannot be resolved",
                            place_of_entry(*find(key)), excerpt(shell::show_holes(value))),
                "give --set " + setting_for(value, key));
  }
  return value.empty() || value == "None" ? std::nullopt : std::optional(to_lower(value));
}

std::optional<bool> Config::setting(const std::string& key) {
  const std::optional<std::string> value = word(key);
  if (!value) return std::nullopt;
  if (std::ranges::count(kTrueWords, *value) > 0) return true;
  if (std::ranges::count(kFalseWords, *value) > 0) return false;
  throw Error(
      fmt::format("{} takes true or false, but is {}", place_of_entry(*find(key)), excerpt(*value)),
      "write one of the two");
}

std::optional<int> Config::count(const std::string& key, int least, int most) {
  const std::optional<std::string> value = word(key);
  if (!value) return std::nullopt;
  const std::string place = place_of_entry(*find(key));
  const int64_t number = parse_count(*value, place);
  require_count_in(number, least, most, place);
  return static_cast<int>(number);
}

std::optional<double> Config::real(const std::string& key, double least, double most) {
  const std::optional<std::string> value = word(key);
  if (!value) return std::nullopt;
  const std::string place = place_of_entry(*find(key));
  const double number = parse_real(*value, place);
  require_real_in(number, least, most, place);
  return number;
}

Words Config::list(const std::string& key) {
  return word(key) ? list_items(join(find(key)->values, " ")) : Words();
}

bool is_override(std::string_view word) {
  const size_t start = word.find_first_not_of("+~");
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && start < equals && word[start] != '-' &&
         std::all_of(word.begin() + start, word.begin() + equals, [](char letter) {
           return shell::is_name_character(letter) || shell::is_one_of(letter, ".-@/");
         });
}

void add_override(const std::string& key, std::string_view text, Config& config) {
  text = trim(text);
  if (text.starts_with('{') && !shell::first_hole(text)) {
    config.merge(parse_config(text, key, /*has_lines=*/false), key + ".");
    return;
  }
  if (text.starts_with("[[") && key.ends_with("_layout")) {
    config.merge(parse_config(fmt::format("{}: {}", key, text), key, /*has_lines=*/false));
    return;
  }
  Words values = {std::string(without_quotes(text))};
  if (text.starts_with('[') && text.find(']') + 1 == text.size()) values = list_items(values[0]);
  if (text == "null" || text == "~") values.clear();
  config.add({key, std::move(values)});
}

Config config_of_words(std::span<const std::string> words) {
  const Words separate = split_overrides(words);
  Config config;
  for (auto word = separate.begin(); word != separate.end(); ++word) {
    const size_t equals = word->find('=');
    if (is_override(*word)) {
      const size_t start = word->find_first_not_of("+~");
      add_override(word->substr(start, equals - start),
                   word->starts_with('~') ? "null" : word->substr(equals + 1), config);
    } else if (is_flag_word(*word) && !shell::first_hole(word->substr(0, equals))) {
      const std::string key = with_underscores(word->substr(2, equals - 2));
      Words values;
      if (equals != std::string::npos) values.push_back(word->substr(equals + 1));
      // An option's first value may hold an equals sign, but a dotted key is no value.
      const auto is_value = [&](const std::string& next) {
        const bool is_dotted = next.find('.') < next.find('=');
        return !is_flag_word(next) && !(is_override(next) && (is_dotted || !values.empty())) &&
               !(shell::first_hole(next) && !values.empty());
      };
      while (word + 1 != separate.end() && is_value(word[1])) values.push_back(*++word);
      if (values.size() > 1) {
        config.add({key, std::move(values)});
      } else {
        add_override(key, values.empty() ? "true" : values[0], config);
      }
    }
  }
  return config;
}

Words unresolved_words(std::span<const std::string> words) {
  Words open;
  bool is_value = false;
  for (const std::string& word : split_overrides(words)) {
    const std::string name = word.substr(0, word.find('='));
    if (!is_value && shell::first_hole(name) && !names_config_file(word)) open.push_back(name);
    is_value = word.starts_with('-') && word != "--" && word == name;
  }
  return open;
}

bool names_config_file(std::string_view word) {
  const std::string name = to_lower(word);
  return name.ends_with(".yaml") || name.ends_with(".yml") || name.ends_with(".json");
}

}  // namespace meshwright
