#pragma once

#include <algorithm>
#include <utility>

#include <meshax/checkpoint/key_store.hpp>

namespace meshax::detail {

stored_value::stored_value(file whole)
    : where_(whole.path()), file_(std::make_shared<const file>(std::move(whole))), size_(file_->size()) {}

stored_value::stored_value(std::string where, std::string bytes)
    : where_(std::move(where)),
      memory_(std::make_shared<const std::string>(std::move(bytes))),
      size_(memory_->size()) {}

void stored_value::read(std::uint64_t offset, std::span<std::byte> to) const {
  require(offset <= size_ && to.size() <= size_ - offset, where_, " is truncated");
  if (file_) return file_->read(offset_ + offset, to);
  memory_->copy(reinterpret_cast<char*>(to.data()), to.size(), offset_ + offset);
}

stored_value stored_value::part(std::string where, std::uint64_t offset, std::uint64_t size) const {
  require(offset <= size_ && size <= size_ - offset, where_, " is truncated: it has ", size_, " bytes, and ", where,
          " needs ", size, " at offset ", offset);
  stored_value inner = *this;
  inner.where_ = std::move(where);
  inner.offset_ += offset;
  inner.size_ = size;
  return inner;
}

std::string stored_value::text(std::size_t limit) const {
  check_metadata_size(size_, where_, limit);
  std::string bytes(size_, '\0');
  read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string folder_store::where(const std::string& key) const { return key.empty() ? root_ : concat(root_, "/", key); }

std::optional<stored_value> folder_store::find(const std::string& key) const {
  if (allowed_ == links::inside) check_stays_inside(key);
  std::optional<file> opened = file::open(where(key));
  return opened ? std::optional(stored_value(std::move(*opened))) : std::nullopt;
}

void folder_store::reread(const std::string& folder) const { reread_path(where(folder)); }

inline bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::filesystem::path way = path.lexically_relative(folder);
  return !way.empty() && *way.begin() != "..";
}

/// Hugging Face's cache has a model in REPOSITORY/snapshots/REVISION, as links into REPOSITORY/blobs.
inline bool is_blob_of(const std::filesystem::path& target, const std::filesystem::path& root) {
  const std::filesystem::path blobs = target.parent_path();
  return blobs.filename() == "blobs" && lies_within(root, blobs.parent_path() / "snapshots");
}

void folder_store::check_stays_inside(const std::string& key) const {
  const std::filesystem::path relative(key);
  require(relative.is_relative() && std::ranges::count(relative, std::filesystem::path("..")) == 0 &&
              key.find('\0') == std::string::npos,
          root_, ": the path ", in_quotes(key), " leads out of the checkpoint");
  std::filesystem::path path = root_;
  for (const std::filesystem::path& step : relative) {
    std::error_code code;
    path /= step;
    if (!std::filesystem::is_symlink(path, code)) continue;
    const std::filesystem::path target = std::filesystem::canonical(path, code);
    require(!code, path.native(), " is a broken link: ", code.message());
    const std::filesystem::path root = std::filesystem::canonical(root_, code);
    require(lies_within(target, root) || is_blob_of(target, root), path.native(),
            " is a link that leads out of the checkpoint, to ", target.native(),
            "; if you trust it, copy the folder with cp -rL");
  }
}

}  // namespace meshax::detail
