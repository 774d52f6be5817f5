if(NOT CLI11_FOUND)
  return()
endif()

meshax_add_program(embedding_lookup main.cpp)
target_link_libraries(embedding_lookup PRIVATE meshax_example_common)
meshax_add_simulated_program(embedding_lookup_sim embedding_lookup)
