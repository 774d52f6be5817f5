meshax_add_suite(array
  SOURCES placement.cpp shard_map.cpp failures.cpp lifetime.cpp allocators.cpp visualize.cpp spelling.cpp
  any_platform.cpp slices.cpp trees.cpp)
