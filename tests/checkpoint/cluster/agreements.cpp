// What a save and a restore ask of the link does not grow with the items.

#include <algorithm>
#include <numeric>

#include <meshax/embedding.hpp>

#include "checkpoint/folder.hpp"
#include "support/salted.hpp"

namespace agreements {

using namespace test;
namespace detail = mx::detail;
using key = std::int64_t;

struct calls {
  int agreements = 0;
  int with_a_record_for_each = 0;
  int posts = 0;
  std::size_t longest_record = 0;
};

class counting_link final : public detail::transport {
 public:
  counting_link(std::shared_ptr<detail::cluster> real, calls& counts)
      : real_(std::move(real)), link_(real_->local(0).link()), counts_(counts) {}

  detail::ticket post(const detail::operation& op, const detail::device_group& group,
                      std::span<const detail::transfer> transfers) override {
    ++counts_.posts;
    return link_.post(op, group, transfers);
  }

  void exchange_on_host(const detail::operation& op, const detail::device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) override {
    ++counts_.agreements;
    if (mine.size() == all.size()) ++counts_.with_a_record_for_each;
    counts_.longest_record = std::max(counts_.longest_record, mine.size());
    link_.exchange_on_host(op, group, mine, all);
  }

  void join(detail::ticket posted) override { link_.join(posted); }
  void confirm_sends() override { link_.confirm_sends(); }
  void abandon() noexcept override { link_.abandon(); }

 private:
  std::shared_ptr<detail::cluster> real_;
  detail::transport& link_;
  calls& counts_;
};

struct counted_job {
  grid_mesh counted_grid(int columns) {
    const auto set = devices(count(2));
    const std::shared_ptr<detail::cluster> real = detail::access::state(set);
    REQUIRE(!real->all_local());
    auto counted = std::make_shared<detail::cluster>(real->size(), real->first_local(), 1, real->options());
    counted->add(real->local(0).backend(), std::make_unique<counting_link>(real, counts));
    return mx::make_mesh<x, y>(detail::access::make<mx::device_set<platform>>(counted), {mx::dynamic_size, columns});
  }

  calls calls_of(detail::function_ref<void()> work) {
    counts = {};
    work();
    return counts;
  }

