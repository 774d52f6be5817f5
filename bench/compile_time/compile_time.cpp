// How long it takes to compile a file that uses meshax, header-only and in the compiled mode, beside one that only
// calls thrust::sort.
//
// usage: bench_compile_time [RUNS]

#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "timing.hpp"

namespace {

struct program {
  std::string name;
  std::string source;
  std::string flags;
  std::vector<double> seconds;
};

double children_cpu_seconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const auto seconds = [](timeval t) { return static_cast<double>(t.tv_sec) + static_cast<double>(t.tv_usec) / 1e6; };
  return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

/// The first program is the yardstick. They take turns, so that a change in the machine's load reaches them all.
std::vector<program> measure(const std::string& compiler, std::vector<program> programs, int runs) {
  std::printf("# %s\n", compiler.c_str());
  for (int run = 0; run < runs; ++run) {
    for (program& one : programs) {
      const std::string command =
          compiler + one.flags + " -c '" SOURCE_ROOT "/" + one.source + "' -o '" OUTPUT_FILE "'";
      const double cpu_before = children_cpu_seconds();
      int status = 0;
      std::fflush(stdout);
      one.seconds.push_back(bench::milliseconds_of([&] { status = std::system(command.c_str()); }) / 1e3);
      if (status != 0) throw std::runtime_error("this failed: " + command);
      std::printf("#   %-20s %6.2f s, %6.2f s of CPU time\n", one.name.c_str(), one.seconds.back(),
                  children_cpu_seconds() - cpu_before);
    }
  }
  return programs;
}

void report(const std::string& compiler, const std::vector<program>& programs) {
  for (const program& one : programs) {
    const double seconds = bench::median(one.seconds);
    bench::report(one.name + "_" + compiler + "_s", seconds);
    if (&one != programs.data())
      bench::report(one.name + "_" + compiler + "_vs_sort", seconds / bench::median(programs[0].seconds));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  char* end = nullptr;
  const long runs = argc == 2 ? std::strtol(argv[1], &end, 10) : 3;
  if (argc > 2 || runs < 1 || runs > 100 || (end != nullptr && *end != '\0')) {
    std::fputs("usage: bench_compile_time [RUNS], with RUNS from 1 to 100\n", stderr);
    return 2;
  }
  const std::string compiled = " -DMESHAX_SEPARATE_COMPILATION";
  const std::vector<program> programs{{"sort", "bench/compile_time/thrust_sort.cpp"},
                                      {"vmap", "bench/compile_time/small_vmap.cpp"},
                                      {"quickstart", "examples/tutorials/00_quickstart.cpp"},
                                      {"quickstart_compiled", "examples/tutorials/00_quickstart.cpp", compiled},
                                      {"lookup", "examples/embedding_lookup/main.cpp"},
                                      {"lookup_compiled", "examples/embedding_lookup/main.cpp", compiled},
                                      {"runtime", "bench/compile_time/runtime.cpp", compiled}};
  const std::vector<program> host = measure(HOST_COMMAND, programs, static_cast<int>(runs));
#ifdef NVCC_COMMAND
  const std::vector<program> nvcc = measure(NVCC_COMMAND, programs, static_cast<int>(runs));
#else
  const std::vector<program> nvcc;
  std::puts("# no figures for nvcc, which CMake did not find");
#endif
  std::remove(OUTPUT_FILE);
  report("host", host);
  report("nvcc", nvcc);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "bench_compile_time: %s\n", cause.what());
  return 1;
}
