#pragma once

#include <dirent.h>

#include <algorithm>
#include <system_error>

#include <meshax/checkpoint/file.hpp>

namespace meshax::detail {

void fail_on_file(std::string_view action, std::string_view path, int code) {
  fail("cannot ", action, " ", path, ": ", std::generic_category().message(code));
}

std::optional<file> file::open(std::string path) {
  // Without O_NONBLOCK, a pipe in the file's place would hang the call.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT) return std::nullopt;
  if (descriptor < 0) fail_on_file("open", path);
  file opened(std::move(path), descriptor);
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) fail_on_file("examine", opened.path_);
  require(S_ISREG(status.st_mode), opened.path_, " is not a regular file");
  opened.size_ = status.st_size;
  return opened;
}

const std::string& file::path() const { return path_; }

void file::read(std::uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t done = ::pread(descriptor_, to.data(), to.size(), static_cast<off_t>(offset));
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) fail_on_file("read", path_);
    require(done != 0, path_, " is truncated");
    to = to.subspan(done);
    offset += done;
  }
}

void file::append(std::span<const std::byte> from) {
  while (!from.empty()) {
    const ssize_t done = ::write(descriptor_, from.data(), from.size());
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) fail_on_file("write", path_, done == 0 ? ENOSPC : errno);
    from = from.subspan(done);
    size_ += done;
  }
}

void file::write(std::uint64_t offset, std::span<const std::byte> from) const {
  while (!from.empty()) {
    const ssize_t done = ::pwrite(descriptor_, from.data(), from.size(), static_cast<off_t>(offset));
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) fail_on_file("write", path_, done == 0 ? ENOSPC : errno);
    from = from.subspan(done);
    offset += done;
  }
}

void file::resize(std::uint64_t bytes) {
  while (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) fail_on_file("write", path_);
  }
  size_ = bytes;
}

void file::sync() const {
  while (::fsync(descriptor_) != 0 && errno != EINVAL) {
    if (errno != EINTR) fail_on_file("sync", path_);
  }
}

file::file(std::string path, int flags, std::string_view action)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_on_file(action, path_);
}

void sync_queue::add(file written) {
  open_.push_back(std::move(written));
  if (open_.size() >= most_open_) drain();
}

void sync_queue::add_text(std::string path, std::string_view text) {
  file created = file::create(std::move(path));
  created.append(std::as_bytes(std::span(text)));
  created.start_writeback();
  add(std::move(created));
}

void sync_queue::drain() {
  for (const file& written : open_) written.sync();
  open_.clear();
}

std::filesystem::path checkpoint_path(const std::filesystem::path& given) {
  require(!given.empty(), "the checkpoint's path is empty");
  std::filesystem::path path = std::filesystem::absolute(given);
  while (path.has_relative_path() && (!path.has_filename() || path.filename() == ".")) path = path.parent_path();
  return path;
}

void reread_folder(const std::string& folder) {
  DIR* entries = ::opendir(folder.c_str());
  if (entries == nullptr) return;
  [[maybe_unused]] const dirent* first = ::readdir(entries);
  ::closedir(entries);
}

void reread_path(const std::filesystem::path& path) {
  constexpr std::size_t most_links = 40;
  std::vector<std::filesystem::path> ways{path};
  for (std::size_t w = 0; w < ways.size(); ++w) {
    const std::filesystem::path way = ways[w];
    std::filesystem::path folder;
    for (const std::filesystem::path& part : way) {
      reread_folder(folder /= part);
      std::error_code no_link;
      const std::filesystem::path target = std::filesystem::read_symlink(folder, no_link);
      if (no_link || ways.size() > most_links) continue;
      // The rest of the way leads through the link's target.
      ways.push_back(folder.parent_path() / target / way.lexically_relative(folder));
      break;
    }
  }
}

void make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0777) == 0) return;
  if (errno != EEXIST) fail_on_file("create", path);
  if (!path_exists(path)) reread_path(path);
}

void make_durable_folders(const std::filesystem::path& path) {
  if (path_exists(path) || !path.has_relative_path()) return;
  make_durable_folders(path.parent_path());
  make_folder(path);
  file::folder(path.parent_path()).sync();
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code code;
  for (std::filesystem::directory_iterator it(path, code), end; !code && it != end; it.increment(code)) {
    names.push_back(it->path().filename());
  }
  if (code && code != std::errc::no_such_file_or_directory) fail_on_file("list", path, code.value());
  std::sort(names.begin(), names.end());
  return names;
}

void check_metadata_size(std::uint64_t bytes, std::string_view where, std::size_t limit) {
  require(bytes <= limit, where, " has ", bytes, " bytes; the limit for metadata is ", limit);
}

std::optional<std::string> read_metadata_file(std::string path, std::size_t limit) {
  const std::optional<file> opened = file::open(std::move(path));
  if (!opened) return std::nullopt;
  check_metadata_size(opened->size(), opened->path(), limit);
  std::string text(opened->size(), '\0');
  opened->read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace meshax::detail
