#include <algorithm>

#include <fmt/format.h>

#include "meshwright/base/error.h"
#include "meshwright/base/json.h"
#include "meshwright/base/numbers.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

/// A scalar as it would be typed on a command line.
std::string typed_form(const Json& value) {
  if (const auto* text = value.get_if<std::string>()) return *text;
  if (const auto* real = value.get_if<double>()) return fmt::format("{}", *real);
  return value.dump();
}

}  // namespace

std::string JsonField::where() const {
  return path_.empty() ? source_ : source_ + ": " + path_;
}

void JsonField::fail(std::string_view expected) const {
  throw Error(
      fmt::format("{} must be {}, but is {}", where(), expected, excerpt(typed_form(*value_))),
      "correct that value");
}

JsonField JsonField::child(const Json& value, std::string_view step) const {
  JsonField field(value, source_);
  field.path_ = path_ + (path_.empty() || step.starts_with('[') ? "" : ".") + std::string(step);
  return field;
}

const Json::Object& JsonField::members() const {
  const auto* object = value_->get_if<Json::Object>();
  if (object == nullptr) fail("an object in { }");
  return *object;
}

const Json* JsonField::member(std::string_view key) const {
  const Json* exact = nullptr;
  const Json* alike = nullptr;
  // The last of a repeated key wins, as in Python.
  for (const auto& [name, value] : members()) {
    if (same_name(trim(name), key)) (name == key ? exact : alike) = &value;
  }
  return exact != nullptr ? exact : alike;
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  const Json* value = member(key);
  if (value == nullptr || value->is_null()) return std::nullopt;
  return child(*value, key);
}

bool JsonField::has(std::string_view key) const {
  return member(key) != nullptr;
}

JsonField JsonField::operator[](std::string_view key) const {
  if (std::optional<JsonField> field = find(key)) return *field;
  throw Error(fmt::format("{} has no value for \"{}\", which is required", where(), key),
              "add it, or check that this is the right file");
}

std::vector<JsonField> JsonField::items() const {
  const auto* array = value_->get_if<Json::Array>();
  if (array == nullptr) fail("a list in [ ]");
  constexpr size_t kLongestList = 1 << 20;
  if (array->size() > kLongestList) fail("a list of at most 1,048,576 items");
  std::vector<JsonField> fields;
  fields.reserve(array->size());
  for (const Json& item : *array) fields.push_back(child(item, fmt::format("[{}]", fields.size())));
  return fields;
}

std::vector<std::string> JsonField::keys() const {
  // Callers look each key up again, which takes time in the square of their number.
  constexpr size_t kMostKeys = 8192;
  if (members().size() > kMostKeys) fail("an object of at most 8,192 keys");
  std::vector<std::string> names;
  for (const auto& entry : members()) names.push_back(entry.first);
  return names;
}

void JsonField::allow_only(const std::vector<std::string>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::none_of(known, [&](const auto& name) { return same_name(trim(key), name); })) {
      throw Error(fmt::format("{} has the unknown key {}", where(), excerpt(key)),
                  suggest_name(key, known));
    }
  }
}

bool JsonField::boolean() const {
  const std::string word = to_lower(trim(typed_form(*value_)));
  if (word == "true" || word == "1") return true;
  if (word != "false" && word != "0") fail("true or false");
  return false;
}

int64_t JsonField::integer(int64_t least, int64_t most) const {
  const auto* exact = value_->get_if<int64_t>();
  const std::optional<int64_t> value = exact != nullptr ? *exact : to_count(typed_form(*value_));
  if (!value)
    fail(fmt::format("a whole number from {} to {}", with_commas(least), with_commas(most)));
  require_count_in(*value, least, most, where());
  return *value;
}

double JsonField::real(double least, double most) const {
  const std::optional<double> value = to_real(typed_form(*value_));
  if (!value) fail("a finite number");
  require_real_in(*value, least, most, where());
  return *value;
}

std::string JsonField::text() const {
  const auto* value = value_->get_if<std::string>();
  if (value == nullptr) fail("text in quotes");
  return *value;
}

}  // namespace meshwright
