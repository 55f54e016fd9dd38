#pragma once

#include "meshwright/base/error.h"

namespace meshwright::storage {

/// A file that has changed since it was saved. An earlier checkpoint is worth trying.
class DamageError : public Error {
 public:
  using Error::Error;
};

}  // namespace meshwright::storage
