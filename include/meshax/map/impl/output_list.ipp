#pragma once

#include <string_view>

#include <meshax/array/replica_check.hpp>
#include <meshax/map/output_list.hpp>
#include <meshax/runtime/exchange.hpp>

namespace meshax::detail {

inline constexpr std::string_view tree_check = "a check of shard_map's trees";

/// The link compares the operation of every message, so the host need not wait. Each round doubles the number of
/// devices that this one has heard of.
inline void compare_in_stream(device_context& device, const device_group& group, std::uint64_t paths) {
  const buffer bytes(device.backend(), 2);
  device.backend()->fill(bytes.data(), 0, bytes.bytes());
  exchange link(device, {tree_check, {}, {}, paths, "their bodies must return trees of the same lengths and keys"});
  const int n = group.size();
  for (int step = 1; step < n; step *= 2) {
    link.post_uncounted(group, std::array{send_to(group.members[(group.me + step) % n], bytes.data(), 1),
                                          receive_from(group.members[(group.me + n - step) % n], bytes.data() + 1, 1)});
    link.finish();
  }
}

void output_list::agree(const device_state& self, tree_form mine, function_ref<void()> list) {
  device_context& device = self.context;
  const auto compare = [&](int other, tree_form theirs) {
    require(theirs.paths == mine.paths,
            "shard_map: the bodies return trees that differ in their lengths or keys: that ", "of device ", other,
            " has ", theirs.leaves, " blocks, and that of device ", device.id(), " has ", mine.leaves);
  };
  if (!self.mesh.devices->all_local()) {
    const device_group& group = self.mesh.devices->everyone(device.id());
    if (device.backend()->on_host()) {
      const std::vector<tree_form> forms =
          device.gather_on_host({tree_check}, group, std::span<const tree_form>(&mine, 1));
      for (int member = 0; member < group.size(); ++member) compare(group.members[member], forms[member]);
    } else {
      compare_in_stream(device, group, mine.paths);
    }
  }
  const std::lock_guard lock(mutex_);
  if (first_ >= 0) return compare(first_, form_);
  all.clear();
  all.reserve(mine.leaves);
  list();
  first_ = device.id();
  form_ = mine;
}

void keep_output(const device_state& self, const body_watch& watch, call_output& output, int i, block_state result) {
  require_on(self.context, result, "shard_map");
  watch.judge(output.array, output.digest, output.verdict, result);
  check_replicas(self, result, output.array.cut.replicated, "shard_map: the output");
  const bool ours_alone = result.storage.use_count() == 1 && result.owns_memory();
  output.array.locals[i] = ours_alone ? std::move(result) : clone(result);
}

void keep_output(const device_state& self, const body_watch& watch, call_output& output, int i, strided_state result) {
  require_on(self.context, result, "shard_map");
  block_state dense = packed(std::move(result));
  keep_output(self, watch, output, i, std::move(dense));
}

}  // namespace meshax::detail
