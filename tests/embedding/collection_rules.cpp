// What a collection promises beyond its numbers: placement, seeds, evaluation, eviction and errors.

#include <set>
#include <string>

#include "embedding/tables.hpp"

namespace test::collection_rules {

using Catch::Contains;
using mx::index_t;
using layer_type = mx::embedding_collection<std::int64_t, float, line_mesh, mx::rowwise_adagrad>;
using table_list = std::vector<mx::table_config>;
using feature_list = std::vector<mx::feature_config>;

layer_type make(line_device& device, const table_list& tables, const feature_list& features,
                const mx::collection_options& options = {}) {
  return mx::make_embedding_collection<std::int64_t, float, x>(device, tables, features, mx::rowwise_adagrad{},
                                                               options);
}

mx::embedding_batch route(line_device& device, layer_type& layer, const key_list& ids, const key_list& offsets) {
  return layer.route(mx::to_device(device, ids), mx::to_device(device, offsets));
}

mx::embedding_batch one_hot(line_device& device, layer_type& layer, const key_list& ids) {
  return route(device, layer, ids, iota<std::int64_t>(std::ssize(ids) + 1));
}

floats evaluate(line_device& device, layer_type& layer, const key_list& ids) {
  return download_rows(device, layer.evaluate(one_hot(device, layer, ids)));
}

void train(line_device& device, layer_type& layer, const key_list& ids) {
  const mx::embedding_batch batch = one_hot(device, layer, ids);
  layer.backward(batch, layer.forward(batch));
}

/// What `work` throws on each of this process's devices, which catch it.
std::set<std::string> errors_of(int devices, const std::function<void(line_device&)>& work) {
  std::vector<std::set<std::string>> found(devices);
  on_each(line(devices), [&](line_device& device) {
    try {
      work(device);
      found[device.id()] = {"no error"};
    } catch (const mx::error& cause) {
      found[device.id()] = {cause.what()};
    }
  });
  for (int d = 1; d < devices; ++d) found[0].merge(found[d]);
  return found[0];
}

SUITE_CASE("a table's rows depend on its name and seed, and not on how it is kept", "[collection]") {
  on_each(line(1), [](line_device& device) {
    const auto first_row = [&](mx::table_config table) {
      table.width = 4;
      layer_type layer = make(device, {table}, {{.table = table.name}});
      return download_rows(device, layer.forward(one_hot(device, layer, {7})));
    };
    CHECK(first_row({.name = "user"}) != first_row({.name = "item"}));
    CHECK(first_row({.name = "user"}) != first_row({.name = "user", .options = {.seed = 1}}));
    CHECK(first_row({.name = "user"}) == first_row({.name = "user", .rows = 9}));
    CHECK(first_row({.name = "user", .rows = 9, .options = {.initial_range = 0}}) == floats(4));
  });
}

SUITE_CASE("small tables are replicated unless told otherwise, and keys in a pattern are spread", "[collection]") {
  const table_list tables{{.name = "small", .width = 4, .rows = 10},
                          {.name = "large", .width = 4, .rows = 11},
                          {.name = "hashed", .width = 4},
                          {.name = "kept", .width = 4, .rows = 5, .placement = mx::table_placement::sharded},
                          {.name = "copied", .width = 4, .placement = mx::table_placement::replicated}};
  const line_mesh mesh = line(3);
  const auto sizes = mx::shard_map<mx::spec<x>>(mesh, [&](line_device& device) {
    layer_type layer = make(device, tables, {{.table = "hashed"}, {.table = "copied"}}, {.replicated_bytes = 160});
    const bool described = layer.describe() ==
                           "small: 10 rows of width 4, replicated on 3 devices\n"
                           "large: 11 rows of width 4, sharded over 3 devices\n"
                           "hashed: hashed rows of width 4, sharded over 3 devices\n"
                           "kept: 5 rows of width 4, sharded over 3 devices\n"
                           "copied: hashed rows of width 4, replicated on 3 devices\n";
    key_list ids(200);
    for (int i = 0; i < 200; ++i) ids[i] = 3 * (100 * std::int64_t{device.id()} + i % 100);
    train(device, layer, ids);
    key_list all{described ? 1 : 0};
    for (const auto& table : layer.tables()) all.push_back(table.size());
    return mx::to_device(device, all);
  })();
  const key_list found = values_of(sizes);
  for (std::size_t first = 0; first < 18; first += 6) {
    CHECK(found[first] == 1);
    CHECK(found[first + 1] == 10);
    CHECK(found[first + 3] > 70);
    CHECK(found[first + 5] == 300);
  }
  const auto total = [&](int at) { return found[at] + found[at + 6] + found[at + 12]; };
  CHECK(key_list{total(2), total(3), total(4)} == key_list{11, 300, 5});
}

TEST_CASE("declared rows are dealt one to one, and evenly whatever the stride of the ids", "[collection]") {
  for (const std::uint32_t shards : {1U, 2U, 3U, 7U, 8U, 64U}) {
    const mx::detail::row_spread spread{shards};
    const mx::detail::row_codes codes(spread);
    for (const std::uint32_t stride : {1U, shards, 1000U, 1U << 16}) {
      std::vector<int> counts(shards);
      bool inverts = true;
      for (std::uint32_t i = 0; i < 6400; ++i) {
        const std::uint32_t id = 0x7ffffffeU - i * stride;
        ++counts.at(spread.owner(id));
        inverts = inverts && spread.id_at(spread.local(id), spread.owner(id)) == id && codes.id(codes.of(id)) == id;
      }
      CAPTURE(shards, stride);
      CHECK(inverts);
      CHECK(std::ranges::max(counts) < 1.4 * 6400 / shards);
    }
  }
}

SUITE_CASE("assign gives a collection's tables their rows", "[collection]") {
  const index_t rows = GENERATE(0, 9);
  const auto found = mx::shard_map<mx::spec<x>>(line(3), [&](line_device& device) {
    const table_list tables{{.name = "t", .width = 2, .rows = rows, .placement = mx::table_placement::sharded}};
    layer_type layer = make(device, tables, {{.table = "t"}});
    layer.table("t").assign(key_list{8, 0, 3, 8, 5}, matrix(iota<float>(10), 5, 2));
    return mx::to_device(device, evaluate(device, layer, {0, 3, 5, 8}));
  })();
  const floats all = values_of(found);
  for (std::ptrdiff_t first = 0; first < 24; first += 8)
    CHECK(floats(all.begin() + first, all.begin() + first + 8) == floats{2, 3, 4, 5, 8, 9, 6, 7});
}

/// It holds four keys of width 1.
mx::table_config four_keys(mx::full_policy policy) {
  const std::size_t bytes_a_key = policy == mx::full_policy::evict ? 56 : 48;
  return {.name = "few", .width = 1, .options = {.max_bytes = 4 * bytes_a_key, .when_full = policy}};
}

key_list present(line_device& device, layer_type& layer) {
  key_list found;
  const floats rows = evaluate(device, layer, iota<std::int64_t>(10));
  for (std::int64_t key = 0; key < 10; ++key) {
    if (rows[key] != 0) found.push_back(key);
  }
  return found;
}

SUITE_CASE("evaluation changes neither a collection's keys nor their order of eviction", "[collection]") {
  on_each(line(1), [](line_device& device) {
    layer_type layer = make(device, {four_keys(mx::full_policy::evict)}, {{.table = "few"}});
    for (const std::int64_t key : {1, 2, 3, 4, 1}) train(device, layer, {key});
    CHECK(evaluate(device, layer, {2, 9})[1] == 0);
    CHECK(layer.table("few").steps() == 5);
    train(device, layer, {5});
    CHECK(present(device, layer) == key_list{1, 3, 4, 5});
    CHECK(layer.table("few").evicted() == 1);
  });
}

SUITE_CASE("a collection evicts no key of a batch that awaits its backward", "[collection]") {
  on_each(line(1), [](line_device& device) {
    layer_type layer = make(device, {four_keys(mx::full_policy::evict)}, {{.table = "few"}});
    const mx::embedding_batch waiting = one_hot(device, layer, {1, 2});
    const auto rows = layer.forward(waiting);
    for (const std::int64_t key : {3, 4, 5, 6}) train(device, layer, {key});
    CHECK(present(device, layer) == key_list{1, 2, 5, 6});
    CHECK_THROWS_WITH(train(device, layer, {7, 8, 9}), Contains("is full") && Contains("table \"few\""));

    const floats pretrained{1, 1};
    layer.table("few").assign(key_list{8, 9}, mx::view<const float, 2>(pretrained.data(), 2, 1));
    CHECK(present(device, layer) == key_list{1, 2, 8, 9});
    for (const std::int64_t key : {5, 6}) train(device, layer, {key});

    // Other keys have gone, and its own rows still take the step.
    const floats before = evaluate(device, layer, {1, 2, 5, 6});
    layer.backward(waiting, rows);
    const floats after = evaluate(device, layer, {1, 2, 5, 6});
    for (int i = 0; i < 4; ++i) CHECK(std::abs(after[i] - before[i]) == Approx(i < 2 ? 0.01 : 0).margin(1e-5));
    train(device, layer, {7, 8, 9});

    layer_type capped = make(device, {four_keys(mx::full_policy::report)}, {{.table = "few"}});
    train(device, capped, {1, 2, 3});
    CHECK_THROWS_AS(train(device, capped, {4, 5}), mx::table_full);
    CHECK(present(device, capped) == key_list{1, 2, 3});
  });
}

SUITE_CASE("one table evicts while those beside it, as full, only note their keys' use", "[collection]") {
  on_each(line(1), [](line_device& device) {
    table_list tables(2, four_keys(mx::full_policy::evict));
    tables[1].name = "other";
    layer_type layer = make(device, tables, {{.table = "few"}, {.table = "other"}});
    for (const key_list& ids : {key_list{1, 1}, {2, 2}, {3, 3}, {4, 4}, {5, 1}, {2, 6}}) train(device, layer, ids);
    const floats rows = evaluate(device, layer, {1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6});
    std::vector<key_list> kept(2);
    for (int i = 0; i < 12; ++i) {
      if (rows[i] != 0) kept[i % 2].push_back(i / 2 + 1);
    }
    CHECK(kept == std::vector<key_list>{{2, 3, 4, 5}, {1, 3, 4, 6}});
  });
}

SUITE_CASE("a collection refuses a wrong configuration", "[collection]") {
  on_each(line(1), [](line_device& device) {
    const mx::table_config item{.name = "item", .width = 4};
    const feature_list one{{.table = "item"}};
    CHECK_THROWS_WITH(make(device, {item}, {{.name = "f", .table = "itme"}}),
                      Contains("feature \"f\" names the unknown table \"itme\""));
    CHECK_THROWS_WITH(make(device, {item, item}, one), Contains("two tables are named \"item\""));
    CHECK_THROWS_WITH(make(device, {item}, {{.name = "f", .table = "item"}, {.name = "f", .table = "item"}}),
                      Contains("two features are named \"f\""));
    CHECK_THROWS_WITH(make(device, {item}, {}), Contains("it needs a table and a feature"));
    CHECK_THROWS_WITH(make(device, {{.name = "item"}}, one), Contains("table \"item\" has width 0"));
    CHECK_THROWS_WITH(make(device, {{.name = "item", .width = 4, .rows = -1}}, one), Contains("declares -1 rows"));
    CHECK_THROWS_WITH(make(device, {{.name = "item", .width = 4, .rows = 9, .options = {.max_bytes = 100}}}, one),
                      Contains("take 180 bytes"));
    CHECK_THROWS_WITH(make(device, {item}, {{.table = "item", .length = 2}}), Contains("only for pooling::sequence"));
    CHECK_THROWS_WITH(make(device, {item}, one).table("user"), Contains("no table is named \"user\""));
    CHECK_THROWS_WITH(mx::make_bags(device, mx::to_device(device, key_list{0}), mx::pooling::sequence),
                      Contains("a bag is a sum or a mean"));
  });
}

SUITE_CASE("a wrong batch on one device is the same error on all, and the collection goes on", "[collection]") {
  struct mistake {
    key_list ids;
    key_list offsets;
    const char* message;
  };
  const std::int64_t huge = std::int64_t{1} << 32;
  const mistake wrong =
      GENERATE_COPY(mistake{{1, 2}, {0, 1, 2, 2}, "there are 4 offsets, but 2 features need 2 for each sample"},
                    mistake{{1, 2}, {}, "there are 0 offsets"}, mistake{{1, 2}, {1, 1, 2}, "the first offset is 1"},
                    mistake{{1, 2}, {0, huge + 1, 2}, "offset 2 is 2, after 4294967297"},
                    mistake{{1, 2}, {0, -1, 2}, "offset 1 is -1, after 0"},
                    mistake{{1, 2}, {0, 1, 3}, "the last offset is 3, but there are 2 ids"},
                    mistake{{1, 2}, {0}, "the last offset is 0, but there are 2 ids"},
                    mistake{{1, 9},
                            {0, 1, 2, 2, 2},
                            "sample 1 has the id 9 for feature \"a\", which is outside the 9 rows of table \"t\""},
                    mistake{{1, huge}, {0, 1, 2}, "sample 0 has the id 4294967296 for feature 1"},
                    mistake{{-2, 1}, {0, 1, 2}, "sample 0 has the id -2"},
                    mistake{{1, 2, 3}, {0, 0, 3}, "sample 0 has 3 ids for feature 1, whose length is 2"});
  const auto found = errors_of(3, [&](line_device& device) {
    layer_type layer =
        make(device, {{.name = "t", .width = 4, .rows = 9, .placement = mx::table_placement::sharded}},
             {{.name = "a", .table = "t"}, {.table = "t", .pooling = mx::pooling::sequence, .length = 2}});
    try {
      device.id() == 1 ? route(device, layer, wrong.ids, wrong.offsets) : one_hot(device, layer, {1, 2});
    } catch (const mx::error&) {
      train(device, layer, {1, 2});
      throw;
    }
  });
  REQUIRE(found.size() == 1);
  CHECK_THAT(*found.begin(), Contains(std::string("on device 1, ") + wrong.message));
}

SUITE_CASE("devices whose collections differ, or are mixed up, are told so", "[collection]") {
  const bool mixed_up = GENERATE(false, true);
  const auto found = errors_of(2, [&](line_device& device) {
    const table_list tables{{.name = "t", .width = mixed_up ? 4 : 4 + device.id()}};
    layer_type first = make(device, tables, {{.table = "t"}});
    layer_type second = make(device, tables, {{.table = "t"}});
    one_hot(device, mixed_up && device.id() == 1 ? second : first, {1});
  });
  for (const std::string& message : found) CHECK_THAT(message, Contains("the collections of devices"));
}

SUITE_CASE("devices that list a table's features in different orders are told so", "[collection]") {
  const auto found = errors_of(2, [&](line_device& device) {
    feature_list features{{.name = "seen", .table = "t"}, {.name = "bought", .table = "t"}};
    if (device.id() == 1) std::swap(features[0], features[1]);
    layer_type layer = make(device, {{.name = "t", .width = 4}}, features);
    one_hot(device, layer, {1, 2});
  });
  for (const std::string& message : found) CHECK_THAT(message, Contains("the collections of devices"));
}

SUITE_CASE("replicas cannot drift apart through a setting that only one device has", "[collection]") {
  const int changed = GENERATE(0, 1, 2);
  const auto step = [&](line_device& device) {
    layer_type layer = make(device, {{.name = "t", .width = 4, .rows = 3}}, {{.table = "t"}});
    if (device.id() == 0 && changed == 0) layer.table("t").optimizer().learning_rate /= 2;
    if (device.id() == 0 && changed == 1) layer.table("t").optimizer().weight_decay = 0.1;
    if (device.id() == 0 && changed == 2) layer.table("t").set_steps(5);
    train(device, layer, {1});
  };
  CHECK_THROWS_WITH(on_each(line(2), step), Contains("the same optimiser settings"));
}

SUITE_CASE("devices that have taken different counts of steps cannot evaluate together", "[collection]") {
  const auto read = [](line_device& device) {
    layer_type layer = make(device, {{.name = "t", .width = 4}}, {{.table = "t"}});
    layer.table("t").set_steps(device.id());
    evaluate(device, layer, iota<std::int64_t>(9));
  };
  CHECK_THROWS_WITH(on_each(line(2), read), Contains("after a backward that failed on some devices"));
}

SUITE_CASE("a collection's sequences have no gaps that it leaves unwritten", "[collection]") {
  on_each(line(1), [](line_device& device) {
    const mx::feature_config feature{.table = "t", .pooling = mx::pooling::sequence};
    layer_type layer = make(device, {{.name = "t", .width = 3, .rows = 2}}, {feature, feature});
    layer.table("t").assign(key_list{0, 1}, matrix(iota<float>(6), 2, 3));
    const mx::embedding_batch batch = one_hot(device, layer, {1, 0});
    const auto no_columns = mx::empty<float>(device, 1, 0);
    const auto sequences = mx::empty<float>(device, batch.sequence_floats());
    layer.forward(batch, mx::into(no_columns), mx::into(sequences));
    CHECK(download_rows(device, sequences) == floats{3, 4, 5, 0, 1, 2});
  });
}

SUITE_CASE("a collection refuses arrays that do not fit its batch", "[collection]") {
  on_each(line(1), [](line_device& device) {
    const table_list tables{{.name = "t", .width = 4}};
    layer_type layer = make(device, tables, {{.table = "t"}});
    layer_type weighted = make(device, tables, {{.table = "t", .weighted = true}});
    layer_type jagged = make(device, tables, {{.table = "t", .pooling = mx::pooling::sequence}});
    const mx::embedding_batch batch = one_hot(device, layer, {1, 2});
    CHECK_THROWS_WITH(layer.backward(batch, mx::zeros<float>(device, 2, 5)), Contains("the shape of the matrix is"));
    CHECK_THROWS_WITH(weighted.forward(batch), Contains("routed by another collection"));
    CHECK_THROWS_WITH(jagged.forward(one_hot(device, jagged, {1})), Contains("give the sequences too"));
    CHECK_THROWS_WITH(one_hot(device, weighted, {1}), Contains("no weights were given"));
    const auto ids = mx::to_device(device, key_list{1});
    const auto offsets = mx::to_device(device, key_list{0, 1});
    const auto weights = mx::zeros<float>(device, 1);
    CHECK_THROWS_WITH(weighted.route(ids, offsets, mx::zeros<float>(device, 2)), Contains("2 weights for 1 ids"));
    CHECK_THROWS_WITH(
        weighted.backward(weighted.route(ids, offsets, weights), mx::zeros<float>(device, 1, 4), mx::into(weights)),
        Contains("need a forward call"));
    layer.table("t").optimizer().learning_rate = -1;
    CHECK_THROWS_WITH(layer.backward(batch, mx::zeros<float>(device, 2, 4)), Contains("learning_rate"));
    CHECK(layer.table("t").size() == 0);
  });
}

}  // namespace test::collection_rules
