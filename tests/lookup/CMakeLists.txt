meshax_add_suite(lookup SOURCES key_ranges.cpp leg_lists.cpp lookup.cpp lookup_errors.cpp owners.cpp pipelining.cpp push.cpp own_optimizer.cpp)
