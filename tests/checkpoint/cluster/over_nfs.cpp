// Each process is a machine with an NFS mount of its own.

#include <chrono>

#include "job.hpp"
#include "nfs_client.hpp"

namespace over_nfs {

using namespace test;

struct nfs_job : job {
  nfs_job() : job({.deadline = std::chrono::seconds(20)}) {}

  void check_restores(const mx::checkpoint& saved) const {
    CHECK(values_of(mx::restore<float, whole_matrix>(mesh, saved, "w")) == values);
  }

  nfs_client client{dir.path()};
};

TEST_CASE_METHOD(nfs_job, "the stand-in remembers a name until its folder is read") {
  CHECK(!fs::exists(dir / "new"));
  dir.alone([&] { fs::create_directory(dir / "new"); });
  CHECK(fs::exists(dir / "new") == first());
  CHECK(dir.entries() == names{"new"});
  CHECK(fs::exists(dir / "new"));
  dir.alone([&] { rmdir((dir / "new").c_str()); });
  CHECK(fs::exists(dir / "new") != first());
}

TEST_CASE_METHOD(nfs_job, "a run that found no folder saves there, and resumes") {
  const bool background = GENERATE(false, true);
  const mx::checkpoint_series run(dir / "runs/new", {.keep = 2});
  CHECK(!run.latest());
  barrier();
  for (const mx::index_t step : {1, 2, 3}) {
    CHECK(!fs::exists(run.path_of(step)));
    background ? run.save_async(step, items).wait() : run.save(step, items);
    check_restores(mx::checkpoint(run.path_of(step)));
    CHECK(step_of(run.latest(mesh)) == step);
  }
  CHECK(run.steps() == std::vector<mx::index_t>{2, 3});
  run.roll_back(mesh, 2);
  CHECK(step_of(run.latest(mesh)) == 2);
  run.save(3, items);
  check_restores(mx::checkpoint(run.path_of(3)));
}

TEST_CASE_METHOD(nfs_job, "a process that watches sees another machine's saves") {
  const bool through_link = GENERATE(false, true);
  dir.alone([&] {
    for (const char* name : {"links", "volume"}) fs::create_directory(dir / name);
    fs::create_directory_symlink("../volume", dir / "links/link");
  });
  const mx::checkpoint_series run(dir / (through_link ? "links/link/run" : "volume/run"));
  CHECK(!run.latest());
  dir.alone([&] { fs::create_directories(run.path_of(1)); });
  CHECK(run.steps().empty());
  dir.alone([&] { save_alone(run.path_of(1), 1); });
  CHECK(step_of(run.latest()) == 1);
  check_restores(mx::checkpoint(run.path_of(1)));
}

TEST_CASE_METHOD(nfs_job, "a path that was not found is used once another machine has made it") {
  check_mentions(own_message([&] { const mx::checkpoint absent(dir / "a/saved"); }), "no checkpoint at");
  barrier();
  if (last()) save_alone(dir / "a/saved", 1);
  barrier();
  check_restores(mx::checkpoint(dir / "a/saved"));

  CHECK(!fs::exists(dir / "b"));
  barrier();
  if (last()) write_file(dir / "b/notes.txt", "mine");
  barrier();
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "b", 2, items); }), "already exists");
}

TEST_CASE_METHOD(nfs_job, "the first process hears of a slow one's end, good or bad") {
  const mx::checkpoint_series run(dir.path());
  const bool fails = GENERATE(false, true);
  // Only the last process has anything to write, so the first looks for its report too early.
  std::vector<mx::index_t> lengths(mesh.size());
  lengths.back() = mx::index_t{1} << 21;
  const auto lopsided = mx::shard<mx::spec<mx::ragged<x>>>(mesh, iota<float>(lengths.back()), lengths);
  const std::string message = own_message([&] {
    const file_size_limit limit(fails && last() ? 100000 : RLIM_INFINITY);
    run.save_async(1, {{"w", lopsided}}, {.zstd_level = 5}).wait();
  });
  check_mentions(message, fails ? "File too large" : "nothing was thrown");
  CHECK(dir.entries() == (fails ? names{".meshax-lock"} : names{".meshax-lock", "step_1"}));
  barrier();  // The first process's series takes its lock file with it.
}

TEST_CASE_METHOD(nfs_job, "a file that was missing is found once it is back") {
  mx::save_checkpoint(dir / "saved", 0, items);
  const std::string name = GENERATE("c.0.0", "zarr.json");
  const mx::checkpoint saved(dir / "saved");
  dir.alone([&] { fs::rename(dir / "saved/w" / name, dir / "aside"); });
  check_mentions(own_message([&] { mx::restore<float, whole_matrix>(mesh, saved, "w"); }), name);
  dir.alone([&] { fs::rename(dir / "aside", dir / "saved/w" / name); });
  check_restores(saved);
}

TEST_CASE_METHOD(nfs_job, "a save sweeps away another machine's attempt only once that is dead") {
  std::optional<mx::detail::staging_folder> attempt;
  if (last()) attempt.emplace(dir / "step_9", 1).create();
  const mx::checkpoint_series run(dir.path(), {.keep = 1});
  run.save(1, items);
  CHECK(dir.entries() == names{".meshax-lock", ".meshax-partial-step_9-1", "step_1"});
  attempt.reset();
  run.save(2, items);
  CHECK(dir.entries() == names{".meshax-lock", "step_2"});
  barrier();
}

}  // namespace over_nfs
