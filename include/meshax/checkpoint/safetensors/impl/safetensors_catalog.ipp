#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include <meshax/checkpoint/safetensors/header.hpp>
#include <meshax/checkpoint/safetensors/safetensors_catalog.hpp>
#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

/// A file, and the store that keeps its links from leading astray.
struct safetensors_source {
  std::shared_ptr<const key_store> store;
  std::string key;

  std::string where() const { return store->where(key); }

  stored_value open() const {
    std::optional<stored_value> found = store->find(key);
    if (!found) fail(where(), " is missing");
    return std::move(*found);
  }
};

/// One tensor as an array of one chunk. The file is open only while it is read, since a model may have hundreds.
class tensor_store final : public key_store {
 public:
  tensor_store(safetensors_source source, std::string_view name, const safetensors_header& header,
               const tensor_entry& tensor)
      : source_(std::move(source)),
        where_(concat(source_.where(), ", tensor ", in_quotes(name))),
        file_bytes_(header.data_start + header.data_bytes),
        offset_(header.data_start + tensor.offset),
        bytes_(tensor.bytes) {}

  std::string where(const std::string& /*key*/) const override { return where_; }

  std::optional<stored_value> find(const std::string& /*key*/) const override {
    const stored_value all = source_.open();
    require(all.size() == file_bytes_, all.where(), " has changed since it was opened: it has ", all.size(),
            " bytes instead of ", file_bytes_);
    return all.part(where_, offset_, bytes_);
  }

 private:
  safetensors_source source_;
  std::string where_;
  std::uint64_t file_bytes_;
  std::uint64_t offset_;
  std::uint64_t bytes_;
};

class safetensors_catalog final : public array_catalog {
 public:
  explicit safetensors_catalog(const safetensors_source& only) {
    const shard& all = shards_[""] = {only, read_safetensors_header(only.open())};
    for (const auto& entry : all.header.tensors) shard_of_[entry.first] = "";
  }

  /// A shard that is missing or damaged takes only its own tensors with it.
  safetensors_catalog(const safetensors_source& index, const std::shared_ptr<const key_store>& folder)
      : shard_of_(parse_safetensors_index(index.open().text(), index.where())) {
    for (const auto& entry : shard_of_) {
      const std::string& name = entry.second;
      if (shards_.contains(name)) continue;
      require(!name.empty() && name != ".." && name.find_first_of("/\0", 0, 2) == std::string::npos, index.where(),
              ": the shard ", in_quotes(name), " is not the name of a file in the same folder");
      require(shards_.size() < max_safetensors_shards, index.where(), " is over the limit of ", max_safetensors_shards,
              " shards");
      shard& added = shards_[name] = {{folder, name}};
      try {
        added.header = read_safetensors_header(added.source.open());
      } catch (const error& cause) {
        added.refusal = cause.what();
      }
    }
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    all.reserve(shard_of_.size());
    for (const auto& entry : shard_of_) all.push_back(entry.first);
    return all;
  }

  std::map<std::string, std::string> metadata() const override {
    std::map<std::string, std::string> all;
    for (const auto& entry : shards_)
      all.insert(entry.second.header.metadata.begin(), entry.second.header.metadata.end());
    return all;
  }

  std::optional<stored_array> find(const std::string& name) const override {
    if (!shard_of_.contains(name)) return std::nullopt;
    const shard& holder = shards_.at(shard_of_.at(name));
    if (!holder.refusal.empty()) throw error(holder.refusal);
    require(holder.header.tensors.contains(name), holder.source.where(), " lacks the tensor ", in_quotes(name),
            ", which the index puts there");
    const tensor_entry& tensor = holder.header.tensors.at(name);
    if (!tensor.refusal.empty()) throw error(tensor.refusal);
    stored_array array{{tensor.type, tensor.shape, tensor.shape},
                       std::make_shared<const tensor_store>(holder.source, name, holder.header, tensor)};
    for (int d = 0; d < array.shape.rank; ++d) array.chunk_shape[d] = greater(1, array.shape[d]);
    return array;
  }

 private:
  struct shard {
    safetensors_source source;
    safetensors_header header;
    std::string refusal;
  };

  std::map<std::string, std::string> shard_of_;
  std::map<std::string, shard> shards_;
};

inline std::shared_ptr<const array_catalog> open_safetensors(const safetensors_source& source,
                                                             const std::filesystem::path& folder) {
  if (!source.key.ends_with(".json") || source.key == "zarr.json") {
    return std::make_shared<const safetensors_catalog>(source);
  }
  return std::make_shared<const safetensors_catalog>(source, std::make_shared<const folder_store>(folder));
}

std::shared_ptr<const array_catalog> open_safetensors_file(const std::filesystem::path& path) {
  // The caller has chosen this file, wherever it lies.
  const auto store = std::make_shared<const folder_store>(path.parent_path(), folder_store::links::anywhere);
  return open_safetensors({store, path.filename()}, path.parent_path());
}

/// As "model-00001-of-00004.safetensors" does.
inline bool names_safetensors_shard(std::string_view name) {
  const std::size_t of = name.rfind("-of-");
  return of != std::string_view::npos && of > 0 && is_number(name.substr(of - 1, 1)) &&
         is_number(name.substr(of + 4, 1));
}

std::shared_ptr<const array_catalog> open_safetensors_folder(const std::filesystem::path& folder) {
  std::vector<std::string> indexes;
  std::vector<std::string> wholes;
  std::string a_shard;
  for (const std::string& name : list_folder(folder)) {
    if (name.starts_with('.') || is_folder(folder / name)) continue;
    if (name.ends_with(".json") && name.find(".safetensors.index.") != std::string::npos) indexes.push_back(name);
    if (name.ends_with(".safetensors")) (names_safetensors_shard(name) ? a_shard : wholes.emplace_back()) = name;
  }
  const auto open = [&](std::string_view name) {
    return open_safetensors({std::make_shared<const folder_store>(folder), std::string(name)}, folder);
  };
  if (std::ranges::count(wholes, safetensors_model) != 0) return open(safetensors_model);
  if (std::ranges::count(indexes, safetensors_index) != 0) return open(safetensors_index);
  require(a_shard.empty() || !indexes.empty(), folder.native(), " has the shard ", in_quotes(a_shard),
          ", but its index is missing, which is usually ", safetensors_index);
  wholes.insert(wholes.begin(), indexes.begin(), indexes.end());
  if (wholes.size() > 1) {
    fail(folder.native(), " has both ", in_quotes(wholes[0]), " and ", in_quotes(wholes[1]),
         "; open the file that you mean");
  }
  return wholes.empty() ? nullptr : open(wholes[0]);
}

}  // namespace meshax::detail