  calls counts;
};

void check_same(const calls& one, const calls& many) {
  CHECK(many.agreements == one.agreements);
  CHECK(many.posts == one.posts);
  CHECK(many.agreements <= 10);
  CHECK(many.longest_record <= std::max<std::size_t>(one.longest_record, std::size_t{20} * 16));
}

TEST_CASE_METHOD(counted_job, "20 arrays whose shapes are not yet agreed take as many agreements as one") {
  using ragged_array = mx::sharded_array<float, mx::spec<mx::ragged<x, y>>, grid_mesh>;
  const grid_mesh mesh = counted_grid(1);
  const folder dir(mesh);
  const bool uneven = GENERATE(false, true);
  const auto build = [&](int arrays, float first) {
    std::vector<ragged_array> all;
    all.reserve(arrays);
    for (int a = 0; a < arrays; ++a) {
      all.push_back(mx::shard_map<ragged_array::spec_type>(mesh, [&](auto& device) {
        return mx::to_device(device, iota<float>(120 + a + (uneven ? 9 * device.id() : 0), first));
      })());
      REQUIRE(!detail::access::state(all.back()).known);
    }
    return all;
  };
  const auto items_of = [](std::vector<ragged_array>& all) {
    mx::checkpoint_items items;
    for (ragged_array& array : all) items.emplace_back(std::to_string(items.size()), array);
    return items;
  };
  std::vector<calls> saves;
  std::vector<calls> restores;
  for (const int arrays : {1, 20}) {
    const fs::path path = dir / std::to_string(arrays);
    auto saved = build(arrays, 1);
    auto restored = build(arrays, -500);
    values_of(mx::zeros<float, mx::spec<x>>(mesh, {1}));  // It ends any check of what the maps have claimed.
    saves.push_back(calls_of([&] { mx::save_checkpoint(path, 0, items_of(saved)); }));
    restores.push_back(calls_of([&] { mx::restore(mx::checkpoint(path), items_of(restored)); }));
    for (int a = 0; a < arrays; ++a) CHECK(values_of(restored[a]) == values_of(saved[a]));
  }
  check_same(saves[0], saves[1]);
  check_same(restores[0], restores[1]);
  CHECK(restores[1].agreements == (uneven ? 3 : 2));
  CHECK(restores[1].posts + restores[1].with_a_record_for_each == 0);
}

TEST_CASE_METHOD(counted_job, "20 tables take as many agreements as one, and their keys move only if they must") {
  const grid_mesh mesh = counted_grid(std::gcd(GENERATE(1, 2), count(2)));
  const folder dir(mesh);
  const auto rings_of = [&](std::uint64_t salt) {
    return mx::per_device(mesh, [&](auto& device) { return mx::make_ring<key, float, x>(device, 1, salted{salt}); });
  };
  const auto rings = rings_of(1);
  const auto other_rings = rings_of(2);
  const auto keys_of = [](int table) { return table == 3 ? 0 : 50 + table; };
  const auto owned = [&](mx::index_t keys, std::uint64_t salt, int id) {
    std::vector<key> mine = iota<key>(keys);
    const int length = mx::axis_size<x>(mesh);
    std::erase_if(mine, [&](key k) { return salted{salt}(k, length) != id / mx::axis_size<y>(mesh); });
    return mine;
  };
  const auto rows_of = [](const std::vector<key>& keys, int table) {
    std::vector<float> rows(keys.size());
    std::ranges::transform(keys, rows.begin(), [&](key k) { return static_cast<float>(k + table); });
    return rows;
  };
  std::vector<std::vector<calls>> all;
  for (const int count : {1, 20}) {
    std::vector<mx::per_device<mx::embedding_table<key, float, platform, mx::sgd>>> tables;
    mx::checkpoint_items same;
    mx::checkpoint_items moved;
    for (int t = 0; t < count; ++t) {
      tables.emplace_back(mesh, [&](auto& device) {
        auto table = mx::make_embedding_table<key, float>(device, 1);
        const std::vector<key> keys = owned(keys_of(t), 1, device.id());
        table.assign(mx::to_device(device, keys), mx::to_device(device, matrix(rows_of(keys, t), std::ssize(keys), 1)));
        return table;
      });
      same.emplace_back(std::to_string(t), tables.back(), rings);
      moved.emplace_back(std::to_string(t), tables.back(), other_rings);
    }
    const fs::path path = dir / std::to_string(count);
    all.push_back({calls_of([&] { mx::save_checkpoint(path, 0, same); }),
                   calls_of([&] { mx::restore(mx::checkpoint(path), same); }),
                   calls_of([&] { mx::restore(mx::checkpoint(path), moved); })});
    for (int t = 0; t < count; ++t) {
      auto& table = tables[t][mesh.first_local()];
      std::vector<key> keys(table.size());
      std::vector<float> rows(keys.size());
      table.export_entries(0, mx::into(mx::view<key, 1>(keys.data(), table.size())),
                           mx::into(mx::view<float, 2>(rows.data(), table.size(), 1)));
      CHECK(rows == rows_of(keys, t));
      std::ranges::sort(keys);
      CHECK(keys == owned(keys_of(t), 2, mesh.first_local()));
    }
  }
  for (int call = 0; call < 3; ++call) check_same(all[0][call], all[1][call]);
  CHECK(all[1][1].posts + all[1][1].with_a_record_for_each == 0);
  CHECK(all[1][2].posts == (mx::axis_size<x>(mesh) > 1 ? 2 : 0));  // one in each pass
}

TEST_CASE_METHOD(counted_job, "a collection of 20 tables takes as many agreements as one of 2") {
  const grid_mesh mesh = counted_grid(1);
  const folder dir(mesh);
  std::vector<std::vector<calls>> all;
  for (const int count : {2, 20}) {
    std::vector<mx::table_config> tables;
    std::vector<mx::feature_config> features;
    for (int t = 0; t < count; ++t) {
      const auto placement = t % 2 == 0 ? mx::table_placement::sharded : mx::table_placement::replicated;
      tables.push_back({.name = std::to_string(t), .width = 1, .rows = t % 4 == 2 ? 0 : 51, .placement = placement});
      features.push_back({.table = tables.back().name});
    }
    auto layers = mx::per_device(
        mesh, [&](auto& device) { return mx::make_embedding_collection<key, float, x>(device, tables, features); });
    const fs::path path = dir / std::to_string(count);
    all.push_back({calls_of([&] { mx::save_checkpoint(path, 0, {{"layer", layers}}); }),
                   calls_of([&] { mx::restore(mx::checkpoint(path), {{"layer", layers}}); })});
  }
  for (int call = 0; call < 2; ++call) check_same(all[0][call], all[1][call]);
  CHECK(all[1][1].posts + all[1][1].with_a_record_for_each == 0);
}

}  // namespace agreements
