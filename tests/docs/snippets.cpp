// The passages of the docs that no tutorial has.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint.hpp>
#include <meshax/embedding.hpp>
#include <meshax/meshax.hpp>

#include "support/catch.hpp"

namespace mx = meshax;

namespace {

// [mesh]
struct data : mx::axis<"data"> {};       // size known at run time
struct model : mx::axis<"model", 2> {};  // size known at compile time

const auto mesh = mx::make_mesh<data, model>(mx::cpu::devices(4));  // data becomes 2
// [mesh]

struct i : mx::axis<"i"> {};

// [own_optimizer]
struct momentum {
  static constexpr std::string_view name = "momentum";
  static constexpr int element_state = 1;  // the velocity
  static constexpr int row_state = 0;

  float learning_rate = 0.01F;
  float beta = 0.9F;

  momentum rule() const { return *this; }  // These settings are their own rule.

  /// Returns the new weight.
  MESHAX_HOST_DEVICE float operator()(float weight, float gradient, float* state) const {
    state[0] = beta * state[0] + gradient;
    return weight - learning_rate * state[0];
  }
};
// [own_optimizer]

struct scratch_folder {
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("meshax-docs-" + std::to_string(std::random_device{}()));
  scratch_folder() { std::filesystem::create_directory(path); }
  ~scratch_folder() { std::filesystem::remove_all(path); }
};

const std::string drawing = R"(
// [drawing]
shape (5, 3), spec<data, none>, mesh data=2 model=2
        0:3
    ┌─────────┐
0:3 │ CPU 0,1 │
    ├─────────┤
3:5 │ CPU 2,3 │
    └─────────┘
// [drawing]
)";

TEST_CASE("arrays") {
  mx::host_array<float, 2> host(5, 3);
  for (int n = 0; n < host.size(); ++n) host.data()[n] = static_cast<float>(n);
  std::ostringstream out;

  // [visualize]
  const auto x = mx::shard<mx::spec<data, mx::none>>(mesh, host);
  out << mx::visualize_array_sharding(x);
  // [visualize]
  CHECK("\n// [drawing]\n" + out.str() + "// [drawing]\n" == drawing);

  // [shard_map]
  const auto first_rows = mx::shard_map<mx::spec<mx::none, mx::none>>([](auto& device, auto block) {
    return mx::psum<data>(device, block.rows(0, 1));  // without psum this does not compile
  })(x);
  // [shard_map]
  CHECK(mx::to_host(first_rows).to_vector() == std::vector<float>{9, 11, 13});

  // [slices]
  const auto rotated = mx::shard_map<mx::spec<mx::none, data>>([](auto& /*device*/, auto block) {
    const auto joined = mx::concatenate(block.slice(-1, 1, 3), block.slice(-1, 0, 1), mx::along{-1});
    mx::copy(block.at(1, 0), mx::into(joined.at(1, 1)));  // joined[:, 1] = block[:, 0]
    return joined.transposed();
  })(x);
  // [slices]
  CHECK(mx::to_host(rotated).to_vector() == std::vector<float>{1, 4, 7, 10, 13, 0, 3, 6, 9, 12, 0, 3, 6, 9, 12});

  // [reshard]
  auto by_columns = mx::reshard<mx::spec<mx::none, model>>(x);
  const auto uneven = mx::reshard<mx::spec<mx::ragged<data>, mx::none>>(x, std::vector{1, 4});
  mx::reshard(uneven, mx::into(by_columns));
  // [reshard]
  CHECK(uneven.held_by(2, 0) == mx::interval{1, 5});
  CHECK(mx::to_host(by_columns) == host);

  const std::vector<float> values{1, 3, 4};
  // [named_pmap]
  const auto shares = mx::pmap<data, mx::named<i>>(mesh, [](auto v) { return v / mx::psum<i>(v); })(values);
  // [named_pmap]
  CHECK(mx::to_host(shares).to_vector() == std::vector{0.125F, 0.375F, 0.5F});

  const auto predictions = mx::shard<mx::spec<data>>(mesh, values);
  const auto targets = mx::shard<mx::spec<data>>(mesh, std::vector<float>{0, 2, 2});
  // [named_in_body]
  const auto squared_error = [](auto p, auto t) { return mx::pmean<i, data>((p - t) * (p - t)); };
  const auto loss = mx::shard_map<mx::spec<>>([&](auto& device, auto p, auto t) {
    // An out_axes of broadcast is for a result without the axis.
    return mx::vmap<mx::named<i>, mx::out_axes<mx::broadcast>>(squared_error)(device, p, t);
  })(predictions, targets);
  // [named_in_body]
  CHECK(mx::to_host(loss).to_vector() == std::vector{2.F});
}

