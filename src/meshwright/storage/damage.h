#pragma once

#include "meshwright/base/error.h"

// The failures after which an earlier checkpoint is worth trying.

namespace meshwright::storage {

/// A file that has changed since it was saved.
class DamageError : public Error {
 public:
  using Error::Error;
};

/// A file that is not there.
class MissingFileError : public FileError {
 public:
  using FileError::FileError;
};

}  // namespace meshwright::storage
