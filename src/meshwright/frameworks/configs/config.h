#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "meshwright/base/text.h"

namespace meshwright {

/// Of one job: those of its overrides, and of each of its files.
inline constexpr size_t kMostConfigKeys = 1 << 16;

struct ConfigEntry {
  std::string key;  ///< Its whole path, with dots.
  Words values;     ///< One, the items of a list, or none for null.
  int line = 0;     ///< From 1; 0 if it is not known.
  std::string file;
  bool is_preset = false;  ///< A tool's own default, and nothing that the user wrote.

  /// What follows the last dot.
  std::string leaf() const { return key.substr(key.rfind('.') + 1); }
};

/// Nested keys, flattened. It remembers which were asked for, so that the rest can be weighed.
/// A value that is needed and cannot be read or resolved is an Error that names its key.
class Config {
 public:
  /// A later one replaces an earlier.
  void add(ConfigEntry entry);
  void merge(const Config& later, const std::string& prefix = "");
  /// Those below `prefix`, which ends in a dot, without it.
  Config below(std::string_view prefix) const;

  // These do not count as asking for a key.
  const std::vector<ConfigEntry>& entries() const { return entries_; }
  bool has_prefix(std::string_view prefix) const;
  /// Null if it is absent or null.
  const ConfigEntry* find(const std::string& key) const;
  /// Its first value, resolved or not; "" if it has none.
  std::string peek(const std::string& key) const;
  /// Given, and not as false, none, 0 or an empty text.
  bool is_active(const std::string& key) const;

  void accept(const std::string& key) { asked_.insert(key); }
  bool was_read(const std::string& key) const { return asked_.contains(key); }
  /// In lower case.
  std::optional<std::string> word(const std::string& key);
  std::optional<bool> setting(const std::string& key);
  bool is_on(const std::string& key) { return setting(key).value_or(false); }
  std::optional<int> count(const std::string& key, int least, int most);
  std::optional<double> real(const std::string& key, double least, double most);
  /// Also split at commas and spaces.
  Words list(const std::string& key);

 private:
  std::vector<ConfigEntry> entries_;
  std::map<std::string, size_t, std::less<>> places_;
  std::set<std::string> asked_;
};

/// Whether the word is the name of a YAML or JSON file.
bool names_config_file(std::string_view word);
/// Whether the word is `a.b=value`, also with Hydra's `+`, `++` or `~` in front.
bool is_override(std::string_view word);
/// The overrides among a command's words, and its options, whose keys get underscores for dashes.
Config config_of_words(std::span<const std::string> words);
/// The words among them that cannot be resolved and are no value, and so may stand for more keys.
Words unresolved_words(std::span<const std::string> words);
/// One of them: `text` may be quoted, null, a list or a mapping.
void add_override(const std::string& key, std::string_view text, Config& config);

}  // namespace meshwright
