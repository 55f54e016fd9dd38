#include "meshwright/commands/fields.h"

namespace meshwright {

void Fields::name(std::string_view class_name, std::string_view doc) {
  if (!class_name_.empty()) return;
  class_name_ = class_name;
  doc_ = doc;
}

void Fields::append(Field field, Json value) {
  values_.emplace_back(field.name, std::move(value));
  fields_.push_back(std::move(field));
}

void list_fields(Fields& fields, const Problem& problem) {
  fields.name("Problem", "Something wrong, and the way out.");
  fields.add("message", problem.message, "What is wrong, with the values involved.");
  fields.add("fix", problem.fix, "What to do about it.");
}

}  // namespace meshwright
