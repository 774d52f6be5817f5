// Saved tables that are damaged or hostile, and restores that fail half way.

#include <meshax/checkpoint/json.hpp>

#include "checkpoint/streaming_tables.hpp"

namespace table_damage {

using namespace test;
using job = streaming::job<float, mx::adagrad>;

constexpr mx::table_options policies{.expire_after = 9, .admit_after = 2, .admission_bytes = 64};

struct saved_chain {
  saved_chain() {
    for (const mx::index_t step : {1, 2}) {
      for (int i = 0; i < 3; ++i) run.stream(3 * step + i);
      if (step == 2) run.erase(iota<std::int64_t>(40, 100));
      series.save(step, run.items());
    }
  }

  void check_refused(const std::string& cause) const {
    for (const int devices : {2, 3}) {
      job target(line(devices), policies);
      for (int i = 0; i < 2; ++i) target.stream(0);
      const auto before = target.images();
      CHECK_ERROR(mx::restore(mx::checkpoint(dir / "step_2"), target.items()), cause);
      CHECK(target.images() == before);
      if (cause.find("admission/") != std::string::npos) return;  // Other devices do not read it.
    }
  }

  job run{line(2), policies};
  folder dir{run.mesh};
  mx::checkpoint_series series{dir.path(), {.full_every = 2}};
};

TEST_CASE_METHOD(saved_chain, "a changed byte in any chunk that a chain needs is an error that changes no table") {
  int chunks = 0;
  for (const auto& file : fs::recursive_directory_iterator(dir.path())) {
    const std::string name = file.path().lexically_relative(dir.path());
    if (!file.path().filename().native().starts_with("c.") || name.starts_with("step_1/t.admission")) continue;
    const std::string bytes = read_file(file);
    std::string changed = bytes;
    changed[std::min<std::size_t>(7, bytes.size() - 1)] ^= '\x80';
    write_file(file, changed);
    check_refused(name + " is damaged");
    write_file(file, bytes);
    ++chunks;
  }
  CHECK(chunks == 30);
}

TEST_CASE_METHOD(saved_chain, "clocks that a table could not go on from are refused by name") {
  const std::string original = read_file(dir / "step_2/zarr.json");
  const auto refuses = [&](const char* field, const char* value, const char* cause) {
    mx::detail::json root = mx::detail::json::parse(original);
    mx::detail::json& body = root["attributes"]["meshax"];
    body["tables"]["t"][field] = value;
    body.erase("crc32c");
    const std::uint32_t checksum = mx::detail::crc32c(body.dump());
    body["crc32c"] = checksum;
    write_file(dir / "step_2/zarr.json", root.dump());
    check_refused(cause);
  };
  refuses("clock.calls", "1 9223372036854775807", "in its clock.calls");
  refuses("clock.steps", "-1 0", "\"-1\" in its clock.steps");
  refuses("clock.era", "0", "but 1 in its clock.era");
  refuses("clock.peak", "0 4294967296", "in its clock.peak");
  refuses("admission.cells", "8 7", "a multiple of 8");
  refuses("admission.cells", "8 16", "has the shape (16)");
  refuses("admission.first_cell", "0 4611686018427387903", "has the shape (16)");
  refuses("admission.arrivals", "0 33554432", "more than 8 cells can count");
}

TEST_CASE_METHOD(saved_chain, "so is a time of use that leaves the clock no room") {
  auto& state = mx::detail::access::state(run.models[1].table);
  state.arrays().uses.words(0)[0] = std::uint64_t{1} << 63;
  series.roll_back(run.mesh, 1);
  series.save(2, run.items());
  check_refused("t.last_use has 9223372036854775808 for a time of use");
}

/// Calls `meddle` whenever it is asked for an owner.
struct meddling_partitioner {
  const std::function<void()>* meddle;
  int turn;

  int operator()(std::int64_t key, int devices) const {
    (*meddle)();
    return (mx::modulo_partitioner{}(key, devices) + turn) % devices;
  }
};

TEST_CASE("tables whose files go between a restore's passes refuse use until the next restore") {
  const auto mesh = line(2);
  const folder dir(mesh);
  const bool moves = GENERATE(false, true);
  std::function<void()> meddle = [] {};
  const auto rings = mx::per_device(mesh, [&](line_device& device) {
    return mx::make_ring<std::int64_t, float, x>(device, 1, meddling_partitioner{&meddle, moves ? 1 : 0});
  });
  auto tables = mx::per_device(mesh, [](line_device& device) { return make_table(device, 1, {}, mx::adagrad{}); });
  auto layers = mx::per_device(mesh, [](line_device& device) {
    return mx::make_embedding_collection<std::int64_t, float, x>(device, {{.name = "a", .width = 1}}, {{.table = "a"}},
                                                                 mx::rowwise_adagrad{});
  });
  const mx::checkpoint_items items{{"t", tables, rings}, {"layer", layers}};
  job run(mesh);
  run.step(iota<std::int64_t>(200000));  // It takes more than one round.
  mx::save_checkpoint(dir / "both", 0, {{"layer", layers}, run.item(), run.item("u")}, {.chunk_bytes = 1 << 16});

  // The second table is read only after the first has been filled.
  auto others = mx::per_device(mesh, [](line_device& device) { return make_table(device, 1, {}, mx::adagrad{}); });
  const mx::checkpoint_items all{items[0], items[1], {"u", others, rings}};
  for (const int id : local_ids(mesh)) tables[id].set_steps(1000);
  bool removed = false;
  meddle = [&] {
    if (mx::detail::running_device()->id() == 0 && tables[0].steps() != 1000 && !std::exchange(removed, true))
      fs::remove(dir / "both/u.rows/c.3.0");
  };
  CHECK_ERROR(mx::restore(mx::checkpoint(dir / "both"), all), "u.rows/c.3.0 is missing");
  meddle = [] {};
  const auto use_table = [&] { on_each(mesh, [&](line_device& device) { find(device, tables[device], {1}); }); };
  const auto use_layer = [&] {
    on_each(mesh,
            [&](line_device& device) { layers[device].evaluate(layers[device].route(key_list{1}, key_list{0, 1})); });
  };
  CHECK_ERROR(use_table(), "part of a step or of a restore");
  CHECK_ERROR(use_layer(), "part of a step or of a restore");
  mx::restore(mx::checkpoint(dir / "both"), items);
  use_table();
  use_layer();
}

}  // namespace table_damage
