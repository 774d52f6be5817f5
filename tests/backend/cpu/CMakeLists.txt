# What only CPU devices can show. The simulator's tests show the same claims for GPUs.
meshax_join_sources(joined cpu.cpp overlap.cpp push_overlap.cpp allocation.cpp workers.cpp fast_paths.cpp
                    record_rounds.cpp scale.cpp)
meshax_add_test_program(test_cpu ${joined})
target_link_libraries(test_cpu PRIVATE meshax_compiled_base meshax_counting_new)
add_test(NAME cpu COMMAND test_cpu)
set_tests_properties(cpu PROPERTIES LABELS cpu TIMEOUT 600)
