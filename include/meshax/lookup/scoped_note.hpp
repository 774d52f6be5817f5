#pragma once

#include <utility>

namespace meshax::detail {

/// Points one of a device's lookup_notes at a value for the length of a scope.
template <class T>
class scoped_note {
 public:
  scoped_note(const T*& note, const T& value) : note_(note), outer_(std::exchange(note, &value)) {}
  scoped_note(const scoped_note&) = delete;
  scoped_note& operator=(const scoped_note&) = delete;
  ~scoped_note() { note_ = outer_; }

 private:
  const T*& note_;
  const T* outer_;
};

}  // namespace meshax::detail
