// Processes resume from the same checkpoint, or all of them learn why not.

#include "job.hpp"

namespace latest {

using namespace test;

TEST_CASE_METHOD(job, "every process gets the latest step, and the folder stays as it was") {
  const mx::checkpoint_series run(dir / "a/run");
  CHECK(!run.latest(mesh));
  dir.alone([&] { CHECK(dir.entries().empty()); });
  for (const mx::index_t step : {3, 7}) run.save(step, items);
  CHECK(step_of(run.latest(mesh)) == 7);
  CHECK(dir.entries("a/run") == names{".meshax-lock", "step_3", "step_7"});

  dir.alone([&] { write_file(run.path_of(7) / "zarr.json", "{"); });
  check_mentions(own_message([&] { run.latest(mesh); }), "step_7/zarr.json");
}

TEST_CASE_METHOD(job, "a folder that is not shared is an error in every process, whatever it holds") {
  const std::string holder = GENERATE("nobody", "first", "last", "all");
  CAPTURE(holder);
  const mx::checkpoint_series run(dir / (last() ? "other" : "run"));
  if ((first() && (holder == "first" || holder == "all")) || (last() && (holder == "last" || holder == "all"))) {
    save_alone(run.path_of(5), 5);
  }
  check_mentions(own_message([&] { run.latest(mesh); }), "device " + std::to_string(mesh.size() - 1) + " cannot see",
                 "the folder is not shared");
  CHECK(values_of(array) == values);
}

TEST_CASE_METHOD(job, "where the first process cannot write, the steps are still compared") {
  const mx::checkpoint_series run(first() ? fs::path("/proc/self/meshax-run") : dir / "run");
  CHECK(!run.latest(mesh));
  barrier();
  if (last()) save_alone(run.path_of(5), 5);
  barrier();
  check_mentions(own_message([&] { run.latest(mesh); }), "device 0 finds no step", "finds step 5", "not shared");
}

TEST_CASE_METHOD(job, "a restore of different checkpoints names them, and the likely cause") {
  const mx::checkpoint_series run(dir / std::to_string(mesh.first_local()));
  const bool same_step = GENERATE(false, true);
  const mx::index_t step = last() && !same_step ? 4 : 5;
  if (last()) values[0] = -1;
  save_alone(run.path_of(step), step);
  const mx::checkpoint own(run.path_of(step_of(run.latest())));
  const char* difference = same_step ? "the checkpoint's contents" : "one has step 5 and the other step 4";
  check_mentions(own_message([&] { mx::restore(own, items); }), difference, "do not share", "latest(mesh)");
  check_mentions(own_message([&] { mx::restore<float, by_rows>(mesh, own, "w"); }), difference, "latest(mesh)");
}

TEST_CASE_METHOD(job, "a restore that only some processes make names both calls, and the likely cause") {
  const bool first_resumes = GENERATE(false, true);
  const std::string other = GENERATE("save_checkpoint", "psum");
  CAPTURE(first_resumes, other);
  const mx::checkpoint_series run(dir / std::to_string(mesh.first_local()));
  if (first() == first_resumes) save_alone(run.path_of(5), 5);
  std::string own;
  message_of([&] {
    own = own_message([&] {
      if (const auto found = run.latest()) return mx::restore(*found, items);
      if (other != "psum") return run.save(0, items);
      mx::shard_map(mesh, [](auto& device) { mx::psum<x>(device, 1.0F); })();
    });
  });
  check_mentions(own, "restore", other, "do not share", "latest(mesh)");
}

}  // namespace latest
