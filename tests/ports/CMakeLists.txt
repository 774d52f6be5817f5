find_package(nlohmann_json 3 REQUIRED)
find_package(Python3 COMPONENTS Interpreter REQUIRED)

add_library(ports_expected STATIC expected.cpp)
target_compile_features(ports_expected PUBLIC cxx_std_20)
target_compile_definitions(ports_expected PRIVATE EXPECTED_VALUES="${CMAKE_CURRENT_SOURCE_DIR}/expected.json")
target_link_libraries(ports_expected PRIVATE nlohmann_json::nlohmann_json meshax_warnings)

link_libraries(ports_expected)
meshax_add_suite(ports SOURCES compare.cpp)

# The programs have a file of their own, so a batch build compiles them beside the joined suites, for one architecture.
set(programs collectives.cpp products.cpp training.cpp named.cpp random.cpp)
meshax_join_sources(joined programs.cpp ${programs})
target_sources(test_ports PRIVATE ${joined})
set_target_properties(test_ports PROPERTIES EXPORT_COMPILE_COMMANDS "${CMAKE_EXPORT_COMPILE_COMMANDS}")
if(MESHAX_HAS_CUDA)
  meshax_join_sources(joined programs.cu ${programs})
  target_sources(test_ports_gpu PRIVATE ${joined})
endif()

add_test(NAME ports.statements COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_ports.py)
set_tests_properties(ports.statements PROPERTIES LABELS cpu TIMEOUT 300)

# scripts/setup --all installs JAX.
set(python ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python)
if(EXISTS ${python})
  add_test(NAME ports.jax COMMAND ${python} -B twins.py expected.json WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(ports.jax PROPERTIES LABELS cpu TIMEOUT 600)
endif()
