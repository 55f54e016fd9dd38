#include "meshwright/base/json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "meshwright/base/error.h"
#include "meshwright/base/limits.h"
#include "meshwright/base/text.h"

namespace meshwright {
namespace {

/// A bare word, and the word of strict JSON that the parser gets in its place.
struct BareWord {
  std::string_view written;
  std::string_view strict;
  std::optional<double> number;  ///< One that JSON cannot write, whose place a null holds.
};

constexpr auto kBareWords = std::to_array<BareWord>({
    {"null", "null"},
    {"None", "null"},
    {"True", "true"},
    {"False", "false"},
    {"Infinity", "null", std::numeric_limits<double>::infinity()},
    {"-Infinity", "null", -std::numeric_limits<double>::infinity()},
    {"NaN", "null", std::numeric_limits<double>::quiet_NaN()},
});

struct StrictJson {
  std::string text;
  std::vector<std::optional<double>> nulls;  ///< What each null of `text` stands for, in order.
};

/// The length of the string or comment that `text` starts with, or 0.
size_t opaque_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  if (!text.starts_with('"')) return 0;
  size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

StrictJson make_strict(std::string_view text) {
  StrictJson strict;
  strict.text.reserve(text.size());
  size_t open_comma = std::string::npos;
  while (!text.empty()) {
    const auto word = std::ranges::find_if(
        kBareWords, [&](const BareWord& known) { return text.starts_with(known.written); });
    const bool is_word = word != kBareWords.end();
    const size_t length = is_word ? word->written.size() : std::max<size_t>(opaque_length(text), 1);
    const char first = text[0];
    if ((first == '}' || first == ']') && open_comma != std::string::npos) {
      strict.text[open_comma] = ' ';
    }
    if (first != '/' && static_cast<unsigned char>(first) > ' ') {
      open_comma = first == ',' ? strict.text.size() : std::string::npos;
    }
    if (is_word && word->strict == "null") strict.nulls.push_back(word->number);
    strict.text += is_word ? word->strict : text.substr(0, length);
    text.remove_prefix(length);
  }
  return strict;
}

/// Builds a Json from the parser's events, without recursion.
class TreeBuilder : public nlohmann::json::json_sax_t {
 public:
  TreeBuilder(const StrictJson& strict, std::string_view source)
      : strict_(strict), source_(source) {}
  Json take() { return std::move(root_); }

  bool null() override {
    const std::optional<double> number = strict_.nulls.at(nulls_seen_++);
    return add(number ? Json(*number) : Json());
  }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return value <= INT64_MAX ? add(value) : add(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool key(std::string& name) override {
    open_.back().members.emplace_back(std::move(name), Json());
    return true;
  }
  bool end_object() override { return close(std::move(open_.back().members)); }
  bool end_array() override { return close(std::move(open_.back().items)); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::detail::exception& error) override {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    throw Error(fmt::format("{} is not valid JSON: {}", source_,
                            cause.substr(0, std::min<size_t>(cause.find("; last read"), 200))),
                "correct it there, or check that the file is whole");
  }

 private:
  struct Container {
    bool is_object = false;
    Json::Object members;
    Json::Array items;
  };

  bool open(bool is_object) {
    if (std::ssize(open_) >= limits::kNesting) {
      throw Error(fmt::format("{} nests deeper than the limit of {}", source_, limits::kNesting),
                  "check that it is the right file");
    }
    open_.push_back({.is_object = is_object});
    return true;
  }

  bool close(Json value) {
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  const StrictJson& strict_;
  std::string_view source_;
  size_t nulls_seen_ = 0;
  std::vector<Container> open_;
  Json root_;
};

std::string dump_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string dump_scalar(const Json& value) {
  if (const auto* text = value.get_if<std::string>()) return dump_string(*text);
  if (const auto* flag = value.get_if<bool>()) return *flag ? "true" : "false";
  if (const auto* integer = value.get_if<int64_t>()) return std::to_string(*integer);
  const auto* real = value.get_if<double>();
  if (real == nullptr || !std::isfinite(*real)) return "null";
  const std::string digits = fmt::format("{}", *real);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

bool is_container(const Json& value) {
  return value.get_if<Json::Array>() != nullptr || value.get_if<Json::Object>() != nullptr;
}

void dump_value(const Json& value, bool indented, size_t depth, std::string& out) {
  if (!is_container(value)) {
    out += dump_scalar(value);
    return;
  }
  const auto* array = value.get_if<Json::Array>();
  const auto* object = value.get_if<Json::Object>();
  const size_t size = array != nullptr ? array->size() : object->size();
  const bool breaks =
      indented && size > 0 && (array == nullptr || std::ranges::any_of(*array, is_container));
  out += array != nullptr ? '[' : '{';
  for (size_t i = 0; i < size; ++i) {
    if (i > 0) out += indented && !breaks ? ", " : ",";
    if (breaks) out.append("\n").append(2 * (depth + 1), ' ');
    if (array == nullptr) out += dump_string((*object)[i].first) + (indented ? ": " : ":");
    dump_value(array != nullptr ? (*array)[i] : (*object)[i].second, indented, depth + 1, out);
  }
  if (breaks) out.append("\n").append(2 * depth, ' ');
  out += array != nullptr ? ']' : '}';
}

}  // namespace

Json::Json() = default;
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

Json::Json(bool value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}

Json Json::parse(std::string_view text, std::string_view source) {
  if (trim(text).empty()) {
    throw Error(fmt::format("{} is empty, where JSON was expected", source),
                "check that it is the right file");
  }
  const StrictJson strict = make_strict(text);
  TreeBuilder builder(strict, source);
  nlohmann::json::sax_parse(strict.text, &builder, nlohmann::json::input_format_t::json,
                            /*strict=*/true, /*ignore_comments=*/true);
  return builder.take();
}

std::string Json::dump(bool indented) const {
  std::string out;
  dump_value(*this, indented, 0, out);
  return out;
}

Json& Json::set(std::string_view key, Json value) {
  if (is_null()) value_ = Object();
  auto& members = std::get<Object>(value_);
  const auto found = std::ranges::find(members, key, &Object::value_type::first);
  if (found == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
  return *this;
}

}  // namespace meshwright
