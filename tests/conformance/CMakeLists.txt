find_package(nlohmann_json 3 REQUIRED)

# The reader is apart so that the JSON library is compiled once, and never by nvcc.
add_library(conformance_cases STATIC cases.cpp)
target_compile_features(conformance_cases PUBLIC cxx_std_20)
target_compile_definitions(conformance_cases PRIVATE OWN_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases.jsonl")
target_link_libraries(conformance_cases PRIVATE nlohmann_json::nlohmann_json meshax_warnings)

link_libraries(conformance_cases)
meshax_add_suite(conformance SOURCES replay.cpp reshard.cpp)

add_test(NAME conformance.unknown_case COMMAND test_conformance)
set_tests_properties(conformance.unknown_case PROPERTIES LABELS cpu
  ENVIRONMENT MESHAX_CASES=${CMAKE_CURRENT_SOURCE_DIR}/unknown_case.jsonl
  PASS_REGULAR_EXPRESSION "FAILED.*unknown op pshuffle")

# A third of the cases are on a mesh of 2 by 3.
if(MESHAX_HAS_MPI)
  meshax_add_mpi_test(conformance.mpi.6 6 test_conformance)
endif()
