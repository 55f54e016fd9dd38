#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "meshwright/base/error.h"
#include "meshwright/base/json.h"
#include "meshwright/base/members.h"
#include "meshwright/base/names.h"

// A result lists its fields once, in a function beside it:
//   void list_fields(Fields& fields, const Stage& stage) {
//     fields.name("Stage", "One stage of a pipeline.");
//     fields.add("decoders", stage.decoders, "The number of decoder layers.");
//   }
// That list gives its JSON, its typed Python class and its part of docs/reference/json.md. The
// class is read off a default-constructed value, so the list must not throw on one, and must name
// the same fields for every value.

namespace meshwright {

class Fields;

template <class Type>
concept Listed = requires(Fields& fields, const Type& value) {
  list_fields(fields, value);
};

struct FieldType {
  std::string annotation;  ///< As Python writes it, such as `list[Plan] | None`.
  /// Gives the fields of the listed type that the annotation names, if it names one.
  Fields (*record)() = nullptr;
  std::vector<std::string> choices;  ///< The names of an enumeration.
};

struct Field {
  std::string name;
  FieldType (*type)() = nullptr;
  std::string meaning;  ///< Whole sentences, with the unit.
  bool may_be_absent = false;
};

template <class Value>
Json to_json(const Value& value);
template <class Value>
FieldType type_of();

class Fields {
 public:
  /// Names the Python class. The first name stands, so one list may call another after it.
  void name(std::string_view class_name, std::string_view doc);

  /// A bool, a number, text, a named enumeration or a listed type; or an optional (null if empty),
  /// a vector or a string-keyed map of these.
  template <class Value>
  void add(std::string_view key, const Value& value, std::string meaning) {
    append({std::string(key), &type_of<Value>, std::move(meaning)}, to_json(value));
  }

  /// As add(), but JSON leaves the key out where there is no value.
  template <class Value>
  void add_if_present(std::string_view key, const std::optional<Value>& value,
                      std::string meaning) {
    fields_.push_back({std::string(key), &type_of<Value>, std::move(meaning), true});
    if (value) values_.emplace_back(key, to_json(*value));
  }

  /// The fields of `value` directly in this object, all null if there is none.
  template <Listed Value>
  void include(const std::optional<Value>& value) {
    const size_t first_field = fields_.size();
    const size_t first_value = values_.size();
    list_fields(*this, value.value_or(Value{}));
    for (size_t at = first_field; at < fields_.size(); ++at) fields_[at].may_be_absent = true;
    for (size_t at = first_value; !value && at < values_.size(); ++at) values_[at].second = Json();
  }

  const std::string& class_name() const { return class_name_; }
  const std::string& doc() const { return doc_; }
  const std::vector<Field>& all() const { return fields_; }
  Json take_json() { return {std::move(values_)}; }

 private:
  void append(Field field, Json value);

  std::string class_name_;
  std::string doc_;
  std::vector<Field> fields_;
  Json::Object values_;
};

void list_fields(Fields& fields, const Problem& problem);

template <Listed Type>
Fields fields_of() {
  Fields fields;
  list_fields(fields, Type{});
  return fields;
}

template <class Value>
Json to_json(const Value& value) {
  if constexpr (Listed<Value>) {
    Fields fields;
    list_fields(fields, value);
    return fields.take_json();
  } else if constexpr (OptionalValue<Value>) {
    return value ? to_json(*value) : Json();
  } else if constexpr (KeyedValues<Value>) {
    Json::Object members;
    for (const auto& [key, item] : value) members.emplace_back(key, to_json(item));
    return Json(std::move(members));
  } else if constexpr (VectorValue<Value>) {
    Json::Array items;
    items.reserve(value.size());
    for (const auto& item : value) items.push_back(to_json(item));
    return Json(std::move(items));
  } else if constexpr (NamedEnum<Value>) {
    return Json(name_of(value));
  } else {
    return Json(value);
  }
}

template <class Value>
FieldType type_of() {
  if constexpr (Listed<Value>) {
    return {fields_of<Value>().class_name(), &fields_of<Value>};
  } else if constexpr (OptionalValue<Value>) {
    const FieldType inner = type_of<typename Value::value_type>();
    return {inner.annotation + " | None", inner.record, inner.choices};
  } else if constexpr (KeyedValues<Value>) {
    static_assert(!Listed<typename Value::value_type::second_type>);
    return {"dict[str, " + type_of<typename Value::value_type::second_type>().annotation + "]"};
  } else if constexpr (VectorValue<Value>) {
    const FieldType inner = type_of<typename Value::value_type>();
    return {"list[" + inner.annotation + "]", inner.record, inner.choices};
  } else if constexpr (NamedEnum<Value>) {
    constexpr auto kNames = names_of(Value{});
    return {"str", nullptr, {kNames.begin(), kNames.end()}};
  } else if constexpr (std::same_as<Value, bool>) {
    return {"bool"};
  } else if constexpr (std::integral<Value>) {
    return {"int"};
  } else {
    return {std::floating_point<Value> ? "float" : "str"};
  }
}

}  // namespace meshwright
