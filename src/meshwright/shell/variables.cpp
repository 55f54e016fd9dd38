#include "meshwright/shell/variables.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"

namespace meshwright::shell {
namespace {

constexpr std::string_view kHoleMarks = "\x01\x02\x03";
constexpr char kUnsetMark = kHoleMarks[0];
constexpr char kUnknownMark = kHoleMarks[1];
constexpr char kHoleEnd = kHoleMarks[2];

std::string make_hole(char mark, std::string_view name) {
  // White space would split the hole in two.
  constexpr size_t kLongestName = 64;
  std::string hole = mark + without_hole_marks(name.substr(0, kLongestName)) + kHoleEnd;
  std::erase_if(hole, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return hole;
}

bool is_argument_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
}

/// A command's output has no name of its own and an argument only a number, so each takes the name
/// of the variable that holds it.
void name_holes(std::string& word, const std::string& name) {
  if (is_blank(word) && is_argument_name(first_hole(word).value_or(""))) word = unset_hole(name);
  const std::string nameless = unknown_hole("");
  if (const size_t at = word.find(nameless); at != std::string::npos) {
    word.replace(at, nameless.size(), unknown_hole(name));
  }
}

/// `ARGS="$ARGS --more"` and `ARGS+=(--more)` keep what was there, whether or not they run.
Words either_value(Words before, const Words& after, const std::string& hole) {
  if (before.size() == 1 && after.size() == 1 && after[0].starts_with(before[0] + " ")) {
    return {before[0] + " " + hole};
  }
  if (after.size() <= before.size() || !std::equal(before.begin(), before.end(), after.begin())) {
    return {hole};
  }
  before.push_back(hole);
  return before;
}

}  // namespace

std::string unset_hole(std::string_view name) {
  return make_hole(kUnsetMark, name);
}

std::string unknown_hole(std::string_view name) {
  return make_hole(kUnknownMark, name);
}

std::optional<std::string> first_hole(std::string_view text) {
  const size_t start = text.find_first_of(kHoleMarks.substr(0, 2));
  if (start == std::string_view::npos) return std::nullopt;
  text.remove_prefix(start + 1);
  return std::string(text.substr(0, text.find(kHoleEnd)));
}

bool is_blank(std::string_view text) {
  return text.empty() || (text[0] == kUnsetMark && text.find(kHoleEnd) == text.size() - 1);
}

std::string show_holes(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    if (letter == kUnsetMark || letter == kUnknownMark) {
      shown += "${";
    } else if (letter == kHoleEnd && shown.ends_with("${")) {
      shown.replace(shown.size() - 1, 1, "(...)");
    } else {
      shown += letter == kHoleEnd ? '}' : letter;
    }
  }
  return shown;
}

std::string without_hole_marks(std::string_view text) {
  std::string plain(text);
  std::erase_if(plain,
                [](char letter) { return kHoleMarks.find(letter) != std::string_view::npos; });
  return plain;
}

bool is_name_character(char letter) {
  return letter == '_' || std::isalnum(static_cast<unsigned char>(letter)) != 0;
}

std::string leading_name(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_name_character)};
}

Truth Truth::both(const Truth& other) const {
  if (value == no || other.value == no) return of(false);
  return value == unknown ? *this : other;
}

Variables::Variables(const std::map<std::string, std::string>& pinned) {
  for (const auto& [name, value] : pinned) {
    values_[name] = {without_hole_marks(value)};
    pinned_.insert(name);
  }
  // The script has the arguments that are pinned, and no others.
  values_["#"] = {std::to_string(std::ranges::count_if(pinned_, is_argument_name))};
}

Words Variables::get(const std::string& name) {
  mentioned_.insert(name);
  const auto found = values_.find(name);
  if (found == values_.end()) return {unset_hole(name)};
  for (const std::string& word : found->second) charge(sizeof(std::string) + word.size());
  return found->second;
}

void Variables::set(const std::string& name, Words value) {
  mentioned_.insert(name);
  if (pinned_.contains(name)) return;
  const auto [place, is_new] = values_.try_emplace(name, Words{unset_hole(name)});
  if (is_new) order_.push_back(name);
  for (std::string& word : value) name_holes(word, name);
  Words old = std::exchange(place->second, std::move(value));
  if (!journals_.empty()) journals_.back().try_emplace(name, std::move(old));
}

Words Variables::exchange(const std::string& name, Words value) {
  charge(sizeof(std::string));
  return std::exchange(values_.try_emplace(name, Words{unset_hole(name)}).first->second,
                       std::move(value));
}

void Variables::tentatively(const std::string& cause, const std::function<void()>& step) {
  journals_.emplace_back();
  step();
  std::map<std::string, Words> journal = std::move(journals_.back());
  journals_.pop_back();
  for (auto& [name, old] : journal) {
    Words& value = values_.at(name);
    if (value == old) continue;
    Words either = either_value(old, value, unknown_hole(cause.empty() ? name : cause));
    // The journal of the part around this one must see the value from before.
    value = std::move(old);
    set(name, std::move(either));
  }
}

void Variables::note_default(const std::string& name) {
  // The list is for a reader, who has no use for more.
  constexpr size_t kMostDefaults = 32;
  if (defaulted_.size() == kMostDefaults || std::ranges::count(defaulted_, name) > 0) return;
  defaulted_.push_back(name);
}

std::vector<Words> Variables::in_order() const {
  std::vector<Words> values;
  values.reserve(order_.size());
  for (const std::string& name : order_) values.push_back(values_.at(name));
  return values;
}

void Variables::charge(size_t bytes) {
  work_ += bytes;
  if (work_ <= 2 * limits::kFileBytes) return;
  throw Error("the script expands to more than the limit of 32 MiB",
              "cut it down to the launch command and its variables");
}

}  // namespace meshwright::shell
