#pragma once

#include <algorithm>
#include <utility>

#include <meshax/checkpoint/orbax/orbax_catalog.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>
#include <meshax/checkpoint/zarr/zarr_catalog.hpp>

namespace meshax::detail {

class orbax_catalog final : public array_catalog {
 public:
  orbax_catalog(const std::string& path, orbax_tree tree)
      : store_(std::make_shared<const folder_store>(path)), tree_(std::move(tree)) {}

  std::vector<std::string> names() const override { return tree_.arrays; }

  std::optional<stored_array> find(const std::string& name) const override {
    if (std::ranges::count(tree_.arrays, name) == 0) return std::nullopt;
    std::optional<stored_array> array = open_array_folder(store_, name);
    if (!array) fail(store_->where(name), "/zarr.json is missing");
    array->complete = array->complete || tree_.complete;
    return array;
  }

 private:
  std::shared_ptr<const folder_store> store_;
  orbax_tree tree_;
};

std::shared_ptr<const array_catalog> open_orbax(const std::string& path) {
  require(!path_exists(path + "/manifest.ocdbt"), path, " is in the OCDBT format, which is not supported");
  const std::string where = path + "/_METADATA";
  const std::optional<std::string> text = read_metadata_file(where);
  require(text || !(path_exists(path + "/_CHECKPOINT_METADATA") || path_exists(path + "/_sharding")), where,
          " is missing from this Orbax checkpoint");
  std::optional<orbax_tree> tree = text ? parse_orbax_metadata(*text, where) : std::nullopt;
  return tree ? std::make_shared<const orbax_catalog>(path, std::move(*tree)) : nullptr;
}

}  // namespace meshax::detail
