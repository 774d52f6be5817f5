if(MESHAX_BATCH_BUILD)
  meshax_optimise_lightly()
endif()

if(MESHAX_HAS_MPI)
  meshax_add_program(cluster_sum main.cpp)
  target_link_libraries(cluster_sum PRIVATE meshax_compiled_mpi)
endif()
