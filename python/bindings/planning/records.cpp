#include "planning/records.h"

#include <string>

#include <fmt/format.h>

#include "meshwright/base/text.h"

namespace meshwright::python {
namespace {

namespace nb = nanobind;

struct Record {
  nb::dict values;
};

/// `value` with each dict in it made an instance of `type`, if there is one.
nb::object as_records(nb::handle value, nb::handle type) {
  if (!type.is_valid() || value.is_none()) return nb::borrow(value);
  if (nb::isinstance<nb::dict>(value)) return type(value);
  nb::list items;
  for (const nb::handle item : value) items.append(as_records(item, type));
  return items;
}

nb::str record_repr(nb::pointer_and_handle<Record> self) {
  nb::list fields;
  for (const nb::handle key : self.p->values.keys()) {
    fields.append(nb::str("{}={!r}").format(key, nb::getattr(self.h, key)));
  }
  return nb::str("{}({})").format(self.h.type().attr("__name__"),
                                  nb::str(", ").attr("join")(fields));
}

nb::object field_property(nb::module_& module, const Field& field) {
  const FieldType type = field.type();
  const nb::handle inner =
      type.record != nullptr ? record_class(module, type.record()) : nb::handle();
  const bool adds_none = field.may_be_absent && !type.annotation.ends_with("None");
  const std::string signature =
      fmt::format("def {}(self) -> {}{}", field.name, type.annotation, adds_none ? " | None" : "");
  std::string doc = field.meaning;
  if (!type.choices.empty()) doc += fmt::format(" Values: {}.", join(type.choices, ", "));
  const nb::object getter = nb::cpp_function(
      [key = field.name, inner](const Record& record) {
        return as_records(record.values.attr("get")(key.c_str()), inner);
      },
      nb::is_method(), nb::sig(signature.c_str()), doc.c_str());
  return nb::module_::import_("builtins")
      .attr("property")(getter, nb::none(), nb::none(), doc.c_str());
}

}  // namespace

void bind_records(nb::module_& module) {
  nb::class_<Record>(module, "Record", "A result, whose attributes are the keys of its JSON.")
      .def(nb::init<nb::dict>(),
           nb::sig("def __init__(self, values: dict[str, typing.Any], /) -> None"))
      .def(
          "to_dict",
          [](const Record& self) {
            return nb::module_::import_("copy").attr("deepcopy")(self.values);
          },
          nb::sig("def to_dict(self) -> dict[str, typing.Any]"),
          "What the command prints under --json.")
      .def("__repr__", &record_repr)
      .def(
          "__eq__",
          [](const Record& self, const Record& other) { return self.values.equal(other.values); },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def(
          "__reduce__",
          [](nb::pointer_and_handle<Record> self) {
            return nb::make_tuple(self.h.type(), nb::make_tuple(self.p->values));
          },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"));
}

nb::handle record_class(nb::module_& module, const Fields& fields) {
  const char* name = fields.class_name().c_str();
  if (!nb::hasattr(module, name)) {
    nb::dict members;
    members["__doc__"] = fields.doc().c_str();
    members["__module__"] = module.attr("__name__");

    for (const Field& field : fields.all())
      members[field.name.c_str()] = field_property(module, field);
    const nb::handle base = nb::type<Record>();
    module.attr(name) = base.type()(name, nb::make_tuple(base), members);
  }
  // The module keeps the class alive.
  return nb::getattr(module, name).ptr();
}

nb::object to_python(const Json& value) {
  if (const auto* flag = value.get_if<bool>()) return nb::bool_(*flag);
  if (const auto* integer = value.get_if<int64_t>()) return nb::int_(*integer);
  if (const auto* real = value.get_if<double>()) return nb::float_(*real);
  if (const auto* text = value.get_if<std::string>()) {
    return nb::bytes(text->data(), text->size()).attr("decode")("utf-8", "replace");
  }
  if (const auto* array = value.get_if<Json::Array>()) {
    nb::list items;
    for (const Json& item : *array) items.append(to_python(item));
    return items;
  }
  if (const auto* object = value.get_if<Json::Object>()) {
    nb::dict members;
    for (const auto& [key, member] : *object) members[key.c_str()] = to_python(member);
    return members;
  }
  return nb::none();
}

}  // namespace meshwright::python
