#pragma once

// The fuzzer's inputs that start with "orbax": records between the marks "~~". The first is a _METADATA, the second an
// OCDBT manifest, and the others are data files named 0, 1 and so on. Mutations would never get past a checksum, so
// each record lacks its magic number, its length and its checksum.

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <meshax/checkpoint/orbax/ocdbt_store.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>

#include "ocdbt_bytes.hpp"

namespace fuzz_orbax {

namespace detail = meshax::detail;

struct memory_store final : detail::key_store {
  std::string where(const std::string& key) const override { return key; }
  std::optional<detail::stored_value> find(const std::string& key) const override {
    return values.contains(key) ? std::optional(detail::stored_value(key, values.at(key))) : std::nullopt;
  }

  std::map<std::string, std::string> values;
};

template <class F>
void may_refuse(const F& f) {
  try {
    f();
  } catch (const meshax::error&) {
    return;
  }
}

inline void read(std::string_view input) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos; input.remove_prefix(std::min(end + 2, input.size()))) {
    end = input.find("~~");
    parts.push_back(input.substr(0, end));
  }
  may_refuse([&] { detail::parse_orbax_metadata(parts[0], "_METADATA"); });
  if (parts.size() < 2) return;
  const auto files = std::make_shared<memory_store>();
  files->values["manifest.ocdbt"] = test::ocdbt_record(detail::ocdbt_manifest_magic, parts[1]);
  for (std::size_t i = 2; i < parts.size(); ++i) {
    const std::string& record = files->values[std::to_string(i - 2)] =
        test::ocdbt_record(detail::ocdbt_node_magic, parts[i]);
    // The tree leads to a node only while its parent has its size right.
    for (const int height : {0, 1})
      may_refuse([&] { return detail::ocdbt_node({"node", record}, height, "").bytes(); });
  }
  const detail::ocdbt_store store(files, {});
  for (const char* key : {"", "w/.zarray", "w/0", "w/1", "x"}) {
    may_refuse([&] {
      if (const std::optional<detail::stored_value> value = store.find(key)) value->text();
    });
  }
}

}  // namespace fuzz_orbax