// [members]
template <mx::platform Platform>  // mx::cpu::platform or mx::gpu::platform
struct recommender {
  using mesh_type = mx::mesh<Platform, data, model>;
  // The ring runs over `data`. Its type names the mesh's other axes.
  using ring_type = mx::ring<std::int64_t, float, Platform, mx::hash_partitioner, mx::axes<model>>;
  // A routing's type names the axes along which its ids vary.
  using routing_type = mx::ring_routing<std::int64_t, mx::axes<data>, Platform>;
  using table_type = mx::embedding_table<std::int64_t, float, Platform, mx::adagrad>;

  explicit recommender(const mx::device_set<Platform>& devices)
      : mesh(mx::make_mesh<data, model>(devices)),
        rings(mesh, [](auto& on) { return mx::make_ring<std::int64_t, float, data>(on, 64, mx::hash_partitioner{}); }),
        routings(mesh, [](auto& /*on*/) { return std::optional<routing_type>(); }),
        tables(mesh, [](auto& on) { return mx::make_embedding_table<std::int64_t, float>(on, 64, mx::adagrad{}); }),
        scores(mx::zeros<float, mx::spec<data>>(mesh, {8})) {}

  mesh_type mesh;
  mx::per_device<ring_type> rings;
  mx::per_device<std::optional<routing_type>> routings;
  mx::per_device<table_type> tables;
  mx::sharded_array<float, mx::spec<data>, mesh_type> scores;
  std::optional<mx::graph> step;  // For a member that is made later
};
// [members]

TEST_CASE("class members") {
  recommender held(mesh.devices());
  const auto ids = mx::shard<mx::spec<data>>(held.mesh, std::vector<std::int64_t>{7, 1, 7, 2, 3});
  mx::shard_map([&](auto& device, auto mine) {
    held.routings[device] = mx::route_ids(held.rings[device], mine);
    mx::ring_lookup(held.rings[device], *held.routings[device], held.tables[device].inserter());
  })(ids);
  const auto& routing = held.routings[0];
  const mx::index_t routed = routing ? routing->ids() : 0;
  CHECK(routed == 3);
  CHECK(held.tables[0].size() + held.tables[2].size() == 4);

  held.step.emplace(held.mesh, [&] { mx::vmap([](float v) { return v + 1; })(held.scores, mx::into(held.scores)); });
  held.step->launch();
  held.step->launch();
  CHECK(mx::to_host(held.scores).to_vector() == std::vector(8, 2.0F));
}

