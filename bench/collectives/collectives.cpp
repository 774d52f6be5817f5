// Collectives on CPU devices: bare, beside MPI's own, and as whole calls, beside JAX. Times are medians.
//
// For the figures on MPI processes, the program starts itself under mpirun with --rank or --tcp-rank.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <meshax/meshax.hpp>

#include "timing.hpp"

#ifdef COLLECTIVES_ON_TWO_RANKS
#include "beside_mpi.hpp"
#endif

namespace mx = meshax;

namespace {

struct x : mx::axis<"x", 2> {};
using mesh_type = mx::mesh<mx::cpu::platform, x>;

struct message {
  const char* name;
  int floats;
  int runs;
  int repeats;  // in a run, so that reading the clock does not count
};
constexpr message messages[] = {{"one", 1, 200, 100}, {"16mib", 1 << 22, 30, 1}};

auto ones_on(const mesh_type& mesh, int floats_a_device) {
  return mx::shard<mx::spec<x>>(mesh, std::vector(std::size_t{2} * floats_a_device, 1.0F));
}

/// Times a sum of two devices' ones into `sums`, and checks it.
double bare_microseconds(const message& size, std::span<float> sums, const std::function<void()>& sum) {
  std::ranges::fill(sums, 0.0F);
  const double ms = bench::median_milliseconds(size.runs, [&] {
    for (int i = 0; i < size.repeats; ++i) sum();
  });
  if (std::ranges::count(sums, 2.0F) != size.floats) throw std::runtime_error("a wrong sum");
  return ms * 1e3 / size.repeats;
}

using peer_sum = std::function<void(const float* values, float* sums, int count)>;

/// Reports psum_SIZE_bare_WHERE_us. A peer gets the same buffers, and mpi_allreduce_SIZE_us.
void report_bare(const mesh_type& mesh, const char* where, const peer_sum& peer = {}) {
  for (const message& size : messages) {
    const std::string ours = std::string("psum_") + size.name + "_bare_" + where + "_us";
    const std::string theirs = std::string("mpi_allreduce_") + size.name + "_us";
    mx::shard_map([&](auto& device, auto block) {
      auto total = mx::psum<x>(device, block);
      const auto measure = [&](const std::string& name, const std::function<void()>& sum) {
        const double time = bare_microseconds(size, {total.data(), static_cast<std::size_t>(size.floats)}, sum);
        if (device.id() == 0) bench::report(name, time);
      };
      measure(ours, [&] { mx::psum<x>(device, block, mx::into(total)); });
      if (peer) measure(theirs, [&] { peer(block.data(), total.data(), size.floats); });
    })(ones_on(mesh, size.floats));
  }
}

void report_whole_calls(const mesh_type& mesh) {
  const auto measure = [&](const std::string& name, const auto& mapped, int floats_a_device, int runs) {
    const auto ones = ones_on(mesh, floats_a_device);
    for (const float value : mx::to_host(mapped(ones))) {
      if (value != 2) throw std::runtime_error("wrong result from " + name);
    }
    bench::report(name, bench::median_milliseconds(runs, [&] { mapped(ones); }) * 1e3);
  };
  const auto add_one = mx::shard_map<mx::spec<x>>([](auto& /*device*/, auto block) {
    auto out = mx::empty_like(block);
    for (mx::index_t i = 0; i < block.size(); ++i) out.data()[i] = block.data()[i] + 1;
    return out;
  });
  const auto sum =
      mx::shard_map<mx::spec<mx::none>>([](auto& device, auto block) { return mx::psum<x>(device, block); });
  measure("shard_map_us", add_one, 1, 2000);
  measure("psum_one_us", sum, 1, 2000);
  measure("psum_16mib_us", sum, 1 << 22, 30);
}

/// Returns whether the program gave figures.
bool relay(const std::string& command) {
  const auto figures = bench::run_peer(command);
  for (const auto& [name, value] : figures) bench::report(name, value);
  return !figures.empty();
}

}  // namespace

int main([[maybe_unused]] int argc, [[maybe_unused]] char** argv) {
#ifdef COLLECTIVES_ON_TWO_RANKS
  if (argc == 2 && std::string(argv[1]) == "--rank") {
    // As a hand-written program does. The thread level that meshax asks for would add locks to MPI_Allreduce.
    MPI_Init(nullptr, nullptr);
    report_bare(mx::make_mesh<x>(mx::mpi::devices()), "processes", [](const float* values, float* sums, int count) {
      MPI_Allreduce(values, sums, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    });
    bench::beside_mpi::report_all("");
    return MPI_Finalize();
  }
  if (argc == 2 && std::string(argv[1]) == "--tcp-rank") {
    MPI_Init(nullptr, nullptr);
    bench::beside_mpi::report_all("tcp8_");
    return MPI_Finalize();
  }
  std::puts("# Like for like: bare collectives, into a buffer, between the same two running MPI processes");
  bool failed = !relay(COLLECTIVES_ON_TWO_RANKS " --rank");
  std::puts("# The same on eight processes, over loopback TCP alone");
  failed = !relay(
               "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo MPIR_CVAR_NOLOCAL=1 "
               "FI_PROVIDER=tcp UCX_TLS=tcp,self " COLLECTIVES_ON_EIGHT_RANKS " --tcp-rank") ||
           failed;
#else
  std::puts("# no figures on processes: this build has no MPI");
  const bool failed = false;
#endif
  std::puts("# JAX's whole calls on two threads. They include Python and JAX's dispatch, and allocate their results");
  const char* python = std::getenv("MESHAX_PEER_PYTHON");
  relay(std::string(python != nullptr ? python : "python3") + " '" JAX_PEER "'");

  const mesh_type mesh = mx::make_mesh<x>(mx::cpu::devices(2));
  std::puts("# meshax's whole calls on two threads, from C++. They include shard_map, and allocate their results");
  report_whole_calls(mesh);
  std::puts("# The bare sum between two running threads, which share memory as MPI's processes do not");
  report_bare(mesh, "threads");
  return failed ? 1 : 0;
}
