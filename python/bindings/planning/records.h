#pragma once

#include <nanobind/nanobind.h>

#include "meshwright/base/json.h"
#include "meshwright/commands/fields.h"

namespace meshwright::python {

/// Defines `Record`, the base of every result class.
void bind_records(nanobind::module_& module);

/// The class with these fields, which is defined in `module` on first use, as are those within it.
nanobind::handle record_class(nanobind::module_& module, const Fields& fields);

/// As dicts, lists and plain values.
nanobind::object to_python(const Json& value);

}  // namespace meshwright::python
