#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/zarr/stored_array.hpp>

namespace meshax::detail {

/// For the leaves of a tree whose names do not show their keys, since one has a dot: the keys that end the name.
using dotted_paths = std::map<std::string, std::vector<std::string>>;

/// The arrays that another tool saved. Each format has one kind, and stored_folder picks it.
class array_catalog {
 public:
  virtual ~array_catalog() = default;

  /// In any order, and with the arrays that are damaged.
  virtual std::vector<std::string> names() const = 0;

  /// The names of the lists and maps that were saved empty.
  virtual std::vector<std::string> empty_containers() const { return {}; }

  virtual dotted_paths paths() const { return {}; }

  virtual std::map<std::string, std::string> metadata() const { return {}; }

  /// Nothing if there is no such array. Throws if it is damaged or unsupported. `name` may be any text.
  virtual std::optional<stored_array> find(const std::string& name) const = 0;
};

}  // namespace meshax::detail
