#include "folder.hpp"

namespace failures {

using namespace test;

SUITE_CASE("a write that fails in one process fails in all, and the mesh goes on") {
  const bool background = GENERATE(false, true);
  const bool in_last = GENERATE(false, true);
  const auto mesh = line(count(3));
  const folder dir(mesh);
  const mx::checkpoint_series run(dir.path(), {.keep = 1});
  const auto values = iota<float>(mx::index_t{120} * 100);
  const auto array = mx::shard<by_rows>(mesh, matrix(values, 120, 100));
  run.save(1, {{"w", array}});

  const bool limited = in_last ? mesh.first_local() + mesh.local_size() == mesh.size() : mesh.first_local() == 0;
  const std::string message = own_message([&] {
    const file_size_limit limit(limited ? 5000 : RLIM_INFINITY);
    background ? run.save_async(2, {{"w", array}}).wait() : run.save(2, {{"w", array}});
  });
  check_mentions(message, "cannot write", "/w/c.", "File too large");
  dir.alone([&] { CHECK(dir.entries() == names{".meshax-lock", "step_1"}); });
  CHECK(values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(run.path_of(1)), "w")) == values);
  run.save(2, {{"w", array}});
  dir.alone([&] { CHECK(dir.entries() == names{".meshax-lock", "step_2"}); });
}

SUITE_CASE("a series refuses a step below its latest until it is rolled back") {
  using steps = std::vector<mx::index_t>;
  const auto mesh = line(count(2));
  const folder dir(mesh);
  const auto array = mx::shard<by_rows>(mesh, matrix(iota<float>(8), 4, 2));
  const mx::checkpoint_items state{{"w", array}};
  for (const mx::index_t step : {800, 900, 1000}) mx::checkpoint_series(dir.path()).save(step, state);

  const mx::checkpoint_series run(dir.path());
  check_mentions(own_message([&] { run.save(100, state); }), "holds the later step 1000", "roll_back");
  check_mentions(own_message([&] { run.save_async(950, state).wait(); }), "holds the later step 1000");
  check_mentions(own_message([&] { run.roll_back(mesh, 80); }), "no checkpoint opens", "step_80");
  CHECK(run.steps() == steps{800, 900, 1000});
  run.roll_back(mesh, 800);
  run.save(850, state);
  CHECK(run.steps() == steps{800, 850});
  run.roll_back(mesh, 0);
  for (const mx::index_t step : {100, 200, 300}) run.save(step, state);
  CHECK(run.steps() == steps{100, 200, 300});
}

SUITE_CASE("all processes fill a folder that exists, and its chunks are tied to their places") {
  const auto mesh = line(std::max(2, count(3)));
  const folder dir(mesh);
  const auto values = iota<float>(mx::index_t{2} * mesh.size());
  auto array = mx::shard<by_rows>(mesh, matrix(values, mesh.size(), 2));
  mx::save_checkpoint(dir.path(), 0, {{"w", array}});
  CHECK(dir.entries() == names{"_METADATA", "w", "zarr.json"});
  const mx::checkpoint saved(dir.path());
  CHECK(values_of(mx::restore<float, by_rows>(mesh, saved, "w")) == values);
  dir.alone([&] { write_file(dir / "w/c.1.0", read_file(dir / "w/c.0.0")); });
  check_mentions(own_message([&] { mx::restore(saved, {{"w", array}}); }), "c.1.0 belongs to another place");
}

SUITE_CASE("an array whose replicas differ is not saved") {
  const auto mesh = line(2);
  const folder dir(mesh);
  auto array = mx::zeros<float, mx::spec<mx::none>>(mesh, {1});
  const auto save = [&] {
    mx::shard_map([](auto& device, auto mine, auto out) {
      mx::copy(mx::assume_replicated<x>(device, mine), mx::into(out));
    })(mx::shard<mx::spec<x>>(mesh, iota<float>(2)), mx::into(array));
    mx::save_checkpoint(dir / "one", 1, {{"w", array}});
  };
  CHECK_ERROR(save(), "not replicated");
  CHECK(dir.entries().empty());
}

SUITE_CASE("a failed restore leaves every array as it was, in every process") {
  const auto mesh = line(count(3));
  const folder dir(mesh);
  const auto saved_values = iota<float>(mx::index_t{12} * 4);
  const auto array = mx::shard<by_rows>(mesh, matrix(saved_values, 12, 4));
  mx::save_checkpoint(dir / "saved", 0, {{"a", array}, {"b", array}});
  const std::string last = "b/c." + std::to_string(mesh.size() - 1) + ".0";
  dir.alone([&] { write_file(dir / "saved" / last, "x" + read_file(dir / "saved" / last).substr(1)); });

  const std::vector<float> kept(saved_values.size(), -1);
  auto a = mx::shard<by_rows>(mesh, matrix(kept, 12, 4));
  auto b = mx::shard<by_rows>(mesh, matrix(kept, 12, 4));
  auto small = mx::empty<float, by_rows>(mesh, {12, 3});
  auto wide = mx::empty<double, by_rows>(mesh, {12, 4});
  const mx::checkpoint saved(dir / "saved");
  check_mentions(own_message([&] { mx::restore(saved, {{"a", a}, {"b", b}}); }), last, "checksum");
  check_mentions(own_message([&] { mx::restore(saved, {{"a", a}, {"b", small}}); }), "(12, 4)", "(12, 3)");
  check_mentions(own_message([&] { mx::restore(saved, {{"a", a}, {"b", wide}}); }), "float32", "float64");
  check_mentions(own_message([&] { mx::restore(saved, {{"a", a}, {"c", b}}); }), "no array \"c\"", "\"a\", \"b\"");
  check_mentions(own_message([&] { mx::restore(saved, {{"a", a}, {"b", array}}); }), "\"b\" is read-only");
  check_mentions(own_message([&] { mx::restore<double, mx::spec<>>(mesh, saved, "a"); }), "float32", "float64");
  check_mentions(own_message([&] { mx::restore<float, mx::spec<x>>(mesh, saved, "a"); }), "(12, 4)", "rank 1");
  CHECK(values_of(a) == kept);
  CHECK(values_of(b) == kept);
  mx::restore(saved, {{"a", a}});
  CHECK(values_of(a) == saved_values);
}

SUITE_CASE("processes that disagree on a save write nothing") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  const auto array = mx::empty<float, by_rows>(mesh, {0, 4});
  const std::string message =
      own_message([&] { mx::save_checkpoint(dir / "saved", mesh.first_local(), {{"w", array}}); });
  const bool one_process = mesh.local_size() == mesh.size();
  check_mentions(message, one_process ? "nothing was thrown" : "disagree on the step");
  CHECK(dir.entries() == (one_process ? names{"saved"} : names{}));
}

SUITE_CASE("processes that do not share the folder are told so at once") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  const auto array = mx::empty<float, by_rows>(mesh, {0, 4});
  const fs::path own = dir / std::to_string(mesh.first_local()) / "saved";
  const std::string message = own_message([&] { mx::save_checkpoint_async(own, 0, {{"w", array}}).wait(); });
  check_mentions(message, mesh.local_size() == mesh.size() ? "nothing was thrown" : "file system that they share");
}

}  // namespace failures
