#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <meshax/checkpoint/orbax/ocdbt_tree.hpp>

namespace meshax::detail {

ocdbt_files::ocdbt_files(ocdbt_cursor& in, std::string base) : base_(std::move(base)) {
  paths_ = in.strings(in.entry_count(), &base_bytes_);
}

ocdbt_cursor::column ocdbt_files::read_numbers(ocdbt_cursor& in, std::size_t count) const {
  ocdbt_cursor::column numbers = in.numbers(count);
  for (const std::uint64_t number : numbers) {
    in.check(number < paths_.size(), "it refers to data file ", number, " of ", paths_.size());
  }
  return numbers;
}

ocdbt_place ocdbt_files::place(std::size_t number, std::uint64_t offset, std::uint64_t size) const {
  return {concat(base_, paths_[number]), base_.size() + base_bytes_[number], offset, size};
}

ocdbt_manifest read_ocdbt_manifest(const stored_value& stored) {
  const std::string body = read_ocdbt_record(stored, ocdbt_manifest_magic);
  ocdbt_cursor in(body, stored.where());
  ocdbt_manifest found{std::string(in.bytes(16))};
  const std::uint64_t kind = in.number();
  require(kind <= 1, stored.where(), ": OCDBT's manifest kind ", kind, " is not supported");
  found.numbered = kind == 1;
  // The settings of writers: two sizes, the version tree's arity, and the compression with its level.
  in.skip_numbers(2);
  in.byte();
  const std::uint64_t compression = in.number();
  require(compression <= 1, stored.where(), ": OCDBT's compression method ", compression, " is not supported");
  in.bytes(compression * sizeof(std::int32_t));

  if (!found.numbered) {
    const ocdbt_files files(in, "");
    const std::size_t versions = in.entry_count();
    in.check(versions > 0, "it lists no version");
    const ocdbt_cursor::column generations = in.numbers(versions);
    in.check(std::ranges::adjacent_find(generations, std::greater_equal{}) == generations.end(),
             "its versions are out of order");
    found.root_height = static_cast<unsigned char>(in.bytes(versions).back());
    const std::uint64_t number = files.read_numbers(in, versions).back();
    const std::uint64_t offset = in.numbers(versions).back();
    const std::uint64_t size = in.numbers(versions).back();
    if ((offset & size) != ~std::uint64_t{0}) found.root = files.place(number, offset, size);
    in.skip_numbers(3 * versions);               // statistics
    in.bytes(versions * sizeof(std::uint64_t));  // times

    // The version tree's nodes hold only older versions.
    const std::size_t nodes = in.entry_count();
    for (const std::uint64_t older : in.numbers(nodes))
      in.check(older < generations[0], "its versions are out of order");
    files.read_numbers(in, nodes);
    in.skip_numbers(3 * nodes);                     // offsets, sizes and counts
    in.bytes(nodes * (sizeof(std::uint64_t) + 1));  // times and heights
  }
  in.expect_end();
  return found;
}

ocdbt_node::ocdbt_node(const stored_value& stored, int height, std::string base) : height_(height) {
  const std::string body = read_ocdbt_record(stored, ocdbt_node_magic);
  ocdbt_cursor in(body, stored.where());
  // Heights fall on the way down, so no node can lead back to itself.
  const int stated = in.byte();
  in.check(stated == height, "it has the height ", stated, " where the tree needs ", height);
  files_ = ocdbt_files(in, std::move(base));
  const std::size_t count = in.entry_count();
  in.check(count > 0, "it has no entries");
  keys_ = in.strings(count, height > 0 ? &omitted_ : nullptr);
  for (std::size_t i = 1; i < count; ++i) in.check(keys_[i - 1] < keys_[i], "its keys are out of order");
  if (height == 0) {
    read_values(in, stored.where());
  } else {
    file_numbers_ = files_.read_numbers(in, count);
    offsets_ = in.numbers(count);
    sizes_ = in.numbers(count);
    in.skip_numbers(3 * count);  // statistics
  }
  in.expect_end();
}

void ocdbt_node::read_values(ocdbt_cursor& in, std::string_view where) {
  sizes_ = in.numbers(keys_.size());
  const ocdbt_cursor::column kinds = in.numbers(keys_.size());
  in.check(std::ranges::max(kinds) <= 1, "a value is of an unknown kind");
  const ocdbt_cursor::column numbers = files_.read_numbers(in, std::ranges::count(kinds, 1U));
  const ocdbt_cursor::column offsets = in.numbers(numbers.size());
  std::string values;
  for (std::size_t i = 0, elsewhere = 0; i < kinds.size(); ++i) {
    if (kinds[i] == 1) {
      file_numbers_.push_back(numbers[elsewhere]);
      offsets_.push_back(offsets[elsewhere++]);
    } else {
      file_numbers_.push_back(no_file);
      offsets_.push_back(values.size());
      values += in.bytes(sizes_[i]);
    }
  }
  inline_values_ = {std::string(where), std::move(values)};
}

std::optional<std::size_t> ocdbt_node::find(std::string_view& key) const {
  std::size_t low = 0;  // ends as the first entry above `key`
  for (std::size_t high = keys_.size(); low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (keys_[middle] <= key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == 0) return std::nullopt;
  const std::size_t entry = low - 1;
  if (height_ == 0) return keys_[entry] == key ? std::optional(entry) : std::nullopt;
  if (!key.starts_with(keys_[entry].substr(0, omitted_[entry]))) return std::nullopt;
  key.remove_prefix(omitted_[entry]);
  return entry;
}

std::optional<ocdbt_place> ocdbt_node::place(std::size_t entry) const {
  if (file_numbers_[entry] == no_file) return std::nullopt;
  return files_.place(file_numbers_[entry], offsets_[entry], sizes_[entry]);
}

stored_value ocdbt_node::inline_value(std::size_t entry, std::string where) const {
  return inline_values_.part(std::move(where), offsets_[entry], sizes_[entry]);
}

std::size_t ocdbt_node::bytes() const {
  return sizeof(*this) + files_.bytes() + keys_.bytes() + keys_.size() * 4 * sizeof(std::uint64_t) +
         inline_values_.size();
}

}  // namespace meshax::detail