TEST_CASE("training") {
  using all = mx::axes<data, model>;
  const auto all_ids = mx::shard<mx::spec<all>>(mesh, std::vector<std::int64_t>{7, 1, 7, 2, 7, 3, 7, 4});
  const auto backward = [](const auto& rows) { return mx::vmap(mx::vmap([](float) { return 1.0F; }))(rows); };
  const auto first_column = [](const auto& rows) { return mx::vmap([](auto row) { return row(0); })(rows); };
  const scratch_folder folder;

  // [state]
  auto rings = mx::per_device(
      mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, all>(device, 64, mx::hash_partitioner{}); });
  auto tables = mx::per_device(mesh, [](auto& device) {
    return mx::make_embedding_table<std::int64_t, float>(device, 64, mx::sgd{.learning_rate = 0.5},
                                                         {.initial_range = 0});
  });
  // [state]

  // [step]
  const auto train = mx::shard_map([&](auto& device, auto ids) {
    const auto routing = mx::route_ids(rings[device], ids);
    const auto rows = mx::ring_lookup(rings[device], routing, tables[device].inserter());
    const auto gradients = backward(rows);  // yours: a block with one row for each id
    mx::ring_push(rings[device], routing, gradients, tables[device].updater());
  });
  // [step]

  const auto look_up = mx::shard_map<mx::spec<all>>([&](auto& device, auto ids) {
    return first_column(mx::ring_lookup(rings[device], ids, tables[device].finder()));
  });

  SECTION("a run resumes") {
    for (const mx::index_t last_step : {5, 6}) {
      // [resume]
      const mx::checkpoint_items state{{"users", tables, rings}};  // and {"dense.w", array}, and so on
      const mx::checkpoint_series run(folder.path, {.keep = 3});

      mx::index_t step = 0;
      if (const auto latest = run.latest(mesh)) {
        mx::restore(*latest, state);  // on any number of devices
        step = latest->step().value_or(0);
      }

      mx::pending_save saving;
      while (++step <= last_step) {
        train(all_ids);
        if (step % 2 != 0) continue;
        saving.wait();                         // throws if the previous save failed
        saving = run.save_async(step, state);  // blocks only for the copy to host memory
      }
      saving.wait();
      // [resume]
    }
    CHECK(mx::to_host(look_up(all_ids)).to_vector() == std::vector<float>{-12, -3, -12, -3, -12, -3, -12, -3});
  }

  SECTION("deltas") {
    const mx::checkpoint_items state{{"users", tables, rings}};
    // [deltas]
    const mx::checkpoint_series run(folder.path, {.keep = 3, .full_every = 10});
    for (mx::index_t step = 1; step <= 4; ++step) {
      train(all_ids);
      run.save(step, state);  // Step 1 is full, and the next nine are deltas.
    }
    // [deltas]
    const std::vector<float> trained = mx::to_host(look_up(all_ids)).to_vector();
    train(all_ids);
    const mx::checkpoint_items& serving = state;
    mx::index_t served = 0;
    // [apply_delta]
    for (const mx::index_t step : run.steps()) {
      if (step <= served) continue;
      const mx::checkpoint next(run.path_of(step));
      if (next.base_step() == served) {
        mx::apply_delta(next, serving);  // reads only the changes
      } else {
        mx::restore(next, serving);  // a full save, or a delta after steps that were missed
      }
      served = step;
    }
    // [apply_delta]
    CHECK(mx::checkpoint(run.path_of(4)).base_step() == 3);
    CHECK(mx::to_host(look_up(all_ids)).to_vector() == trained);
  }

  SECTION("safetensors") {
    using by_rows = mx::spec<all, mx::none>;
    const auto weights = mx::zeros<mx::bfloat16, by_rows>(mesh, {8, 2});
    mx::save_safetensors(folder.path / "model", {{"lm_head.weight", weights}});
    // [safetensors]
    const mx::checkpoint theirs(folder.path / "model");  // a Hugging Face folder, or one file
    const auto head = mx::restore<float, by_rows>(mesh, theirs, "lm_head.weight", {.convert_floats = true});
    mx::save_safetensors(folder.path / "head.safetensors", {{"head", head}}, {.metadata = {{"format", "pt"}}});
    // [safetensors]
    CHECK(mx::checkpoint(folder.path / "head.safetensors").data_type("head") == "float32");
  }

  SECTION("bags") {
    mx::shard_map([&](auto& device, auto ids) {
      auto& ring = rings[device];
      auto& table = tables[device];
      const auto offsets = mx::to_device(device, std::vector{0, 2});
      // [bags]
      const auto bags = mx::make_bags(device, offsets, mx::pooling::mean);  // or sum, or a block of float weights
      const auto pooled = mx::ring_lookup(ring, ids, bags, table.inserter());
      mx::ring_push(ring, ids, bags, backward(pooled), table.updater());
      // [bags]
    })(all_ids);
    CHECK(mx::to_host(look_up(all_ids), {0, 2}).to_vector() == std::vector<float>{-1, -0.25});
  }

  SECTION("a long-running table") {
    std::vector<std::uint64_t> refused(mesh.size());
    mx::shard_map(mesh, [&](auto& device) {
      // [long_running]
      auto table = mx::make_embedding_table<std::int64_t, float>(
          device, 16, mx::sgd{},
          {.max_bytes = 64 << 20,
           .when_full = mx::full_policy::evict,  // the keys that were used longest ago
           .expire_after = 1000,                 // steps without a use
           .admit_after = 2});                   // a key that comes only once gets no row
      // [long_running]
      const auto rows = mx::empty<float>(device, 1, 16);
      for (const std::int64_t key : {7, 8, 7})
        table.find_or_insert(mx::to_device(device, std::vector{key}), mx::into(rows));
      refused[device.id()] = table.statistics().refusals;
    })();
    CHECK(refused[0] == 2);
  }

  SECTION("legs") {
    mx::shard_map([&](auto& device, auto user_ids) {
      auto& user_ring = rings[device];
      auto& users = tables[device];
      auto tag_ring = mx::make_ring<std::int64_t, float, all>(device, 8);
      auto tags = mx::make_embedding_table<std::int64_t, float>(device, 8);
      const auto tag_ids = user_ids.rows(0, 1);
      // [legs]
      const auto [u, t] = mx::route_ids(mx::leg(user_ring, user_ids), mx::leg(tag_ring, tag_ids));
      const auto [user_rows, tag_rows] =
          mx::ring_lookup(mx::leg(user_ring, u, users.inserter()), mx::leg(tag_ring, t, tags.inserter()));
      mx::ring_push(mx::leg(user_ring, u, backward(user_rows), users.updater()),
                    mx::leg(tag_ring, t, backward(tag_rows), tags.updater()));
      // [legs]
    })(all_ids);
    CHECK(mx::to_host(look_up(all_ids), {0, 2}).to_vector() == std::vector<float>{-2, -0.5});
  }

  SECTION("a list of legs") {
    std::vector<std::vector<float>> first_rows(mesh.size());
    mx::shard_map([&](auto& device, auto ids) {
      const std::vector<mx::index_t> starts{0, 2, 3};
      std::vector<decltype(mx::make_ring<std::int64_t, float, all>(device, 1))> ring_of;
      std::vector<decltype(mx::make_embedding_table<std::int64_t, float>(device, 1, momentum{}))> table_of;
      for (const mx::index_t width : {2, 1}) {
        ring_of.push_back(mx::make_ring<std::int64_t, float, all>(device, width));
        table_of.push_back(
            mx::make_embedding_table<std::int64_t, float>(device, width, momentum{0.5F, 0.25F}, {.initial_range = 0}));
      }
      const std::vector ids_of{ids, ids};
      const auto gradients = mx::to_device(device, std::vector<float>{0, 1, 2, 0, 1, 2}).reshaped(2, 3);
      for (int step = 0; step < 2; ++step) {
        mx::ring_push(ring_of[0], ids, gradients.columns(0, 2), table_of[0].updater());
        mx::ring_push(ring_of[1], ids, gradients.columns(2, 3), table_of[1].updater());
      }
      const mx::index_t samples = ids.size();
      // [leg_list]
      const auto matrix = mx::empty<float>(device, samples, starts.back());
      const auto leg_of = [&](std::size_t t) {
        return mx::leg(ring_of[t], ids_of[t], table_of[t].inserter(),
                       mx::into(matrix.columns(starts[t], starts[t + 1])));
      };
      std::vector<decltype(leg_of(0))> legs;
      legs.reserve(table_of.size());
      for (std::size_t t = 0; t < table_of.size(); ++t) legs.push_back(leg_of(t));
      mx::ring_lookup(legs);
      // [leg_list]
      first_rows[device.id()] = mx::to_host(device, matrix.rows(0, 1)).to_vector();
    })(all_ids);
    // Four devices bring the first id. Its two steps have velocities of 4 and 5 gradients.
    CHECK(first_rows[0] == std::vector<float>{0, -4.5F, -9});
  }

  SECTION("routing ahead, under a trace") {
    std::vector<mx::index_t> seen(mesh.size());
    const std::string path = folder.path / "step.json";
    // [trace]
    const mx::trace trace(mesh);  // records for as long as it lives
    mx::shard_map([&](auto& device, auto ids) {
      const mx::trace_scope scope(device, "two lookups");  // a span of your own
      for (int n = 0; n < 2; ++n) mx::ring_lookup(rings[device], ids, tables[device].finder());
    })(all_ids);
    trace.save(path);
    // [trace]
    CHECK(trace.json().find("two lookups") != std::string::npos);
    CHECK(std::filesystem::file_size(path) > 0);

    mx::shard_map([&](auto& device, auto block) {
      auto& ring = rings[device];
      const auto lookup = tables[device].finder();
      const std::vector ids{block, block.rows(0, 1), block};
      const auto model_stream = device.stream();
      const auto run_model = [&](const auto& rows, auto /*stream*/) { seen[device.id()] += rows.extent(0); };
      // [route_ahead]
      auto routing = mx::route_ids(ring, ids[0]);
      for (std::size_t next = 1; next <= ids.size(); ++next) {
        const auto rows = mx::ring_lookup(ring, routing, lookup);  // on a GPU, given a routing, it only enqueues
        mx::with_stream(device, model_stream, [&] {
          run_model(rows, model_stream);
          if (next < ids.size()) routing = mx::route_ids(ring, ids[next]);  // waits for the compute stream alone
        });
      }
      // [route_ahead]
    })(all_ids);
    CHECK(seen == std::vector<mx::index_t>(4, 5));
  }
}

}  // namespace
