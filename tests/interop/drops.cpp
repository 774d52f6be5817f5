// Memory that is dropped during a capture, with work on it still pending. The simulator sees a free that comes too
// soon.

#ifdef MESHAX_TEST_GPU

#include <chrono>
#include <future>
#include <optional>

#include <meshax/dlpack.hpp>

#include "common.hpp"

namespace test::interop::drops {

enum class captured { user, blocking_stream, mesh };

/// A stream that uses some memory, and what is being captured when that is dropped.
struct scene {
  explicit scene(captured which) : what(which) { mesh.synchronize(); }

  cudaStream_t user() const { return what == captured::blocking_stream ? nullptr : own.get().get(); }

  void copy_out(const void* data) {
    ok(cudaMemcpyAsync(first_of(out), data, 3 * sizeof(int), cudaMemcpyDefault, user()));
  }

  /// It does not instantiate the graph, which in the simulator would wait for the pending work.
  void capture(const std::function<void()>& drop) const {
    cudaStream_t stream = what == captured::user ? user() : cudaStreamPerThread;
    if (what == captured::mesh) stream = mesh.stream(0);
    cudaGraph_t graph = nullptr;
    ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    drop();
    ok(cudaStreamEndCapture(stream, &graph));
    ok(cudaGraphDestroy(graph));
  }

  /// The dropped memory was read intact, and is freed by the next calls on its streams.
  void check() {
    mesh.synchronize();
    mesh.synchronize();
    CHECK(read_on(user(), first_of(out), 3) == ints{2, 4, 6});
    mx::with_streams(mesh, std::vector{user()}, [] {});
    mesh.synchronize();
    check_new_allocations(0);
  }

  void check_new_allocations(int count) const {
    if (allocations) CHECK(live_allocations() == *allocations + count);
  }

  captured what;
  own_stream own;
  line_mesh mesh = line(1);
  int_array in = mx::shard<split>(mesh, ints{1, 2, 3});
  int_array out = mx::zeros<int, split>(mesh, {3});
  std::optional<int> allocations = live_allocations();
};

SUITE_CASE("memory that is dropped during any capture is freed after its pending work") {
  scene at(GENERATE(captured::user, captured::blocking_stream, captured::mesh));
  CAPTURE(at.what);
  SECTION("a tensor of a shard") {
    auto tensor = mx::to_dlpack(mx::vmap(twice{})(at.in), 0, at.user());
    at.copy_out(tensor->dl_tensor.data);
    at.capture([&] { tensor.reset(); });
  }
  SECTION("a tensor of a device_array") {
    auto tensor = mx::to_dlpack(mx::vmap(twice{})(at.in.local_shard(0), at.mesh.stream(0)), at.user());
    at.copy_out(tensor->dl_tensor.data);
    at.capture([&] { tensor.reset(); });
  }
  SECTION("a device_array") {
    std::optional array = mx::vmap(twice{})(at.in.local_shard(0), at.user());
    at.copy_out(array->data());
    at.capture([&] { array.reset(); });
  }
  SECTION("an array within with_streams") {
    std::optional array = mx::vmap(twice{})(at.in);
    mx::with_streams(at.mesh, std::vector{at.user()}, [&] {
      at.copy_out(first_of(*array));
      at.capture([&] { array.reset(); });
      at.mesh.synchronize();
    });
  }
  at.check();
}

SUITE_CASE("memory that is dropped during its user's capture lasts as long as that graph") {
  scene at(captured::user);
  std::optional array = mx::vmap(twice{})(at.in);
  const auto capture_and_launch = [&](const void* data, const std::function<void()>& drop) {
    const own_graph graph(at.user(), cudaStreamCaptureModeGlobal, [&] {
      at.copy_out(data);
      drop();
    });
    mx::with_streams(at.mesh, std::vector{at.user()}, [] {});
    at.mesh.synchronize();
    graph.launch(at.user());
  };
  SECTION("a tensor") {
    auto tensor = mx::to_dlpack(*array, 0, at.user());
    array.reset();
    capture_and_launch(tensor->dl_tensor.data, [&] { tensor.reset(); });
  }
  SECTION("an array within with_streams") {
    mx::with_streams(at.mesh, std::vector{at.user()},
                     [&] { capture_and_launch(first_of(*array), [&] { array.reset(); }); });
  }
  at.check();
}

SUITE_CASE("a free that had to wait makes no call on a stream that may be gone") {
  scene at(captured::user);
  std::optional array = mx::vmap(twice{})(at.in.local_shard(0), at.user());
  at.copy_out(array->data());
  at.capture([&] { array.reset(); });
  at.mesh.synchronize();
  at.check_new_allocations(1);
  at.check();
}

SUITE_CASE("to_dlpack on another thread waits for the end of a capture") {
  scene at(captured::mesh);
  std::future<mx::dlpack_ptr<>> tensor;
  const mx::graph graph(at.mesh, [&] {
    tensor = std::async(std::launch::async, [&] { return mx::to_dlpack(at.in, 0, at.user()); });
    CHECK(tensor.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
  });
  CHECK(read_on(at.user(), tensor.get()->dl_tensor.data, 3) == ints{1, 2, 3});
}

}  // namespace test::interop::drops

#endif
